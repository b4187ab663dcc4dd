//! Translates the cloud-init keys into a NoCloud seed that has the instance-id of the old one.
//!
//! The payloads follow the main section. The id follows what the guest last received.

mod generate;
mod identity;
mod old_seed;
mod settings;
mod version;

use std::collections::BTreeMap;

use generate::Reader;
use odorobo_model::manifest::SeedFile;
use odorobo_model::text::yaml_quote;
use odorobo_model::values::InstanceId;
pub use old_seed::OldSeed;
pub use settings::Dns;
use settings::{Format, SNIPPETS, Settings};
pub use version::Version;

use super::config::{Config, Section, Setting, index_of};
use super::report::{ImportReport, Subject};
use super::{Options, ReadFile};

const USER_KEYS: [&str; 4] = ["ciuser", "cipassword", "sshkeys", "ciupgrade"];
const OTHER_KEYS: [&str; 4] = ["citype", "cicustom", "nameserver", "searchdomain"];

pub enum Part {
    /// Generated here, and free of secrets.
    Inline(String),
    /// For a file of this name in `--secrets-dir`. A snippet is one too, since it may hold anything.
    Private { name: &'static str, bytes: Vec<u8> },
}

#[derive(Default)]
pub struct Seed {
    pub instance_id: Option<String>,
    /// Without meta-data here, the manifest has it generated.
    pub payloads: BTreeMap<SeedFile, Vec<Part>>,
    pub unchecked: Vec<SeedFile>,
    pub user: Option<String>,
}

/// Where the inputs that are not in the config come from: their own option, or else the old seed.
pub struct Sources<'a> {
    pub options: &'a Options,
    pub read: ReadFile<'a>,
}

impl Sources<'_> {
    fn snippet(&self, file: SeedFile, volume: &str) -> Result<Vec<u8>, String> {
        let Options {
            storages,
            snippets_dir,
            old_seed,
            ..
        } = self.options;
        let path = storages
            .snippet(volume, snippets_dir.as_deref())
            .map_err(|unresolved| unresolved.cause);
        let read = path.and_then(|at| {
            (self.read)(&at).map_err(|error| format!("cannot read {}: {error}", at.display()))
        });
        read.or_else(|cause| {
            old_seed
                .as_ref()
                .and_then(|seed| seed.files.get(&file).cloned())
                .ok_or(cause)
        })
    }

    fn node_dns(&self) -> Option<Dns> {
        self.options
            .node_dns
            .clone()
            .or_else(|| self.options.old_seed.as_ref()?.dns())
    }

    fn unmask(&self, settings: &mut Settings) {
        if let Some(password) = self
            .options
            .old_seed
            .as_ref()
            .and_then(OldSeed::password)
            .filter(|_| settings.is_masked())
        {
            settings.password = Some(password.to_owned());
        }
    }
}

fn snippet_name(file: SeedFile) -> &'static str {
    SNIPPETS
        .iter()
        .find(|(_, own)| *own == file)
        .map_or("", |(name, _)| name)
}

fn own_keys(keys: &Section) -> impl Iterator<Item = &Setting> {
    let is_own = |key: &str| {
        USER_KEYS.contains(&key) || OTHER_KEYS.contains(&key) || ipconfig_index(key).is_some()
    };
    keys.values().filter(move |setting| is_own(&setting.key))
}

fn ipconfig_index(key: &str) -> Option<u32> {
    index_of(key, "ipconfig", 32)
}

fn on_seed_subject(setting: &Setting) -> Subject {
    Subject::new(
        format!("[special:cloudinit] {}", setting.key),
        Some(setting.line),
    )
}

/// For a guest that has no cloud-init drive.
pub fn drop_all(config: &Config, keys: &Section, options: &Options, report: &mut ImportReport) {
    const REASON: &str = "has no effect without a cloud-init drive";
    own_keys(keys).for_each(|setting| report.dropped(setting, REASON));
    config
        .on_seed
        .values()
        .for_each(|setting| report.dropped(on_seed_subject(setting), REASON));
    if options.instance_id.is_some() || options.old_seed.is_some() {
        let cause = "is not used: the guest has no cloud-init drive, and gets no seed";
        report.warn(
            identity::subject(),
            cause,
            "if it needs one, add `cloud_init` to the manifest",
        );
    }
}

/// `keys` is the main section after `--drop`.
pub fn translate(
    config: &Config,
    keys: &Section,
    drive: &Setting,
    sources: &Sources<'_>,
    report: &mut ImportReport,
) -> Seed {
    let (mut settings, faults) = Settings::read(keys, sources.options.vmid);
    faults
        .into_iter()
        .for_each(|(setting, cause)| report.block_or_drop(setting, cause, "correct it"));
    sources.unmask(&mut settings);
    report.translated(drive, "cloud_init; the old volume is not attached");
    if settings.format != Format::NoCloud {
        report.warn(
            keys.get("citype").unwrap_or(drive),
            "the seed becomes a NoCloud one, which the guest has not read before",
            "before the move, allow NoCloud in its `datasource_list` (on Windows, in cloudbase-init's services)",
        );
    }

    let mut seed = Seed {
        instance_id: identity::find(config, sources, report),
        ..Seed::default()
    };
    if let Some(cicustom) = keys.get("cicustom") {
        settings
            .snippets
            .iter()
            .for_each(|(file, _)| seed.add_snippet(*file, cicustom, &settings, sources, report));
    }
    if !settings.snippets.contains_key(&SeedFile::UserData) {
        seed.generate_user_data(keys, &settings, sources.options, report);
    }
    if !settings.snippets.contains_key(&SeedFile::NetworkConfig) {
        seed.generate_network_config(&settings, sources, report);
    }
    // Generated meta-data names the host, which would rename a guest whose own user-data does not.
    let plain = |id: &&String| {
        settings.snippets.contains_key(&SeedFile::UserData) || id.parse::<InstanceId>().is_err()
    };
    if let Some(id) = seed.instance_id.as_ref().filter(plain) {
        let meta_data = Part::Inline(format!("instance-id: {}\n", yaml_quote(id)));
        seed.payloads
            .entry(SeedFile::MetaData)
            .or_insert(vec![meta_data]);
    }

    for setting in own_keys(keys) {
        if !report.covers(setting) {
            account_for(setting, &settings, report);
        }
    }
    for setting in config.on_seed.values() {
        report.translated(
            on_seed_subject(setting),
            "what the guest last received, for the instance-id",
        );
    }
    if let Some(first) = config.on_seed.values().min_by_key(|setting| setting.line) {
        report.warn(
            Subject::new("[special:cloudinit]", Some(first.line)),
            "the guest has not seen the latest cloud-init edits, and under its old id only a new host name takes effect",
            "to apply the rest, start it once more in Proxmox, which also replaces its host keys",
        );
    }
    seed
}

/// Says where a valid key went.
fn account_for(setting: &Setting, settings: &Settings, report: &mut ImportReport) {
    let key = &*setting.key;
    let file = if USER_KEYS.contains(&key) {
        SeedFile::UserData
    } else {
        SeedFile::NetworkConfig
    };
    let lacks_nic = ipconfig_index(key)
        .is_some_and(|index| settings.interfaces.iter().all(|nic| nic.index != index));
    match key {
        "cicustom" | "ciupgrade" if settings.format == Format::OpenNebula => {
            report.dropped(setting, "has no effect with `citype: opennebula`");
        }
        "citype" => report.translated(setting, "a NoCloud seed"),
        "cicustom" => report.translated(setting, "cloud_init"),
        "searchdomain"
            if !settings.snippets.contains_key(&SeedFile::UserData)
                && settings.snippets.contains_key(&file) =>
        {
            report.translated(setting, "cloud_init.user_data");
        }
        _ if settings.snippets.contains_key(&file) => {
            report.dropped(
                setting,
                format!("has no effect beside the `{}` snippet", snippet_name(file)),
            );
        }
        _ if lacks_nic => report.dropped(setting, "there is no NIC of this number"),
        _ => report.translated(setting, format!("cloud_init.{}", file.field())),
    }
}

impl Seed {
    fn add_snippet(
        &mut self,
        file: SeedFile,
        cicustom: &Setting,
        settings: &Settings,
        sources: &Sources<'_>,
        report: &mut ImportReport,
    ) {
        let subject = Subject::option(cicustom, snippet_name(file));
        let bytes = match sources.snippet(file, &settings.snippets[&file]) {
            Ok(bytes) => bytes,
            Err(cause) => {
                return report.block_or_drop(
                    subject,
                    cause,
                    "supply it with --snippets-dir or --seed-from",
                );
            }
        };
        let has_another_id = || {
            self.instance_id.as_ref().is_some_and(|id| {
                identity::in_meta_data(settings.format, &bytes).as_ref() != Some(id)
            })
        };
        match (file, settings.format) {
            _ if bytes.trim_ascii().is_empty() => report.dropped(subject, "the snippet is empty"),
            (
                SeedFile::MetaData | SeedFile::NetworkConfig | SeedFile::VendorData,
                Format::ConfigDrive,
            ) => {
                let cause = "is in a config drive's format, which a NoCloud seed cannot hold";
                report.block_or_drop(subject, cause, "move the guest to `citype: nocloud` first");
            }
            (SeedFile::MetaData, _) if has_another_id() => {
                report.block_or_drop(
                    subject,
                    "has an instance-id other than the guest's",
                    "make them agree",
                );
            }
            _ if sources.options.secrets_dir.is_none() => {
                let cause =
                    "may hold secrets, so it is copied to a private file and not into the manifest";
                report.block_or_drop(subject, cause, "name a folder for it with --secrets-dir");
            }
            _ => {
                report.translated(
                    subject,
                    format!("cloud_init.{}, as a private file", file.field()),
                );
                self.payloads.insert(
                    file,
                    vec![Part::Private {
                        name: file.name(),
                        bytes,
                    }],
                );
            }
        }
    }

    fn generate_user_data(
        &mut self,
        keys: &Section,
        settings: &Settings,
        options: &Options,
        report: &mut ImportReport,
    ) {
        let generator = options.version.unwrap_or(Version::ANY).newest;
        let mut parts = vec![Part::Inline(generate::user_data(
            settings,
            generator,
            Reader::Guest,
        ))];
        match keys.get("cipassword").zip(settings.password.as_ref()) {
            Some((setting, _)) if settings.is_masked() => report.block_or_drop(
                setting,
                "`qm config` masks the password",
                "import the file /etc/pve/qemu-server/VMID.conf, or supply it with --seed-from",
            ),
            Some((setting, _)) if options.secrets_dir.is_none() => report.block_or_drop(
                setting,
                "a password goes to a private file, and never into the manifest",
                "name a folder for it with --secrets-dir",
            ),
            Some((setting, password)) => {
                report.translated(setting, "cloud_init.user_data, as a private file");
                parts.push(Part::Private {
                    name: "password",
                    bytes: generate::password_part(password).into(),
                });
            }
            None => {}
        }
        self.payloads.insert(SeedFile::UserData, parts);
        self.user.clone_from(&settings.user);
    }

    fn generate_network_config(
        &mut self,
        settings: &Settings,
        sources: &Sources<'_>,
        report: &mut ImportReport,
    ) {
        let node = sources.node_dns();
        let inherits = settings.nameserver.is_none() || settings.searchdomain.is_none();
        // Without an id, a blocker has asked for the file already.
        if node.is_none() && inherits && self.instance_id.is_some() {
            report.warn(
                Subject::new(if settings.nameserver.is_none() { "nameserver" } else { "searchdomain" }, None),
                "Proxmox takes this from the node, so network-config lacks it; that matters once the instance-id changes",
                "name the node's /etc/resolv.conf with --resolv-conf",
            );
        }
        let text = generate::network_config(settings, &node.unwrap_or_default(), Reader::Guest);
        self.payloads
            .insert(SeedFile::NetworkConfig, vec![Part::Inline(text)]);
    }
}
