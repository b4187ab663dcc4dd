//! Checks meta-data that the user wrote.

use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml::{check_is_text, parse_refusing_templates};
use crate::yaml::{Dialect, Node};

pub fn check(bytes: &[u8], findings: &mut PartFindings<'_>) {
    let Some(root) = parse_refusing_templates(bytes, Dialect::GuestOutline, findings) else {
        return;
    };
    if root.get("instance-id").is_none_or(Node::is_null) {
        findings.warning(
            PAYLOAD_START,
            "has no instance-id, so every guest takes the id `nocloud`",
            "add `instance-id:`, or remove `meta_data` to have it generated",
        );
    }
    for key in ["instance-id", "local-hostname"] {
        if let Some(value) = root.get(key) {
            check_is_text(value, findings);
        }
    }
}
