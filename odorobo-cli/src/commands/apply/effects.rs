//! What a changed seed will make cloud-init do, in plain words and without the payloads' content.

use std::collections::BTreeMap;

use odorobo_model::lint::CloudInitTasks;
use odorobo_model::manifest::SeedFile;
use odorobo_model::seed::{Seed, Summary};

/// Empty when the earlier seed is not known.
pub fn changed_files(before: Option<&Summary>, after: &Summary) -> Vec<&'static str> {
    let changed = |file: &SeedFile| {
        before.is_some_and(|before| before.files.get(file) != after.files.get(file))
    };
    SeedFile::ALL
        .into_iter()
        .filter(changed)
        .map(SeedFile::name)
        .collect()
}

pub fn describe(
    before: Option<&Summary>,
    seed: &Seed,
    work: &BTreeMap<SeedFile, CloudInitTasks>,
) -> Vec<String> {
    let Some(before) = before else {
        return vec!["This guest booted before a restore or a migration, with a seed that is not known here.".into()];
    };
    let here = |pick: fn(&CloudInitTasks) -> &Vec<&'static str>| {
        let mut names: Vec<_> = work.values().flat_map(pick).copied().collect();
        names.sort_unstable();
        names.dedup();
        if names.is_empty() {
            String::new()
        } else {
            format!(" (here: {})", names.join(", "))
        }
    };
    let (first_boot, every_boot) = (here(|work| &work.first_boot), here(|work| &work.every_boot));
    let id = seed.summary.instance_id.as_deref().unwrap_or("nocloud");
    let changed = changed_files(Some(before), &seed.summary);
    let mut effects = Vec::new();

    if before.instance_id == seed.summary.instance_id {
        effects.push(format!(
            "The instance-id stays {id}, and the SSH host keys are kept."
        ));
        effects.push(format!(
            "cloud-init will repeat only its every-boot work, such as bootcmd{every_boot}."
        ));
        effects.push(format!("It will skip its first-boot work, so edits to users, files, packages and runcmd have no effect{first_boot}."));
        for (file, effect) in [
            (
                SeedFile::NetworkConfig,
                "It will skip the new network-config.",
            ),
            (
                SeedFile::MetaData,
                "It will skip any new SSH keys in meta-data.",
            ),
        ] {
            effects.extend(changed.contains(&file.name()).then(|| effect.to_owned()));
        }
        effects.push(
            "To have all of it applied, set `on_change: reprovision`, or a new instance-id.".into(),
        );
    } else {
        effects.push(format!("The instance-id becomes {id}."));
        effects.push(format!(
            "cloud-init will repeat its first-boot work, and write the network's settings anew{first_boot}."
        ));
        // User-data's word outranks vendor-data's.
        effects.push(match work.values().find_map(|work| work.deletes_host_keys) {
            Some(false) => "The SSH host keys are kept, by `ssh_deletekeys: false`.".into(),
            _ => "The SSH host keys will be replaced at that boot; `ssh_deletekeys: false` would keep them.".into(),
        });
        if ["disk_setup", "fs_setup"]
            .iter()
            .any(|key| first_boot.contains(key))
        {
            effects.push(
                "disk_setup and fs_setup run again, and with `overwrite` they destroy data.".into(),
            );
        }
        effects.push("If the guest has had this id before, it will skip that work instead.".into());
    }
    if work.values().any(|work| work.opaque) {
        effects.push(
            "Templates, includes, MIME messages and unchecked payloads were not looked into."
                .into(),
        );
    }
    effects
}
