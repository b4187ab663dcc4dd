//! Makes the files of the new seed. Each is a copy of a snippet, or is generated from the config.

use odorobo_model::manifest::SeedFile;
use odorobo_model::text::yaml_quote;
use odorobo_model::values::InstanceId;

use super::purpose::Purpose;
use super::seed::{Part, Seed};
use super::settings::{Settings, snippet_option};
use super::sources::Sources;
use super::{instance_id, network_data, user_data};
use crate::config::{Section, Setting};
use crate::old_seed::SeedFormat;
use crate::report::{ImportReport, Subject};
use crate::version::Version;

const NAME_A_SECRETS_DIR: &str = "name a folder for it with --secrets-dir";

/// Makes the seed for `settings`, which were read from `keys`.
///
/// This reports on `cipassword` and on each snippet, since those become private files.
pub fn make_seed(
    instance_id: Option<String>,
    keys: &Section,
    settings: &Settings,
    sources: &Sources<'_>,
    report: &mut ImportReport,
) -> Seed {
    let mut builder = SeedBuilder {
        seed: Seed {
            instance_id,
            ..Seed::default()
        },
        settings,
        sources,
        report,
    };
    if let Some(cicustom) = keys.get("cicustom") {
        for (file, volume_id) in &settings.snippets {
            builder.copy_snippet(cicustom, *file, volume_id);
        }
    }
    if !settings.has_snippet(SeedFile::UserData) {
        builder.generate_user_data(keys);
    }
    if !settings.has_snippet(SeedFile::NetworkConfig) {
        builder.generate_network_config(keys);
    }
    if !builder.seed.payloads.contains_key(&SeedFile::MetaData) {
        builder.generate_meta_data_if_needed();
    }
    builder.seed
}

struct SeedBuilder<'a> {
    seed: Seed,
    settings: &'a Settings,
    sources: &'a Sources<'a>,
    report: &'a mut ImportReport,
}

impl SeedBuilder<'_> {
    fn copy_snippet(&mut self, cicustom: &Setting, file: SeedFile, volume_id: &str) {
        let subject = Subject::option(cicustom, snippet_option(file));
        let bytes = match self.sources.snippet(file, volume_id) {
            Ok(bytes) => bytes,
            Err(cause) => {
                let fix = "supply it with --snippets-dir or --seed-from";
                self.report.block_droppable(subject, &cause, fix);
                return;
            }
        };

        if bytes.trim_ascii().is_empty() {
            self.report.dropped(subject, "the snippet is empty");
        } else if self.settings.format == SeedFormat::ConfigDrive && file != SeedFile::UserData {
            self.report.block_droppable(
                subject,
                "is in a config drive's format, which a NoCloud seed cannot hold",
                "move the guest to `citype: nocloud` first",
            );
        } else if file == SeedFile::MetaData && self.contradicts_instance_id(&bytes) {
            self.report.block_droppable(
                subject,
                "has an instance-id other than the guest's",
                "make them agree",
            );
        } else if self.sources.options.secrets_dir.is_none() {
            self.report.block_droppable(
                subject,
                "may hold secrets, so it is copied to a private file and not into the manifest",
                NAME_A_SECRETS_DIR,
            );
        } else {
            let target = format!("cloud_init.{}, as a private file", file.field());
            self.report.translated(subject, &target);
            let name = file.name();
            let copy = Part::PrivateFile { name, bytes };
            self.seed.payloads.insert(file, vec![copy]);
        }
    }

    /// Whether the guest's id is known, and this meta-data would not give it that id.
    fn contradicts_instance_id(&self, meta_data: &[u8]) -> bool {
        self.seed.instance_id.is_some()
            && instance_id::in_meta_data(self.settings.format, meta_data) != self.seed.instance_id
    }

    fn generate_user_data(&mut self, keys: &Section) {
        let version = self.sources.options.version.unwrap_or(Version::UNKNOWN);
        let generator = version.newest_generator();
        let text = user_data::generate(self.settings, generator, Purpose::Manifest);
        let mut parts = vec![Part::Inline(text)];
        if let Some(password_part) = self.translate_password(keys) {
            parts.push(password_part);
        }
        self.seed.payloads.insert(SeedFile::UserData, parts);
        self.seed.user = self.settings.user.clone();
    }

    /// Reports on `cipassword`, and returns the part of user-data that holds it.
    fn translate_password(&mut self, keys: &Section) -> Option<Part> {
        let setting = keys.get("cipassword")?;
        let password = self.settings.password.as_ref()?;
        if self.settings.is_password_masked() {
            self.report.block_droppable(
                setting,
                "`qm config` masks the password",
                "import the file /etc/pve/qemu-server/VMID.conf, or supply it with --seed-from",
            );
            return None;
        }
        if self.sources.options.secrets_dir.is_none() {
            self.report.block_droppable(
                setting,
                "a password goes to a private file, and never into the manifest",
                NAME_A_SECRETS_DIR,
            );
            return None;
        }
        self.report
            .translated(setting, "cloud_init.user_data, as a private file");
        Some(Part::PrivateFile {
            name: "password",
            bytes: user_data::password_part(password).into_bytes(),
        })
    }

    fn generate_network_config(&mut self, keys: &Section) {
        let node_dns = self.sources.node_dns();
        // If there is no id, a blocker has already asked for the node's settings.
        if node_dns.is_none()
            && self.seed.instance_id.is_some()
            && let Some(key) = first_inherited_dns_key(self.settings)
        {
            self.report.warn(
                Subject::new(key, None),
                "Proxmox takes this from the node, so network-config lacks it; that matters once \
                 the instance-id changes",
                "name the node's /etc/resolv.conf with --resolv-conf",
            );
        }
        let (dns, lost_a_server) = self.settings.dns(&node_dns.unwrap_or_default()).usable();
        if lost_a_server {
            let line = keys.get("nameserver").map(|setting| setting.line);
            self.report.warn(
                Subject::new("nameserver", line),
                "a name server that is not an IP address is left out of network-config",
                "write its address",
            );
        }
        let text = network_data::for_manifest(self.settings, &dns);
        self.seed
            .payloads
            .insert(SeedFile::NetworkConfig, vec![Part::Inline(text)]);
    }

    /// Adds meta-data that holds only the id, where the manifest's `instance_id` would not do.
    ///
    /// That field does not accept every id. It also leads to meta-data that names the host, which
    /// would rename a guest whose own user-data snippet sets no host name.
    fn generate_meta_data_if_needed(&mut self) {
        let Some(id) = &self.seed.instance_id else {
            return;
        };
        let fits_manifest_field = id.parse::<InstanceId>().is_ok();
        if !fits_manifest_field || self.settings.has_snippet(SeedFile::UserData) {
            let text = format!("instance-id: {}\n", yaml_quote(id));
            self.seed
                .payloads
                .insert(SeedFile::MetaData, vec![Part::Inline(text)]);
        }
    }
}

/// The first DNS key that the config lacks, so that Proxmox takes its value from the node.
fn first_inherited_dns_key(settings: &Settings) -> Option<&'static str> {
    if settings.nameserver.is_none() {
        Some("nameserver")
    } else if settings.searchdomain.is_none() {
        Some("searchdomain")
    } else {
        None
    }
}
