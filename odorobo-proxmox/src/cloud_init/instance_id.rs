//! Finds the instance-id that the guest last saw.
//!
//! The user may give it, or give the old seed that holds it. Otherwise it is computed as Proxmox
//! computes it: the SHA-1 of the user-data followed by the network data. The computation guesses at
//! no input, and asks for one only if the id depends on it.

use odorobo_model::manifest::SeedFile;
use odorobo_model::yaml::{self, Dialect};
use sha1::{Digest, Sha1};

use super::purpose::Purpose;
use super::settings::{Settings, snippet_option};
use super::sources::Sources;
use super::{network_data, user_data};
use crate::config::Config;
use crate::dns::Dns;
use crate::old_seed::{OldSeed, SeedFormat};
use crate::report::{ImportReport, Subject};
use crate::version::{Generator, Version};

/// The id that cloud-init uses for every OpenNebula seed.
const OPEN_NEBULA_ID: &str = "iid-dsopennebula";
/// The id that cloud-init uses for a NoCloud seed whose meta-data has none.
const DEFAULT_NO_CLOUD_ID: &str = "nocloud";

/// The end of the fix for each blocker that comes from computing the id.
const OR_GIVE_THE_ID: &str = "or give the id itself, with --instance-id or --seed-from";

/// The subject under which the report speaks of the instance-id.
pub fn subject() -> Subject {
    Subject::new("instance-id", None)
}

/// Finds the id and reports where it came from, or reports blockers and returns `None`.
///
/// `--drop` plays no part here. It changes what the guest gets next, and not what it had.
pub fn find(config: &Config, sources: &Sources<'_>, report: &mut ImportReport) -> Option<String> {
    let options = sources.options;
    if let Some(id) = &options.instance_id {
        report.translated(subject(), &format!("{id}, from --instance-id"));
        return Some(id.to_string());
    }

    let last_applied = config.last_applied();
    let (mut settings, invalid_settings) = Settings::read(&last_applied, options.vmid);
    sources.unmask_password(&mut settings);
    if let Some(old_seed) = &options.old_seed {
        return find_in_old_seed(old_seed, &settings, sources, report);
    }
    if let Some(invalid) = invalid_settings.first() {
        let key = &invalid.setting.key;
        report.block(
            subject(),
            &format!("cannot be computed, since `{key}` cannot be read"),
            &format!("correct it, {OR_GIVE_THE_ID}"),
        );
        return None;
    }
    find_by_computing(&settings, sources, report)
}

/// The id that cloud-init takes from this meta-data, or `None` if it cannot be read.
pub fn in_meta_data(format: SeedFormat, meta_data: &[u8]) -> Option<String> {
    match format {
        SeedFormat::OpenNebula => Some(OPEN_NEBULA_ID.into()),
        SeedFormat::ConfigDrive => {
            let json: serde_json::Value = serde_json::from_slice(meta_data).ok()?;
            json["uuid"].as_str().map(str::to_owned)
        }
        SeedFormat::NoCloud => {
            let text = str::from_utf8(meta_data).ok()?;
            let root = yaml::parse(text, Dialect::Guest).ok()?.root;
            let Some(id) = root.get("instance-id") else {
                return Some(DEFAULT_NO_CLOUD_ID.into());
            };
            if id.is_null() {
                return None;
            }
            id.text().map(str::to_owned)
        }
    }
}

fn find_in_old_seed(
    old_seed: &OldSeed,
    settings: &Settings,
    sources: &Sources<'_>,
    report: &mut ImportReport,
) -> Option<String> {
    let meta_data = old_seed.file(SeedFile::MetaData);
    let Some(id) = meta_data.and_then(|bytes| in_meta_data(old_seed.format(), bytes)) else {
        report.block(
            subject(),
            "the meta-data in --seed-from has no id that can be read",
            "use --instance-id",
        );
        return None;
    };
    report.translated(subject(), &format!("{id}, from --seed-from"));
    if !any_release_computes(&id, settings, sources) {
        report.warn(
            subject(),
            "this config does not give the seed in --seed-from: it was edited since, or the seed \
             is another guest's",
            "check the image; the id is the seed's, and the payloads follow the config",
        );
    }
    Some(id)
}

/// Whether some release of Proxmox would give a guest with these settings this id.
fn any_release_computes(id: &str, settings: &Settings, sources: &Sources<'_>) -> bool {
    for generator in Generator::ALL {
        if let Ok(computed) = compute(settings, sources, Version::only(generator))
            && computed == id
        {
            return true;
        }
    }
    false
}

fn find_by_computing(
    settings: &Settings,
    sources: &Sources<'_>,
    report: &mut ImportReport,
) -> Option<String> {
    let version = sources.options.version.unwrap_or(Version::UNKNOWN);
    match compute(settings, sources, version) {
        Ok(id) => {
            report.translated(subject(), &format!("{id}, as Proxmox gives it"));
            report.warn(
                subject(),
                "is right only if the config, its snippets and the node's DNS are as they were at \
                 the guest's last start",
                "compare it with /var/lib/cloud/data/instance-id in the guest, or use --seed-from",
            );
            Some(id)
        }
        Err(missing_inputs) => {
            for input in missing_inputs {
                report.block(
                    subject(),
                    &format!("depends on {}", input.description()),
                    &format!("{}, {OR_GIVE_THE_ID}", input.fix()),
                );
            }
            None
        }
    }
}

/// An input that the id depends on, and that is not at hand.
enum MissingInput {
    Snippet(SeedFile),
    IdInMetaSnippet,
    Password,
    MacAddress { nic_index: u32 },
    NodeDns,
    Version,
}

impl MissingInput {
    fn description(&self) -> String {
        match self {
            Self::Snippet(file) => {
                let name = snippet_option(*file);
                format!("the `{name}` snippet, which cannot be read")
            }
            Self::IdInMetaSnippet => "the `meta` snippet, in which no id can be read".into(),
            Self::Password => "the password, which `qm config` masks".into(),
            Self::MacAddress { nic_index } => format!("the MAC address of net{nic_index}"),
            Self::NodeDns => "the node's DNS settings".into(),
            Self::Version => "the version of Proxmox that last started the guest".into(),
        }
    }

    fn fix(&self) -> &'static str {
        match self {
            Self::Snippet(_) => "name its folder with --snippets-dir",
            Self::IdInMetaSnippet => "correct it",
            Self::Password => "import the file /etc/pve/qemu-server/VMID.conf",
            Self::MacAddress { .. } => "write it into the config",
            Self::NodeDns => "name the node's /etc/resolv.conf with --resolv-conf",
            Self::Version => {
                "give --pve-version what `dpkg-query -W qemu-server` shows on the node"
            }
        }
    }
}

/// Computes the id that Proxmox gives these settings. The error lists every missing input.
fn compute(
    settings: &Settings,
    sources: &Sources<'_>,
    version: Version,
) -> Result<String, Vec<MissingInput>> {
    if settings.format == SeedFormat::OpenNebula {
        return Ok(OPEN_NEBULA_ID.into());
    }
    if let Some(volume_id) = settings.snippets.get(&SeedFile::MetaData) {
        let Ok(meta_data) = sources.snippet(SeedFile::MetaData, volume_id) else {
            return Err(vec![MissingInput::Snippet(SeedFile::MetaData)]);
        };
        return in_meta_data(settings.format, &meta_data)
            .ok_or_else(|| vec![MissingInput::IdInMetaSnippet]);
    }

    let mut missing = Vec::new();
    let inputs = HashInputs {
        settings,
        user_snippet: read_snippet(SeedFile::UserData, settings, sources, &mut missing),
        network_snippet: read_snippet(SeedFile::NetworkConfig, settings, sources, &mut missing),
    };
    if inputs.user_snippet.is_none() && settings.is_password_masked() {
        missing.push(MissingInput::Password);
    }
    // Of the generated network data, only NoCloud's holds MAC addresses.
    if inputs.network_snippet.is_none()
        && settings.format == SeedFormat::NoCloud
        && let Some(nic) = settings.interfaces.iter().find(|nic| nic.mac.is_none())
    {
        let nic_index = nic.index;
        missing.push(MissingInput::MacAddress { nic_index });
    }
    let node_dns = sources.node_dns();
    if node_dns.is_none() && inputs.depends_on_node_dns(version) {
        missing.push(MissingInput::NodeDns);
    }

    let node_dns = node_dns.unwrap_or_default();
    let id = inputs.hash(version.newest_generator(), &node_dns);
    let releases_agree = version
        .generators()
        .all(|generator| inputs.hash(generator, &node_dns) == id);
    if !releases_agree {
        missing.push(MissingInput::Version);
    }
    if !missing.is_empty() {
        return Err(missing);
    }
    Ok(id)
}

/// Reads the snippet that replaces `file`, if there is one.
///
/// A snippet that cannot be read is added to `missing` and counts as empty, so that the search for
/// other missing inputs can go on.
fn read_snippet(
    file: SeedFile,
    settings: &Settings,
    sources: &Sources<'_>,
    missing: &mut Vec<MissingInput>,
) -> Option<Vec<u8>> {
    let volume_id = settings.snippets.get(&file)?;
    match sources.snippet(file, volume_id) {
        Ok(bytes) => Some(bytes),
        Err(_) => {
            missing.push(MissingInput::Snippet(file));
            Some(Vec::new())
        }
    }
}

/// The inputs of the hash that belong to the guest. The node adds its version and DNS settings.
struct HashInputs<'a> {
    settings: &'a Settings,
    user_snippet: Option<Vec<u8>>,
    network_snippet: Option<Vec<u8>>,
}

impl HashInputs<'_> {
    /// The id that the guest gets on a node with this generator and these DNS settings.
    fn hash(&self, generator: Generator, node_dns: &Dns) -> String {
        let mut hasher = Sha1::new();
        match &self.user_snippet {
            Some(snippet) => hasher.update(snippet),
            None => hasher.update(user_data::generate(self.settings, generator, Purpose::Hash)),
        }
        match &self.network_snippet {
            Some(snippet) => hasher.update(snippet),
            None => hasher.update(network_data::for_hash(self.settings, node_dns, generator)),
        }
        hex::encode(hasher.finalize())
    }

    /// Whether two nodes with different DNS settings would give the guest different ids.
    fn depends_on_node_dns(&self, version: Version) -> bool {
        let no_dns = Dns::default();
        let some_dns = Dns {
            servers: vec!["any".into()],
            domains: vec!["any".into()],
        };
        version
            .generators()
            .any(|generator| self.hash(generator, &no_dns) != self.hash(generator, &some_dns))
    }
}
