//! Checks meta-data that the user wrote, and the SSH keys of meta-data that is generated.

use super::conform::{Checker, Effects};
use super::findings::{Findings, PAYLOAD_START, PartFindings};
use super::guest_yaml::parse_refusing_templates;
use super::logins::MetaDataKeys;
use super::rules::ssh_keys;
use super::shape::Shape;
use crate::diagnostic::Diagnostic;
use crate::manifest::{Origin, is_public_key};
use crate::yaml::{Dialect, Node};

const EFFECTS: Effects = Effects {
    of_unknown_key: "cloud-init ignores it",
    of_wrong_value: "the guest may get another id or name",
};

/// Keys that hold network settings, in the forms in which people put them here.
const NETWORK_KEYS: [&str; 5] = [
    "network",
    "network-config",
    "network_config",
    "ethernets",
    "config",
];

/// Returns the SSH keys that it has.
pub fn check(bytes: &[u8], findings: &mut PartFindings<'_, '_>) -> MetaDataKeys {
    let mut keys = MetaDataKeys {
        lines: Vec::new(),
        name: "meta-data's `public-keys`",
    };
    let Some(root) = parse_refusing_templates(bytes, Dialect::GuestOutline, findings) else {
        return keys;
    };
    if root.get("instance-id").is_none_or(Node::is_null) {
        findings.warning(
            PAYLOAD_START,
            "has no instance-id, so every guest takes the id `nocloud`",
            "add `instance-id:`, or remove `meta_data` to have it generated",
        );
    }
    for key in ["instance-id", "local-hostname"] {
        if let Some(value) = root.get(key).filter(|value| !value.is_null()) {
            Checker::new(&[key], EFFECTS, findings).check(value, &Shape::Text);
        }
    }
    for (key, value) in root.entries().unwrap_or_default() {
        check_belongs_here(key, value, findings);
    }
    if let Some(public_keys) = root.get("public-keys") {
        check_public_keys(public_keys, &mut keys.lines, findings);
    }
    keys
}

fn check_belongs_here(key: &Node, value: &Node, findings: &mut PartFindings<'_, '_>) {
    let name = key.text().unwrap_or_default();
    let is_version_1 = value
        .items()
        .unwrap_or_default()
        .iter()
        .any(|item| item.get("type").is_some());
    if NETWORK_KEYS.contains(&name) && (name != "config" || is_version_1) {
        let cause = "cloud-init reads no network settings from meta-data, so these are not applied";
        findings.warning(key.at, cause, "move them to `network_config`");
    } else if name == "network-interfaces" {
        let cause =
            "`network-interfaces` is deprecated: cloud-init still applies it, but logs that";
        findings.warning(key.at, cause, "write the settings as `network_config`");
    } else if matches!(name, "ssh_authorized_keys" | "public_keys") {
        let cause = "cloud-init reads no SSH keys from this key, so nobody can log in with them";
        findings.warning(key.at, cause, "write `public-keys`");
    }
}

/// The keys are lines of text, a list of them, or a mapping of either.
fn check_public_keys(node: &Node, lines: &mut Vec<String>, findings: &mut PartFindings<'_, '_>) {
    for item in node.items().unwrap_or_default() {
        check_public_keys(item, lines, findings);
    }
    for (_name, value) in node.entries().unwrap_or_default() {
        check_public_keys(value, lines, findings);
    }
    if let Some(text) = node.text()
        && !node.is_null()
        && !text.trim().is_empty()
    {
        let keys = text.lines().filter(|line| is_public_key(line));
        lines.extend(keys.map(str::to_owned));
        if let Some(fault) = ssh_keys::check_key(node) {
            Checker::new(&[], EFFECTS, findings).report_fault(&fault);
        }
    }
}

/// Checks the manifest's `ssh_authorized_keys`, and returns them.
pub fn check_manifest_keys(
    lines: &[String],
    origin: &Origin,
    findings: &mut Findings,
) -> MetaDataKeys {
    for (index, line) in lines.iter().enumerate() {
        // What does not even look like a key has been refused with the manifest.
        if is_public_key(line)
            && let Some((cause, fix)) = ssh_keys::flaw_in(line)
        {
            let mut finding = Diagnostic::warning(format!("{cause}, so {}", ssh_keys::NO_LOGIN));
            // In a key file this is an error. A file that was cut short would otherwise make
            // `apply` revoke the intact key that the guest has.
            let place = origin.key_places.get(index);
            if place.is_some_and(|place| place.is_in_key_file) {
                finding = finding.into_error();
            }
            findings.add(finding.fix(fix).at(origin.place_of_key(index)));
        }
    }
    MetaDataKeys {
        lines: lines.to_vec(),
        name: "the manifest's `ssh_authorized_keys`",
    }
}
