//! Gives each cloud-init key its entry in the report: where it went, or why it has no effect.

use odorobo_model::manifest::SeedFile;

use super::instance_id;
use super::settings::{Settings, snippet_option};
use crate::config::{Config, Section, Setting, key_index};
use crate::nics::MAX_NICS;
use crate::old_seed::SeedFormat;
use crate::options::Options;
use crate::report::{ImportReport, Subject};

/// The keys that go into user-data alone.
const USER_DATA_KEYS: [&str; 4] = ["ciuser", "cipassword", "sshkeys", "ciupgrade"];
/// The remaining cloud-init keys, except for `ipconfigN`.
const OTHER_KEYS: [&str; 4] = ["citype", "cicustom", "nameserver", "searchdomain"];

/// Drops every cloud-init key of a guest that has no cloud-init drive, and so gets no seed.
pub fn report_without_drive(
    config: &Config,
    keys: &Section,
    options: &Options,
    report: &mut ImportReport,
) {
    let reason = "has no effect without a cloud-init drive";
    for setting in keys.values() {
        if is_cloud_init_key(&setting.key) {
            report.dropped(setting, reason);
        }
    }
    for setting in config.special_cloudinit.values() {
        report.dropped(special_subject(setting), reason);
    }
    if options.instance_id.is_some() || options.old_seed.is_some() {
        report.warn(
            instance_id::subject(),
            "is not used: the guest has no cloud-init drive, and gets no seed",
            "if it needs one, add `cloud_init` to the manifest",
        );
    }
}

/// Reports on each cloud-init key that has no entry yet.
pub fn report_keys(keys: &Section, settings: &Settings, report: &mut ImportReport) {
    for setting in keys.values() {
        if is_cloud_init_key(&setting.key) && !report.has_entry_for(setting) {
            report_key(setting, settings, report);
        }
    }
}

/// Reports on `[special:cloudinit]`, which has keys only if the guest has edits still to receive.
pub fn report_special_section(section: &Section, report: &mut ImportReport) {
    for setting in section.values() {
        report.translated(
            special_subject(setting),
            "what the guest last received, for the instance-id",
        );
    }
    if let Some(first_line) = section.values().map(|setting| setting.line).min() {
        report.warn(
            Subject::new("[special:cloudinit]", Some(first_line)),
            "the guest has not seen the latest cloud-init edits, and under its old id only a new \
             host name takes effect",
            "to apply the rest, start it once more in Proxmox, which also replaces its host keys",
        );
    }
}

fn report_key(setting: &Setting, settings: &Settings, report: &mut ImportReport) {
    let key = setting.key.as_str();
    if settings.format == SeedFormat::OpenNebula && matches!(key, "cicustom" | "ciupgrade") {
        report.dropped(setting, "has no effect with `citype: opennebula`");
    } else if key == "citype" {
        report.translated(setting, "a NoCloud seed");
    } else if key == "cicustom" {
        report.translated(setting, "cloud_init");
    } else {
        report_value_for_file(setting, settings, report);
    }
}

/// Reports on a key whose value goes into a generated file, unless a snippet replaces that file.
fn report_value_for_file(setting: &Setting, settings: &Settings, report: &mut ImportReport) {
    let file = target_file(&setting.key, settings);
    if settings.has_snippet(file) {
        let name = snippet_option(file);
        let reason = format!("has no effect beside the `{name}` snippet");
        report.dropped(setting, &reason);
    } else if let Some(index) = ipconfig_index(&setting.key)
        && !settings.interfaces.iter().any(|nic| nic.index == index)
    {
        report.dropped(setting, "there is no NIC of this number");
    } else if setting.is_blank() && ipconfig_index(&setting.key).is_none() {
        report.dropped(setting, "its value is blank");
    } else {
        report.translated(setting, &format!("cloud_init.{}", file.field()));
    }
}

/// The file of the seed that the report names as the place for this key's value.
fn target_file(key: &str, settings: &Settings) -> SeedFile {
    if USER_DATA_KEYS.contains(&key) {
        return SeedFile::UserData;
    }
    // `searchdomain` also gives user-data its `fqdn`, so a network snippet alone does not void it.
    if key == "searchdomain"
        && settings.has_snippet(SeedFile::NetworkConfig)
        && !settings.has_snippet(SeedFile::UserData)
    {
        return SeedFile::UserData;
    }
    SeedFile::NetworkConfig
}

fn is_cloud_init_key(key: &str) -> bool {
    USER_DATA_KEYS.contains(&key) || OTHER_KEYS.contains(&key) || ipconfig_index(key).is_some()
}

fn ipconfig_index(key: &str) -> Option<u32> {
    key_index(key, "ipconfig", MAX_NICS)
}

fn special_subject(setting: &Setting) -> Subject {
    let name = format!("[special:cloudinit] {}", setting.key);
    Subject::new(name, Some(setting.line))
}
