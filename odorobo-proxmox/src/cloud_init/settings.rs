//! The cloud-init keys of one section, read as Proxmox's generator reads them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use odorobo_model::manifest::SeedFile;
use odorobo_model::text::percent_decode;
use odorobo_model::values::Mac;

use crate::config::{Properties, Section, Setting, boolean, integer, unquoted};
use crate::{machine, nics};

/// What `qm config` prints in place of a password.
const MASK: &str = "**********";

pub const SNIPPETS: [(&str, SeedFile); 4] = [
    ("user", SeedFile::UserData),
    ("meta", SeedFile::MetaData),
    ("vendor", SeedFile::VendorData),
    ("network", SeedFile::NetworkConfig),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    NoCloud,
    ConfigDrive,
    OpenNebula,
}

/// Addresses stay as they were typed, because the instance-id depends on their spelling.
#[derive(Clone)]
pub enum Address {
    Dhcp,
    /// IPv6 alone, like `Manual`.
    Auto,
    Manual,
    Static {
        address: String,
        prefix: String,
        gateway: Option<String>,
    },
}

#[derive(Clone)]
pub struct Interface {
    pub index: u32,
    pub mac: Option<Mac>,
    pub v4: Option<Address>,
    pub v6: Option<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dns {
    pub servers: Vec<String>,
    pub domains: Vec<String>,
}

impl Dns {
    /// What Proxmox takes from a node: three servers, and the first domain of the last line that has any.
    pub fn from_resolv_conf(text: &str) -> Self {
        let mut dns = Self::default();
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            match (words.next(), words.next()) {
                (Some("nameserver"), Some(server))
                    if server.parse::<IpAddr>().is_ok() && dns.servers.len() < 3 =>
                {
                    dns.servers.push(server.into());
                }
                (Some(word @ ("search" | "domain")), Some(domain)) if line.starts_with(word) => {
                    dns.domains = vec![domain.into()];
                }
                _ => {}
            }
        }
        dns
    }
}

#[derive(Clone)]
pub struct Settings {
    pub format: Format,
    pub windows: bool,
    pub name: String,
    pub user: Option<String>,
    pub password: Option<String>,
    pub keys: Option<Vec<String>>,
    pub upgrade: Option<bool>,
    pub nameserver: Option<String>,
    pub searchdomain: Option<String>,
    pub interfaces: Vec<Interface>,
    /// The volumes that `cicustom` names.
    pub snippets: BTreeMap<SeedFile, String>,
}

/// Settings that cannot be read, each with the cause.
pub type Faults<'a> = Vec<(&'a Setting, String)>;

fn read<'a, T>(
    setting: Option<&'a Setting>,
    faults: &mut Faults<'a>,
    read: impl Fn(&str) -> Result<T, String>,
) -> Option<T> {
    let setting = setting?;
    read(&setting.value)
        .map_err(|cause| faults.push((setting, cause)))
        .ok()
}

impl Settings {
    /// A key with a fault counts as absent.
    pub fn read(keys: &Section, vmid: u32) -> (Self, Faults<'_>) {
        let mut faults = Vec::new();
        let text = |key: &str| {
            keys.get(key)
                .map(|setting| unquoted(&setting.value).to_owned())
        };
        let windows = machine::is_windows(keys);
        let usual = if windows {
            Format::ConfigDrive
        } else {
            Format::NoCloud
        };
        let format = read(keys.get("citype"), &mut faults, format).unwrap_or(usual);
        // Proxmox's OpenNebula generator looks at neither `cicustom` nor `ciupgrade`, and has its own default user.
        let nebula = format == Format::OpenNebula;
        let mut interfaces = Vec::new();
        for (index, nic) in nics::settings(keys) {
            let Some((v4, v6)) = read(keys.get(&format!("ipconfig{index}")), &mut faults, ipconfig)
            else {
                continue;
            };
            interfaces.push(Interface {
                index,
                mac: nics::mac_of(nic).ok().flatten(),
                v4,
                v6,
            });
        }
        let settings = Self {
            format,
            windows,
            name: machine::name(keys, vmid),
            user: text("ciuser").or(nebula.then(|| "root".into())),
            password: text("cipassword"),
            keys: read(keys.get("sshkeys"), &mut faults, ssh_keys),
            upgrade: if nebula {
                Some(false)
            } else {
                read(keys.get("ciupgrade"), &mut faults, boolean)
            },
            nameserver: keys.get("nameserver").map(|setting| setting.value.clone()),
            searchdomain: text("searchdomain"),
            interfaces,
            snippets: read(
                keys.get("cicustom").filter(|_| !nebula),
                &mut faults,
                snippets,
            )
            .unwrap_or_default(),
        };
        (settings, faults)
    }

    pub fn is_masked(&self) -> bool {
        self.password.as_deref() == Some(MASK)
    }

    /// Each of the two that the config lacks is the node's.
    pub fn dns(&self, node: &Dns) -> Dns {
        let or_node = |own: &Option<String>, node: &[String]| match own {
            Some(own) => own.split_ascii_whitespace().map(str::to_owned).collect(),
            None => node.to_vec(),
        };
        Dns {
            servers: or_node(&self.nameserver, &node.servers),
            domains: or_node(&self.searchdomain, &node.domains),
        }
    }
}

fn format(text: &str) -> Result<Format, String> {
    match text {
        "nocloud" => Ok(Format::NoCloud),
        "configdrive2" => Ok(Format::ConfigDrive),
        "opennebula" => Ok(Format::OpenNebula),
        _ => Err("is none of nocloud, configdrive2 and opennebula".into()),
    }
}

/// Nothing is trimmed, because Proxmox trims nothing.
fn ssh_keys(text: &str) -> Result<Vec<String>, String> {
    let text =
        String::from_utf8(percent_decode(text)).map_err(|_| "is not UTF-8 once it is decoded")?;
    if text.contains("PRIVATE KEY") {
        return Err("holds a private key".into());
    }
    Ok(text
        .split('\n')
        .filter(|line| !line.trim_ascii().is_empty())
        .map(str::to_owned)
        .collect())
}

fn snippets(text: &str) -> Result<BTreeMap<SeedFile, String>, String> {
    let mut options = Properties::parse(text, None)?;
    let volumes = SNIPPETS
        .iter()
        .filter_map(|(name, file)| Some((*file, options.take(name)?.to_owned())))
        .collect();
    options.finish().map(|()| volumes)
}

fn ipconfig(text: &str) -> Result<(Option<Address>, Option<Address>), String> {
    let mut options = Properties::parse(text, None)?;
    let v4 = address::<Ipv4Addr>(&mut options, ["ip", "gw"], 32)?;
    let v6 = address::<Ipv6Addr>(&mut options, ["ip6", "gw6"], 128)?;
    options.finish()?;
    match (v4, v6) {
        (Some(Address::Auto | Address::Manual), _) => {
            Err("`ip` is neither dhcp nor ADDRESS/LENGTH".into())
        }
        (None, None) => Ok((Some(Address::Dhcp), Some(Address::Dhcp))),
        both => Ok(both),
    }
}

fn address<T: std::str::FromStr>(
    options: &mut Properties<'_>,
    [ip, gw]: [&str; 2],
    bits: u32,
) -> Result<Option<Address>, String> {
    let is_address = |text: &str| text.parse::<T>().is_ok();
    let gateway = options.read(gw, |text| {
        is_address(text)
            .then(|| text.into())
            .ok_or("is not an address".into())
    })?;
    let address = options.read(ip, |text| match (text, text.split_once('/')) {
        ("dhcp", _) => Ok(Address::Dhcp),
        ("auto", _) => Ok(Address::Auto),
        ("manual", _) => Ok(Address::Manual),
        (_, Some((address, prefix)))
            if is_address(address) && integer(prefix, 0..=bits).is_ok() =>
        {
            Ok(Address::Static {
                address: address.into(),
                prefix: prefix.into(),
                gateway: gateway.clone(),
            })
        }
        _ => Err("is neither dhcp nor ADDRESS/LENGTH".into()),
    })?;
    if gateway.is_some() && !matches!(address, Some(Address::Static { .. })) {
        return Err(format!("has `{gw}` without a static `{ip}`"));
    }
    Ok(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_gives_three_servers_and_one_domain() {
        let dns = Dns::from_resolv_conf(
            "search a.example\r\ndomain b.example c.example\n search d.example\n#nameserver 192.0.2.9\n\
             nameserver dns.example\nnameserver 192.0.2.1\nnameserver\t::1\nnameserver 192.0.2.3\nnameserver 192.0.2.4",
        );
        assert_eq!(dns.servers, ["192.0.2.1", "::1", "192.0.2.3"]);
        assert_eq!(dns.domains, ["b.example"]);
    }

    #[test]
    fn addresses_that_proxmox_cannot_use_are_refused() {
        for text in [
            "ip=manual",
            "ip=192.0.2.1",
            "ip=192.0.2.1/33",
            "ip=dhcp,gw=192.0.2.1",
            "ip6=192.0.2.1/8",
            "dhcp",
        ] {
            assert!(ipconfig(text).is_err(), "{text}");
        }
        assert!(matches!(
            ipconfig(","),
            Ok((Some(Address::Dhcp), Some(Address::Dhcp)))
        ));
    }

    #[test]
    fn keys_keep_plus_signs_and_carriage_returns() {
        assert_eq!(ssh_keys("a%20b+c%0D%0A%20%0Ad").unwrap(), ["a b+c\r", "d"]);
    }
}
