//! Runs the steps that turn the cloud-init keys into a seed.

use odorobo_model::manifest::SeedFile;

use super::seed::Seed;
use super::settings::Settings;
use super::sources::Sources;
use super::{entries, instance_id, payloads};
use crate::config::{Config, Section, Setting};
use crate::nics;
use crate::old_seed::SeedFormat;
use crate::report::ImportReport;

/// Makes the seed of a guest that has the cloud-init drive `drive`, and reports on its keys.
///
/// `keys` is the config's main section after `--drop`.
pub fn translate(
    config: &Config,
    keys: &Section,
    drive: &Setting,
    sources: &Sources<'_>,
    report: &mut ImportReport,
) -> Seed {
    let (mut settings, invalid_settings) = Settings::read(keys, sources.options.vmid);
    for invalid in invalid_settings {
        report.block_invalid(invalid.setting, &invalid.cause);
    }
    sources.unmask_password(&mut settings);
    settings.forget_blank_values();

    report.translated(drive, "cloud_init; the old volume is not attached");
    if settings.format != SeedFormat::NoCloud {
        report.warn(
            keys.get("citype").unwrap_or(drive),
            "the seed becomes a NoCloud one, which the guest has not read before",
            "before the move, allow NoCloud in its `datasource_list` (on Windows, in \
             cloudbase-init's services)",
        );
    }

    let instance_id = instance_id::find(config, sources, report);
    let seed = payloads::make_seed(instance_id, keys, &settings, sources, report);
    entries::report_keys(keys, &settings, report);
    if !settings.has_snippet(SeedFile::NetworkConfig) {
        let named: Vec<u32> = settings.interfaces.iter().map(|nic| nic.index).collect();
        nics::warn_of_new_names(keys, &named, report);
    }
    entries::report_special_section(&config.special_cloudinit, report);
    seed
}
