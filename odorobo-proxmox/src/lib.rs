//! Translates a Proxmox VE guest's config into a manifest, and accounts for every key of it.
//!
//! Each module claims its keys by reporting on them, and `keys` judges what is left, so none can be
//! passed over. Snippets are read through a function that the caller gives.

mod cloud_init;
mod config;
mod disks;
mod keys;
mod machine;
mod manifest;
mod nics;
mod report;
mod storage;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub use cloud_init::{Dns, OldSeed, Version};
use config::Section;
pub use config::{Config, Properties};
pub use manifest::Guest;
use odorobo_model::values::{InstanceId, VmId};
pub use report::ImportReport;
use report::Subject;
pub use storage::Storages;

/// For a config, `storage.cfg` or a snippet: Proxmox's own limit.
pub const MAX_INPUT: usize = 1 << 20;

pub type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

/// All that the config does not say.
pub struct Options {
    pub vmid: u32,
    /// The new host's architecture.
    pub arch: &'static str,
    pub storages: Storages,
    pub snippets_dir: Option<PathBuf>,
    pub secrets_dir: Option<PathBuf>,
    pub instance_id: Option<InstanceId>,
    pub old_seed: Option<OldSeed>,
    pub node_dns: Option<Dns>,
    pub version: Option<Version>,
    pub assume_uefi: bool,
    /// Keys, and options as `KEY.OPTION`.
    pub drop: Vec<String>,
}

/// The guest is whole only if the report has no blocker.
pub fn translate(
    config: &Config,
    options: &Options,
    read: ReadFile<'_>,
    report: &mut ImportReport,
) -> Guest {
    let keys = without_dropped(&config.main, &options.drop, report);
    let machine = machine::translate(&keys, &config.main, options, report);
    let drives = disks::translate(&keys, options.vmid, &options.storages, report);
    let nics = nics::translate(&keys, report);
    let sources = cloud_init::Sources { options, read };
    let seed = drives
        .cloud_init
        .map(|drive| cloud_init::translate(config, &keys, drive, &sources, report));
    if seed.is_none() {
        cloud_init::drop_all(config, &keys, options, report);
    }
    let unclaimed: Vec<_> = keys
        .values()
        .filter(|setting| !report.covers(setting))
        .collect();
    unclaimed
        .into_iter()
        .for_each(|setting| keys::judge(setting, report));
    keys::judge_the_rest(config, report);

    // Every cluster has a VM 100, and the UUID tells them apart.
    let id = VmId::derived(
        "proxmox",
        &format!(
            "{} {}",
            options.vmid,
            machine::uuid_in(&config.main).unwrap_or_default()
        ),
    );
    Guest {
        vmid: options.vmid,
        id,
        machine,
        disks: drives.disks,
        nics,
        seed,
    }
}

fn without_dropped(main: &Section, drop: &[String], report: &mut ImportReport) -> Section {
    let mut keys = main.clone();
    // Options first, so that one of a key which goes whole is still found.
    let (options, whole): (Vec<_>, Vec<_>) = drop.iter().partition(|name| name.contains('.'));
    let mut seen = std::collections::HashSet::new();
    for name in options
        .into_iter()
        .chain(whole)
        .filter(|name| *name != machine::OTHER_ARGS && seen.insert(*name))
    {
        let line = match name.split_once('.') {
            None => keys.remove(name).map(|setting| setting.line),
            Some((key, option)) => keys.get_mut(key).and_then(|setting| {
                let is_option =
                    |part: &&str| part.split_once('=').is_some_and(|(own, _)| own == option);
                let (gone, kept): (Vec<_>, Vec<_>) = setting.value.split(',').partition(is_option);
                let found = (!gone.is_empty()).then_some(setting.line);
                setting.value = kept.join(",");
                found
            }),
        };
        match line {
            Some(_) => report.dropped(Subject::new(name, line), "by --drop"),
            None => report.warn(
                Subject::new(name, None),
                "--drop names this, and the config lacks it",
                "check its spelling",
            ),
        }
    }
    keys.retain(|_, setting| {
        if setting.value.is_empty() {
            report.dropped(&*setting, "--drop has left nothing of it");
        }
        !setting.value.is_empty()
    });
    keys
}
