//! Translates the guest's name, tags and description.

use std::collections::BTreeSet;

use crate::config::{Section, split_list, unquote};
use crate::report::ImportReport;

const MAX_DNS_NAME_BYTES: usize = 255;

/// The name that Proxmox gives the guest: its `name` if that is valid, and otherwise `VM<vmid>`.
pub fn guest_name(keys: &Section, vmid: u32) -> String {
    match keys.get("name") {
        Some(name) if is_dns_name(&name.value) => name.value.clone(),
        _ => format!("VM{vmid}"),
    }
}

/// Reports on `name`, and returns the guest's name.
pub fn translate_name(keys: &Section, vmid: u32, report: &mut ImportReport) -> String {
    if let Some(setting) = keys.get("name") {
        if is_dns_name(&setting.value) {
            report.translated(setting, "metadata.name");
        } else {
            report.block_invalid(setting, "is not a DNS name, so Proxmox ignores it");
        }
    }
    guest_name(keys, vmid)
}

/// Reports on `tags`, and returns them.
pub fn translate_tags(keys: &Section, report: &mut ImportReport) -> BTreeSet<String> {
    let Some(setting) = keys.get("tags") else {
        return BTreeSet::new();
    };
    report.translated(setting, "metadata.labels");
    split_list(&setting.value).map(str::to_owned).collect()
}

/// Reports on the description, and returns it without the lines that may hold the password.
///
/// A `cipassword` line that was commented out becomes part of the description, and people also
/// note passwords there. The password is taken from `original`, since `--drop` may have removed it.
pub fn translate_description(
    keys: &Section,
    original: &Section,
    report: &mut ImportReport,
) -> Option<String> {
    let setting = keys.get("description")?;
    let password = match original.get("cipassword") {
        Some(cipassword) => unquote(&cipassword.value).trim(),
        None => "",
    };

    let mut kept_lines = Vec::new();
    let mut has_secret = false;
    for line in setting.value.split('\n') {
        let holds_password = !password.is_empty() && line.contains(password);
        if holds_password || line.contains("cipassword") {
            has_secret = true;
        } else {
            kept_lines.push(line);
        }
    }
    if has_secret {
        report.warn(
            setting,
            "lines that hold `cipassword` or its value are left out",
            "keep them somewhere private",
        );
    }
    report.translated(setting, "metadata.annotations.description");
    Some(kept_lines.join("\n"))
}

fn is_dns_name(text: &str) -> bool {
    text.len() <= MAX_DNS_NAME_BYTES && text.split('.').all(is_dns_label)
}

fn is_dns_label(label: &str) -> bool {
    !label.is_empty()
        && !label.starts_with('-')
        && !label.ends_with('-')
        && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
