//! Reads the cloud-init keys of a section, as Proxmox's seed generator reads them.

use std::collections::BTreeMap;

use odorobo_model::manifest::SeedFile;
use odorobo_model::text::percent_decode;
use odorobo_model::values::Mac;

use super::ipconfig::IpConfig;
use crate::config::{Properties, Section, Setting, parse_boolean, unquote};
use crate::dns::Dns;
use crate::old_seed::SeedFormat;
use crate::{machine, nics};

/// What `qm config` prints in place of a password.
const MASKED_PASSWORD: &str = "**********";

/// All that a guest's config contributes to its seed.
pub struct Settings {
    /// The layout of the seed that Proxmox makes, from `citype`.
    pub format: SeedFormat,
    /// Whether the guest runs Windows.
    pub is_windows: bool,
    /// The guest's name, which may include a domain.
    pub name: String,
    /// The value of `ciuser`.
    pub user: Option<String>,
    /// The value of `cipassword`, which may be a hash, plain text, or the mask of `qm config`.
    pub password: Option<String>,
    /// The lines of `sshkeys`, decoded.
    pub ssh_keys: Option<Vec<String>>,
    /// The value of `ciupgrade`, whose default depends on the version of Proxmox.
    pub upgrade: Option<bool>,
    /// The value of `nameserver`, which may list several servers.
    pub nameserver: Option<String>,
    /// The value of `searchdomain`, which may list several domains.
    pub searchdomain: Option<String>,
    /// The NICs that have an `ipconfigN`, in the order of their keys: `net10` precedes `net2`.
    pub interfaces: Vec<Interface>,
    /// The volume of each snippet that `cicustom` names. A snippet replaces a whole file.
    pub snippets: BTreeMap<SeedFile, String>,
}

/// A NIC that cloud-init configures.
pub struct Interface {
    /// The number in its keys `netN` and `ipconfigN`.
    pub index: u32,
    /// Its MAC address, if the config has a valid one.
    pub mac: Option<Mac>,
    /// Its addresses.
    pub ipconfig: IpConfig,
}

/// A setting whose value cannot be read.
pub struct InvalidSetting<'a> {
    /// The setting.
    pub setting: &'a Setting,
    /// What is wrong with its value.
    pub cause: String,
}

impl Settings {
    /// Reads the settings, and lists the keys that are not valid. Those count as absent.
    pub fn read(keys: &Section, vmid: u32) -> (Self, Vec<InvalidSetting<'_>>) {
        let mut reader = KeyReader {
            keys,
            invalid: Vec::new(),
        };
        let is_windows = machine::is_windows(keys);
        let default_format = if is_windows {
            SeedFormat::ConfigDrive
        } else {
            SeedFormat::NoCloud
        };
        let format = reader.parse("citype", parse_format);
        let mut settings = Self {
            format: format.unwrap_or(default_format),
            is_windows,
            name: machine::guest_name(keys, vmid),
            interfaces: reader.interfaces(),
            user: reader.free_text("ciuser"),
            password: reader.free_text("cipassword"),
            ssh_keys: reader.parse("sshkeys", parse_ssh_keys),
            nameserver: keys.get("nameserver").map(|setting| setting.value.clone()),
            searchdomain: reader.free_text("searchdomain"),
            upgrade: None,
            snippets: BTreeMap::new(),
        };
        if settings.format == SeedFormat::OpenNebula {
            // For this format Proxmox ignores `ciupgrade` and `cicustom`, and has a default user.
            settings.upgrade = Some(false);
            if settings.user.is_none() {
                settings.user = Some("root".into());
            }
        } else {
            settings.upgrade = reader.parse("ciupgrade", parse_boolean);
            settings.snippets = reader.parse("cicustom", parse_snippets).unwrap_or_default();
        }
        (settings, reader.invalid)
    }

    /// Treats a blank user or password as absent. Proxmox hashes such values, but they mean nothing
    /// to a guest.
    pub fn forget_blank_values(&mut self) {
        for value in [&mut self.user, &mut self.password] {
            value.take_if(|text| text.trim().is_empty());
        }
    }

    /// Whether the config came from `qm config`, which has hidden the password.
    pub fn is_password_masked(&self) -> bool {
        self.password.as_deref() == Some(MASKED_PASSWORD)
    }

    /// Whether `cicustom` replaces this file with a snippet.
    pub fn has_snippet(&self, file: SeedFile) -> bool {
        self.snippets.contains_key(&file)
    }

    /// The guest's DNS settings. It inherits the node's servers or domains where it has none.
    pub fn dns(&self, node_dns: &Dns) -> Dns {
        let mut dns = node_dns.clone();
        if let Some(servers) = &self.nameserver {
            dns.servers = split_words(servers);
        }
        if let Some(domains) = &self.searchdomain {
            dns.domains = split_words(domains);
        }
        dns
    }
}

/// The option of `cicustom` that names the snippet for this file.
pub fn snippet_option(file: SeedFile) -> &'static str {
    match file {
        SeedFile::UserData => "user",
        SeedFile::MetaData => "meta",
        SeedFile::VendorData => "vendor",
        SeedFile::NetworkConfig => "network",
    }
}

/// Reads the keys of a section, and collects those whose values are not valid.
struct KeyReader<'a> {
    keys: &'a Section,
    invalid: Vec<InvalidSetting<'a>>,
}

impl KeyReader<'_> {
    /// Returns `None` if the key is absent, or its value is not valid.
    fn parse<T>(&mut self, key: &str, parse: fn(&str) -> Result<T, String>) -> Option<T> {
        let setting = self.keys.get(key)?;
        match parse(&setting.value) {
            Ok(value) => Some(value),
            Err(cause) => {
                self.invalid.push(InvalidSetting { setting, cause });
                None
            }
        }
    }

    fn free_text(&self, key: &str) -> Option<String> {
        let setting = self.keys.get(key)?;
        Some(unquote(&setting.value).to_owned())
    }

    fn interfaces(&mut self) -> Vec<Interface> {
        let mut interfaces = Vec::new();
        for (index, nic) in nics::numbered_settings(self.keys) {
            if let Some(ipconfig) = self.parse(&format!("ipconfig{index}"), IpConfig::parse) {
                interfaces.push(Interface {
                    index,
                    mac: nics::mac_address(nic),
                    ipconfig,
                });
            }
        }
        interfaces
    }
}

fn parse_format(text: &str) -> Result<SeedFormat, String> {
    match text {
        "nocloud" => Ok(SeedFormat::NoCloud),
        "configdrive2" => Ok(SeedFormat::ConfigDrive),
        "opennebula" => Ok(SeedFormat::OpenNebula),
        _ => Err("is none of nocloud, configdrive2 and opennebula".into()),
    }
}

/// Decodes `sshkeys` into its lines. They are not trimmed, because Proxmox hashes them as they are.
fn parse_ssh_keys(encoded: &str) -> Result<Vec<String>, String> {
    let Ok(text) = String::from_utf8(percent_decode(encoded)) else {
        return Err("is not UTF-8 once it is decoded".into());
    };
    if text.contains("PRIVATE KEY") {
        return Err("holds a private key".into());
    }
    Ok(text
        .split('\n')
        .filter(|line| !line.trim_ascii().is_empty())
        .map(str::to_owned)
        .collect())
}

fn parse_snippets(text: &str) -> Result<BTreeMap<SeedFile, String>, String> {
    let mut options = Properties::parse(text, None)?;
    let mut volumes = BTreeMap::new();
    for file in SeedFile::ALL {
        if let Some(volume_id) = options.take(snippet_option(file)) {
            volumes.insert(file, volume_id.to_owned());
        }
    }
    options.finish()?;
    Ok(volumes)
}

fn split_words(text: &str) -> Vec<String> {
    text.split_ascii_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
impl Settings {
    /// The settings of VM 7 with this config, all of whose keys must be valid.
    pub fn for_test(config: &str) -> Self {
        let config = crate::config::Config::parse(config);
        let (settings, invalid) = Self::read(&config.main, 7);
        assert!(config.bad_lines.is_empty() && invalid.is_empty());
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssh_keys_keep_plus_signs_and_carriage_returns() {
        let keys = parse_ssh_keys("a%20b+c%0D%0A%20%0Ad").unwrap();
        assert_eq!(keys, ["a b+c\r", "d"]);
    }
}
