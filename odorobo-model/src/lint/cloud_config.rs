//! Checks cloud-configs: each against our table, and its lists against those of earlier parts.

use std::collections::BTreeSet;

use super::conform::{Checker, suggestion};
use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml;
use super::merged::Merging;
use super::modules::{self, When};
use super::tasks::CloudInitTasks;
use crate::diagnostic::Position;
use crate::manifest::{Desired, SeedFile};
use crate::yaml::{Dialect, Node};

/// Returns a cloud-config's top-level mapping, or `None` after reporting why it has none.
///
/// Long lists are cut short in the result. The items that are left out have already been checked.
pub fn parse(bytes: &[u8], findings: &mut PartFindings<'_, '_>) -> Option<Node> {
    let root = guest_yaml::parse_every_item(bytes, Dialect::GuestOutline, findings, check_item)?;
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

fn check_item(list: &str, item: &Node, findings: &mut PartFindings<'_, '_>) {
    if let Some(known) = modules::find(list) {
        Checker::new(&[known.name], known.module.effects(), findings)
            .check_item_of(item, &known.key.shape);
    }
}

/// Whether a cloud-config says itself how it is merged with those before it.
pub fn says_how_to_merge(root: &Node) -> bool {
    root.get("merge_how").is_some() || root.get("merge_type").is_some()
}

/// Checks the cloud-configs of one seed. It must be given those of user-data first.
pub struct CloudConfigChecker {
    /// The manifest's field, if any, that makes vendor-data start the guest agent.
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

    /// Checks one cloud-config of `file`.
    pub fn check(
        &mut self,
        root: &Node,
        file: SeedFile,
        merging: Merging,
        findings: &mut PartFindings<'_, '_>,
    ) {
        let has_apt = root.get("apt").is_some_and(|apt| !apt.is_null());
        let mut lists = Vec::new();
        for (key, value) in root.entries().unwrap_or_default() {
            let Some(known) = modules::find(key.text().unwrap_or_default()) else {
                warn_of_unknown_key(key, findings);
                continue;
            };
            if has_apt && known.is_legacy_apt() {
                let cause = format!(
                    "`{}` is deprecated, and has no effect beside `apt`",
                    known.name
                );
                findings.warning(key.at, &cause, "move it below `apt`");
                continue;
            }
            Checker::new(&[known.name], known.module.effects(), findings)
                .check_entry(key, value, known.key);

            if value.items().is_some() && !matches!(known.name, "merge_how" | "merge_type") {
                lists.push((known.name, key.at));
            } else if known.name == "vendor_data"
                && let Some(field) = self.agent_field
                && turns_off_vendor_data(root)
            {
                findings.warning(
                    key.at,
                    &format!("turns off vendor-data, and with it `{field}`"),
                    "remove one of the two",
                );
            }
        }
        self.check_lists(file, merging, &lists, findings);
    }

    /// Warns where two parts have a list under the same key. By default, cloud-init keeps only one.
    fn check_lists(
        &mut self,
        file: SeedFile,
        merging: Merging,
        lists: &[(&'static str, Position)],
        findings: &mut PartFindings<'_, '_>,
    ) {
        for &(name, at) in lists {
            if file == SeedFile::VendorData && self.has_earlier_list(SeedFile::UserData, name) {
                findings.warning(
                    at,
                    &format!("user-data's `{name}` replaces this list"),
                    "use a script or a boothook here",
                );
            } else if merging == Merging::Replaces && self.has_earlier_list(file, name) {
                findings.warning(
                    at,
                    &format!("this list replaces the `{name}` of an earlier part"),
                    "keep the list in one part, or write `merge: append` in `cloud_init`",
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

/// Adds what a cloud-config asks for to `tasks`. Returns those of its keys that cloud-init knows.
pub fn add_tasks(root: &Node, tasks: &mut CloudInitTasks) -> Vec<&'static str> {
    let mut known_keys = Vec::new();
    for (key, value) in root.entries().unwrap_or_default() {
        let Some(known) = modules::find(key.text().unwrap_or_default()) else {
            continue;
        };
        known_keys.push(known.name);
        match known.module.when {
            When::EveryBoot => tasks.add_every_boot(known.name),
            When::FirstBoot => tasks.add_first_boot(known.name, value.checksum),
            When::Varies => {}
        }
        if known.name == "ssh_deletekeys" {
            tasks.deletes_host_keys = value.boolean();
        }
    }
    known_keys
}

pub fn turns_off_vendor_data(root: &Node) -> bool {
    let enabled = root
        .get("vendor_data")
        .and_then(|settings| settings.get("enabled"));
    enabled.and_then(Node::boolean) == Some(false)
}

fn warn_of_unknown_key(key: &Node, findings: &mut PartFindings<'_, '_>) {
    // Finding a suggestion is slow, and a large payload may be all unknown keys.
    if findings.is_full_of_warnings() {
        return;
    }
    let name = key.text().unwrap_or_default();
    let fix = if name == "network" {
        "put network settings in `network_config`".to_owned()
    } else {
        suggestion(name, modules::keys())
    };
    findings.warning(
        key.at,
        "cloud-init has no such top-level key, and ignores it",
        &fix,
    );
}
