//! Generates network data in Proxmox's two layouts. Any change to its bytes changes instance-ids.

use std::net::Ipv4Addr;

use odorobo_model::text::yaml_quote;

use super::ipconfig::{Addressing, Family, StaticAddress};
use super::purpose::Purpose;
use super::settings::{Interface, Settings};
use crate::dns::Dns;
use crate::old_seed::SeedFormat;
use crate::version::Generator;

/// The network data that Proxmox hashes, in the layout of the guest's old seed.
pub fn for_hash(settings: &Settings, node_dns: &Dns, generator: Generator) -> String {
    let dns = settings.dns(node_dns);
    if settings.format == SeedFormat::ConfigDrive {
        let for_windows = settings.is_windows && generator >= Generator::V8_2_4;
        InterfacesFile::generate(&settings.interfaces, &dns, for_windows)
    } else {
        NetworkConfig::generate(&settings.interfaces, &dns, Purpose::Hash)
    }
}

/// The network-config of the new seed, which is a NoCloud one whatever the old seed was.
pub fn for_manifest(settings: &Settings, dns: &Dns) -> String {
    if settings.interfaces.is_empty() && dns.servers.is_empty() {
        return "version: 1\nconfig: []\n".into();
    }
    NetworkConfig::generate(&settings.interfaces, dns, Purpose::Manifest)
}

/// Writes NoCloud's network-config, version 1.
struct NetworkConfig<'a> {
    lines: Vec<String>,
    purpose: Purpose,
    /// The search domains, if each subnet has to carry them.
    subnet_domains: &'a [String],
}

impl<'a> NetworkConfig<'a> {
    fn generate(interfaces: &[Interface], dns: &'a Dns, purpose: Purpose) -> String {
        // Proxmox writes a `nameserver` entry even without a server. cloud-init regards that as an
        // error, so the manifest leaves it out.
        let has_dns_entry = purpose == Purpose::Hash || !dns.servers.is_empty();
        let mut config = Self {
            lines: vec!["version: 1".into(), "config:".into()],
            purpose,
            subnet_domains: if has_dns_entry { &[] } else { &dns.domains },
        };
        for interface in interfaces {
            config.add_interface(interface);
        }
        if has_dns_entry {
            config.lines.push("    - type: nameserver".into());
            config.add_list("      ", "address", &dns.servers);
            config.add_list("      ", "search", &dns.domains);
        }
        config.lines.join("\n") + "\n"
    }

    fn add_interface(&mut self, interface: &Interface) {
        let index = interface.index;
        self.lines.push("    - type: physical".into());
        self.lines.push(format!("      name: eth{index}"));
        if let Some(mac) = interface.mac {
            let mac = self.quote(&mac.to_string());
            self.lines.push(format!("      mac_address: {mac}"));
        }
        self.lines.push("      subnets:".into());
        if let Some(addressing) = &interface.ipconfig.v4 {
            self.add_subnet(addressing, Family::V4);
        }
        if let Some(addressing) = &interface.ipconfig.v6 {
            self.add_subnet(addressing, Family::V6);
        }
    }

    fn add_subnet(&mut self, addressing: &Addressing, family: Family) {
        match addressing {
            Addressing::Dhcp => match family {
                Family::V4 => self.start_subnet("dhcp4"),
                Family::V6 => self.start_subnet("dhcp6"),
            },
            Addressing::Auto => self.start_subnet("ipv6_slaac"),
            Addressing::Manual => match self.purpose {
                // Proxmox mistakes the word for an address.
                Purpose::Hash => {
                    self.start_subnet("static6");
                    self.add_subnet_field("address", "manual");
                }
                Purpose::Manifest => self.start_subnet("manual"),
            },
            Addressing::Static(fixed) => self.add_static_subnet(fixed, family),
        }
        self.add_list("        ", "dns_search", self.subnet_domains);
    }

    fn add_static_subnet(&mut self, fixed: &StaticAddress, family: Family) {
        match family {
            Family::V4 => {
                self.start_subnet("static");
                self.add_subnet_field("address", &fixed.address);
                self.add_subnet_field("netmask", &ipv4_netmask(&fixed.prefix));
            }
            Family::V6 => {
                self.start_subnet("static6");
                self.add_subnet_field("address", &format!("{}/{}", fixed.address, fixed.prefix));
            }
        }
        if let Some(gateway) = &fixed.gateway {
            self.add_subnet_field("gateway", gateway);
        }
    }

    fn start_subnet(&mut self, kind: &str) {
        self.lines.push(format!("      - type: {kind}"));
    }

    fn add_subnet_field(&mut self, name: &str, value: &str) {
        let value = self.quote(value);
        self.lines.push(format!("        {name}: {value}"));
    }

    fn add_list(&mut self, indent: &str, name: &str, items: &[String]) {
        if !items.is_empty() {
            self.lines.push(format!("{indent}{name}:"));
        }
        for item in items {
            let item = self.quote(item);
            self.lines.push(format!("{indent}- {item}"));
        }
    }

    fn quote(&self, text: &str) -> String {
        match self.purpose {
            Purpose::Hash => format!("'{text}'"),
            Purpose::Manifest => yaml_quote(text),
        }
    }
}

/// Writes a config drive's network data, in the format of Debian's `/etc/network/interfaces`.
struct InterfacesFile<'a> {
    lines: Vec<String>,
    dns: &'a Dns,
    /// The layout for Windows has no loopback interface and no search domains, and it repeats the
    /// name servers under each static address.
    for_windows: bool,
}

impl<'a> InterfacesFile<'a> {
    fn generate(interfaces: &[Interface], dns: &'a Dns, for_windows: bool) -> String {
        let mut file = Self {
            lines: Vec::new(),
            dns,
            for_windows,
        };
        if !for_windows {
            file.lines.push("auto lo".into());
            file.lines.push("iface lo inet loopback".into());
            file.lines.push(String::new());
            file.add_list("dns_nameservers", &dns.servers);
            file.add_list("dns_search", &dns.domains);
        }
        for interface in interfaces {
            file.lines.push(format!("auto eth{}", interface.index));
            if let Some(addressing) = &interface.ipconfig.v4 {
                file.add_stanza(interface.index, addressing, Family::V4);
            }
            if let Some(addressing) = &interface.ipconfig.v6 {
                file.add_stanza(interface.index, addressing, Family::V6);
            }
        }
        // A Windows guest without interfaces gets an empty file, with no line end.
        file.lines.into_iter().map(|line| line + "\n").collect()
    }

    fn add_stanza(&mut self, index: u32, addressing: &Addressing, family: Family) {
        let family_name = match family {
            Family::V4 => "inet",
            Family::V6 => "inet6",
        };
        let method = match addressing {
            Addressing::Dhcp => "dhcp",
            Addressing::Auto => "auto",
            Addressing::Manual | Addressing::Static(_) => "static",
        };
        self.lines
            .push(format!("iface eth{index} {family_name} {method}"));

        match addressing {
            Addressing::Dhcp | Addressing::Auto => {}
            // Proxmox mistakes the word for an address, which has no prefix length.
            Addressing::Manual => self.add_address("manual", "", None),
            Addressing::Static(fixed) => {
                let netmask = match family {
                    Family::V4 => ipv4_netmask(&fixed.prefix),
                    Family::V6 => fixed.prefix.clone(),
                };
                self.add_address(&fixed.address, &netmask, fixed.gateway.as_deref());
            }
        }
    }

    fn add_address(&mut self, address: &str, netmask: &str, gateway: Option<&str>) {
        self.add_field("address", address);
        self.add_field("netmask", netmask);
        if let Some(gateway) = gateway {
            self.add_field("gateway", gateway);
        }
        if self.for_windows {
            self.add_list("dns-nameservers", &self.dns.servers);
        }
    }

    fn add_list(&mut self, name: &str, items: &[String]) {
        if !items.is_empty() {
            self.add_field(name, &items.join(" "));
        }
    }

    fn add_field(&mut self, name: &str, value: &str) {
        self.lines.push(format!("        {name} {value}"));
    }
}

/// Turns a prefix length such as `24` into a mask such as `255.255.255.0`.
fn ipv4_netmask(prefix: &str) -> String {
    let network_bits = prefix.parse().unwrap_or(Ipv4Addr::BITS);
    let host_bits = Ipv4Addr::BITS.saturating_sub(network_bits);
    Ipv4Addr::from(u32::MAX.unbounded_shl(host_bits)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nics_are_ordered_as_text_and_need_an_ipconfig() {
        let settings = Settings::for_test(
            "net1: virtio=02:00:00:00:00:01\n\
             net2: virtio=02:00:00:00:00:02\n\
             net10: virtio=02:00:00:00:00:10\n\
             ipconfig2: ip=dhcp\n\
             ipconfig3: ip=dhcp\n\
             ipconfig10: ip=dhcp",
        );
        let text = for_hash(&settings, &Dns::default(), Generator::V8_2_4);
        let names: Vec<&str> = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("name: "))
            .collect();
        assert_eq!(names, ["eth10", "eth2"]);
    }

    #[test]
    fn every_prefix_length_has_a_netmask() {
        assert_eq!(ipv4_netmask("0"), "0.0.0.0");
        assert_eq!(ipv4_netmask("23"), "255.255.254.0");
        assert_eq!(ipv4_netmask("32"), "255.255.255.255");
    }
}
