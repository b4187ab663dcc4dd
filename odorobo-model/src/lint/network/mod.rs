//! Checks network-config, in both of its versions.
//!
//! On an image with netplan, cloud-init hands version 2 to netplan unchanged. On other images, it
//! converts the file itself. So a fault is an error only if both cloud-init and netplan fail on it.

mod addresses;
mod nics;
mod v1;
mod v2;

use nics::Nics;

use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml::parse_refusing_templates;
use crate::manifest::Desired;
use crate::yaml::{Dialect, Node};

const FIX_VERSION: &str = "write `version: 2` (or 1), without quotes";

pub fn check(bytes: &[u8], desired: &Desired, findings: &mut PartFindings<'_, '_>) {
    let Some(root) = parse_refusing_templates(bytes, Dialect::Guest, findings) else {
        return;
    };
    // cloud-init takes the settings with or without a `network` key around them.
    let wrapped = root.get("network");
    let settings = wrapped.unwrap_or(&root);
    if wrapped.is_some() {
        check_nothing_beside_wrapper(&root, findings);
    }
    // With no settings, the guest's first NIC uses DHCP.
    let is_empty = settings.is_null() || settings.entries().is_some_and(<[_]>::is_empty);
    if is_empty || settings.get("config").and_then(Node::text) == Some("disabled") {
        return;
    }

    let Some(version) = settings.get("version") else {
        findings.error(PAYLOAD_START, "has no `version`", FIX_VERSION);
        return;
    };
    let nics = Nics::of(desired);
    match version.plain() {
        Some("1") => v1::check(settings, version, &nics, findings),
        Some("2") => v2::check(settings, &nics, findings),
        _ => findings.error(
            version.at,
            "cloud-init cannot use this version",
            FIX_VERSION,
        ),
    }
}

fn check_nothing_beside_wrapper(root: &Node, findings: &mut PartFindings<'_, '_>) {
    for (key, _) in root.entries().unwrap_or_default() {
        if key.text() != Some("network") {
            let cause = "this key stands beside `network`, so cloud-init ignores it";
            findings.warning(key.at, cause, "indent it below `network`");
        }
    }
}
