//! Checks the top-level keys of cloud-configs: each by itself, and against those of earlier parts.

use std::collections::BTreeSet;

use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml::{self, check_is_text};
use super::keys;
use super::tasks::CloudInitTasks;
use crate::diagnostic::Position;
use crate::manifest::{Desired, SeedFile};
use crate::text::closest;
use crate::yaml::{Dialect, Node};

/// Returns a cloud-config's top-level mapping, or `None` after reporting why it has none.
pub fn parse(bytes: &[u8], findings: &mut PartFindings<'_>) -> Option<Node> {
    let root = guest_yaml::parse(bytes, Dialect::GuestOutline, findings)?;
    if root.entries().is_some() {
        return Some(root);
    }
    let fix = if root.is_null() {
        "write `{}` below the header"
    } else {
        "write `key: value` lines"
    };
    findings.warning(
        PAYLOAD_START,
        "the body is not a mapping, so cloud-init does nothing with it",
        fix,
    );
    None
}

/// Checks the cloud-configs of one seed. It must be given those of user-data first.
pub struct CloudConfigChecker {
    /// The field for which vendor-data holds our script that starts the guest agent.
    agent_field: Option<&'static str>,
    /// The keys that had a list as their value in earlier parts, each with its seed file.
    earlier_lists: BTreeSet<(SeedFile, &'static str)>,
}

impl CloudConfigChecker {
    pub fn new(desired: &Desired) -> Self {
        Self {
            agent_field: desired.agent().and_then(|agent| agent.started_by()),
            earlier_lists: BTreeSet::new(),
        }
    }

    /// Checks one cloud-config of `file`, and adds what it asks for to `tasks`.
    ///
    /// Returns those of its keys that cloud-init knows.
    pub fn check(
        &mut self,
        root: &Node,
        file: SeedFile,
        tasks: &mut CloudInitTasks,
        findings: &mut PartFindings<'_>,
    ) -> Vec<&'static str> {
        let mut known_keys = Vec::new();
        let mut lists = Vec::new();
        for (key, value) in root.entries().unwrap_or_default() {
            let Some(name) = keys::find(key.text().unwrap_or_default()) else {
                warn_of_unknown_key(key, findings);
                continue;
            };
            known_keys.push(name);
            if keys::acts_at_every_boot(name) {
                tasks.add_every_boot(name);
            } else if keys::acts_at_first_boot(name) {
                tasks.add_first_boot(name, value.checksum);
            }

            if name == "ssh_deletekeys" {
                tasks.deletes_host_keys = value.boolean();
            } else if value.items().is_some() {
                lists.push((name, key.at));
            } else if matches!(name, "hostname" | "fqdn" | "password") {
                check_is_text(value, findings);
            } else if name == "vendor_data"
                && let Some(field) = self.agent_field
                && is_turned_off(value)
            {
                findings.warning(
                    key.at,
                    &format!("turns off vendor-data, and with it `{field}`"),
                    "remove one of the two",
                );
            }
        }
        self.check_lists(root, file, &lists, findings);
        known_keys
    }

    /// Warns where two parts have a list under the same key. By default, cloud-init keeps only one.
    fn check_lists(
        &mut self,
        root: &Node,
        file: SeedFile,
        lists: &[(&'static str, Position)],
        findings: &mut PartFindings<'_>,
    ) {
        let says_how_to_merge = root.get("merge_how").is_some() || root.get("merge_type").is_some();
        for &(name, at) in lists {
            if file == SeedFile::VendorData && self.has_earlier_list(SeedFile::UserData, name) {
                findings.warning(
                    at,
                    &format!("user-data's `{name}` replaces this list"),
                    "use a script or a boothook here",
                );
            } else if !says_how_to_merge && self.has_earlier_list(file, name) {
                findings.warning(
                    at,
                    &format!("this list replaces the `{name}` of an earlier part"),
                    "keep the list in one part, \
                     or add `merge_how: list(append)+dict(recurse_array)+str()`",
                );
            }
        }
        for &(name, _) in lists {
            self.earlier_lists.insert((file, name));
        }
    }

    fn has_earlier_list(&self, file: SeedFile, name: &'static str) -> bool {
        self.earlier_lists.contains(&(file, name))
    }
}

fn is_turned_off(settings: &Node) -> bool {
    settings.get("enabled").and_then(Node::boolean) == Some(false)
}

fn warn_of_unknown_key(key: &Node, findings: &mut PartFindings<'_>) {
    // Finding a suggestion is slow, and a large payload may be all unknown keys.
    if findings.is_full() {
        return;
    }
    let name = key.text().unwrap_or_default();
    let fix = if name == "network" {
        "put network settings in `network_config`".to_owned()
    } else if let Some(meant) = closest(name, keys::all()) {
        format!("did you mean `{meant}`?")
    } else {
        "check its spelling and its indentation".to_owned()
    };
    findings.warning(
        key.at,
        "cloud-init has no such top-level key, and ignores it",
        &fix,
    );
}
