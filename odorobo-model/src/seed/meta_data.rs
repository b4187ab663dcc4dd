//! Generated meta-data, and the instance-id that decides what cloud-init repeats.

use super::parts::Part;
use crate::manifest::{CloudInit, OnChange};
use crate::text::yaml_quote;
use crate::values::{Digest, VmId};
use crate::yaml;
use crate::yaml::Dialect;

/// Under `reprovision` the hash covers only what the user wrote, so that no upgrade of ours can change it.
pub fn instance_id(id: VmId, cloud_init: &CloudInit, parts: &[Part<'_>]) -> String {
    let base = cloud_init
        .instance_id
        .as_ref()
        .map_or_else(|| id.to_string(), ToString::to_string);
    if cloud_init.on_change != Some(OnChange::Reprovision) {
        return base;
    }
    let payloads = parts
        .iter()
        .flat_map(|part| [part.file.name().as_bytes(), &part.bytes]);
    let keys = cloud_init
        .ssh_authorized_keys
        .iter()
        .flat_map(|key| [b"key", key.trim().as_bytes()]);
    format!("{base}-{}", Digest::of_parts(payloads.chain(keys)).short())
}

/// The instance-id in the user's own meta-data.
pub fn instance_id_in(meta_data: &[u8]) -> Option<String> {
    let root = yaml::parse(str::from_utf8(meta_data).ok()?, Dialect::GuestOutline)
        .ok()?
        .root;
    root.get("instance-id")
        .filter(|id| !id.is_null())?
        .text()
        .map(str::to_owned)
}

/// Every string is quoted, because the guest reads YAML 1.1.
pub fn generate(instance_id: &str, id: VmId, name: &str, keys: &[String]) -> String {
    let mut text = format!(
        "instance-id: {}\nlocal-hostname: {}\n",
        yaml_quote(instance_id),
        yaml_quote(&host_name(id, name))
    );
    if !keys.is_empty() {
        text.push_str("public-keys:\n");
        text.extend(
            keys.iter()
                .map(|key| format!("  - {}\n", yaml_quote(key.trim()))),
        );
    }
    text
}

/// The name, less what a host name cannot hold.
fn host_name(id: VmId, name: &str) -> String {
    let label = |label: &str| {
        let dashed: String = label
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .take(63)
            .collect();
        dashed.trim_matches('-').to_owned()
    };
    let labels: Vec<_> = name
        .split('.')
        .map(label)
        .filter(|label| !label.is_empty())
        .collect();
    if labels.is_empty() {
        format!("vm-{id}").to_lowercase()
    } else {
        labels.join(".")
    }
}
