//! Says what a changed seed will make cloud-init do, in plain words and without the payloads'
//! content.

use std::collections::BTreeSet;

use odorobo_model::manifest::{OnChange, SeedFile};

use crate::ops::apply::SeedEdit;

const UNKNOWN_SEED: &str = "The seed that this guest booted with is not known: it has been restored or migrated since, \
     or its seed was unplugged.";

pub fn changed_file_names(edit: &SeedEdit) -> Vec<&'static str> {
    let files = edit.changed_files();
    files.into_iter().map(SeedFile::name).collect()
}

pub fn describe(edit: &SeedEdit) -> Vec<String> {
    let Some(before) = &edit.before else {
        return vec![UNKNOWN_SEED.to_owned()];
    };
    // This is what cloud-init takes if the seed has no instance-id.
    let instance_id = edit.after.instance_id.as_deref().unwrap_or("nocloud");
    let mut effects = if before.instance_id == edit.after.instance_id {
        with_same_instance(edit, instance_id)
    } else {
        with_new_instance(edit, instance_id)
    };
    if edit.tasks.values().any(|tasks| tasks.opaque) {
        effects.push(
            "Templates, includes, MIME messages and unchecked payloads were not looked into."
                .into(),
        );
    }
    effects
}

fn with_same_instance(edit: &SeedEdit, instance_id: &str) -> Vec<String> {
    let changed_files = edit.changed_files();
    if changed_files == [SeedFile::NetworkConfig] && renews_network(edit) {
        return vec![format!(
            "The instance-id stays {instance_id}. The guest takes its new network settings when it boots, \
             and repeats no first-boot work."
        )];
    }
    let every_boot = listed(&every_boot_keys(edit));
    let first_boot = listed(&edit.changed_first_boot_work());
    let mut effects = vec![
        format!("The instance-id stays {instance_id}, and the SSH host keys are kept."),
        format!("cloud-init will repeat only its every-boot work, such as bootcmd{every_boot}."),
        format!(
            "It will skip its first-boot work, so edits to users, files, packages and runcmd \
             have no effect{first_boot}."
        ),
    ];
    if changed_files.contains(&SeedFile::NetworkConfig) {
        effects.push(about_new_network_config(edit).into());
    }
    if changed_files.contains(&SeedFile::MetaData) {
        effects.push("It will skip any new SSH keys in meta-data.".into());
    }
    let advice = if edit.on_change == Some(OnChange::Reprovision) {
        "To have all of it applied, set a new instance-id."
    } else {
        "To have all of it applied, set `on_change: reprovision`, or a new instance-id."
    };
    effects.push(advice.into());
    effects
}

/// Whether cloud-init will apply the network settings again at the next boot. The setting for that
/// is in vendor-data. If only the earlier seed had it, it still applies at the first boot with the
/// new seed.
fn renews_network(edit: &SeedEdit) -> bool {
    let mut seeds = edit.before.iter().chain([&edit.after]);
    let has_vendor_data = !edit.tasks.values().any(|tasks| tasks.turns_off_vendor_data);
    has_vendor_data && seeds.any(|seed| seed.renews_network)
}

fn about_new_network_config(edit: &SeedEdit) -> &'static str {
    if renews_network(edit) {
        return "It will apply the new network settings at that boot.";
    }
    if edit.after.renews_network {
        return "It will skip the new addresses, because user-data turns vendor-data off.";
    }
    "It will skip the new network-config."
}

fn with_new_instance(edit: &SeedEdit, instance_id: &str) -> Vec<String> {
    let keys = first_boot_keys(edit);
    let first_boot = listed(&keys);
    let mut effects = vec![
        format!("The instance-id becomes {instance_id}."),
        format!(
            "cloud-init will repeat its first-boot work, and write the network's settings \
             anew{first_boot}."
        ),
    ];
    // User-data comes first in the map, and outranks vendor-data.
    let deletes_host_keys = edit
        .tasks
        .values()
        .find_map(|tasks| tasks.deletes_host_keys);
    if deletes_host_keys == Some(false) {
        effects.push("The SSH host keys are kept, by `ssh_deletekeys: false`.".into());
    } else {
        effects.push(
            "The SSH host keys will be replaced at that boot; \
            `ssh_deletekeys: false` would keep them."
                .into(),
        );
    }
    if keys.contains("disk_setup") || keys.contains("fs_setup") {
        effects.push(
            "disk_setup and fs_setup run again, and with `overwrite` they destroy data.".into(),
        );
    }
    effects.push("If the guest has had this id before, it will skip that work instead.".into());
    effects
}

fn first_boot_keys(edit: &SeedEdit) -> BTreeSet<&'static str> {
    edit.tasks
        .values()
        .flat_map(|tasks| tasks.first_boot.keys())
        .copied()
        .collect()
}

fn every_boot_keys(edit: &SeedEdit) -> BTreeSet<&'static str> {
    edit.tasks
        .values()
        .flat_map(|tasks| &tasks.every_boot)
        .copied()
        .collect()
}

/// Formats the keys as " (here: a, b)", for the end of a sentence. Returns "" if there are none.
fn listed(keys: &BTreeSet<&str>) -> String {
    if keys.is_empty() {
        return String::new();
    }
    let keys: Vec<_> = keys.iter().copied().collect();
    format!(" (here: {})", keys.join(", "))
}
