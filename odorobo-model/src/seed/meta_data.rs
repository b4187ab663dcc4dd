//! Generated meta-data, and the instance-id that decides what cloud-init repeats.

use super::parts::Part;
use crate::manifest::{CloudInit, Merge, OnChange};
use crate::text::yaml_quote;
use crate::values::{Digest, VmId};
use crate::yaml::{self, Dialect};

/// The longest text that a host name may have between two dots.
const MAX_LABEL_CHARS: usize = 63;
/// How much of the user's own instance-id is stored and shown.
const MAX_INSTANCE_ID_CHARS: usize = 256;

/// The instance-id for generated meta-data.
///
/// With `on_change: reprovision`, the id ends in a digest. The digest covers only what the user
/// wrote, so that no upgrade of odorobo-ext can change it. It leaves out `ip`, because new
/// addresses are applied without a first boot.
pub fn choose_instance_id(id: VmId, cloud_init: &CloudInit, parts: &[Part<'_>]) -> String {
    let base = match &cloud_init.instance_id {
        Some(instance_id) => instance_id.to_string(),
        None => id.to_string(),
    };
    if cloud_init.on_change != Some(OnChange::Reprovision) {
        return base;
    }
    let mut digest_input: Vec<&[u8]> = Vec::new();
    for part in parts {
        digest_input.push(part.file.name().as_bytes());
        digest_input.push(&part.bytes);
    }
    for key in &cloud_init.ssh_authorized_keys {
        digest_input.push(b"key");
        digest_input.push(key.trim().as_bytes());
    }
    if cloud_init.merge == Merge::Append {
        digest_input.push(b"append");
    }
    format!("{base}-{}", Digest::of_parts(digest_input).short())
}

/// The instance-id in the user's own meta-data, if that parses and has one.
pub fn read_instance_id(meta_data: &[u8]) -> Option<String> {
    let text = str::from_utf8(meta_data).ok()?;
    let document = yaml::parse(text, Dialect::GuestOutline).ok()?;
    let instance_id = document.root.get("instance-id")?;
    if instance_id.is_null() {
        return None;
    }
    let text = instance_id.text()?;
    Some(text.chars().take(MAX_INSTANCE_ID_CHARS).collect())
}

/// Writes meta-data. Every string is quoted, or the guest would read `no` as a boolean.
pub fn generate(instance_id: &str, host_name: &str, keys: &[String]) -> String {
    let mut text = format!("instance-id: {}\n", yaml_quote(instance_id));
    text.push_str(&format!("local-hostname: {}\n", yaml_quote(host_name)));
    if !keys.is_empty() {
        text.push_str("public-keys:\n");
    }
    for key in keys {
        text.push_str(&format!("  - {}\n", yaml_quote(key.trim())));
    }
    text
}

/// Makes a host name of the VM's name, or of its id if nothing of the name can be used.
pub fn host_name(id: VmId, vm_name: &str) -> String {
    let mut labels = Vec::new();
    for piece in vm_name.split('.') {
        let mut dashed = piece.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        dashed.truncate(MAX_LABEL_CHARS);
        let label = dashed.trim_matches('-');
        if !label.is_empty() {
            labels.push(label.to_owned());
        }
    }
    if labels.is_empty() {
        return format!("vm-{id}").to_lowercase();
    }
    labels.join(".")
}
