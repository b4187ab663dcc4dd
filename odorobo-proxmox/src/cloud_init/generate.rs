//! User-data and network data in Proxmox's layout.
//!
//! For `Reader::Hash` every byte counts, since the instance-id is their SHA-1. Proxmox pastes values
//! in unescaped; for `Reader::Guest` they are quoted, and the password is left out.

use std::net::Ipv4Addr;

use odorobo_model::text::yaml_quote;

use super::settings::{Address, Dns, Format, Settings};
use super::version::Generator;

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Hash,
    Guest,
}

fn joined(lines: Vec<String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

pub fn user_data(settings: &Settings, generator: Generator, reader: Reader) -> String {
    let value = |text: &str| {
        if reader == Reader::Hash {
            text.to_owned()
        } else {
            yaml_quote(text.trim())
        }
    };
    let name = &settings.name;
    let (host, fqdn) = match (name.split_once('.'), &settings.searchdomain) {
        (Some((host, _)), _) => (host, Some(name.clone())),
        (None, Some(domain)) => (&**name, Some(format!("{name}.{domain}"))),
        (None, None) => (&**name, (generator > Generator::V7).then(|| name.clone())),
    };
    let is_root = settings.user.as_deref() == Some("root");

    let mut lines = vec![
        "#cloud-config".into(),
        format!("hostname: {}", value(host)),
        "manage_etc_hosts: true".into(),
    ];
    lines.extend(fqdn.map(|fqdn| format!("fqdn: {}", value(&fqdn))));
    lines.extend(
        settings
            .user
            .iter()
            .map(|user| format!("user: {}", value(user))),
    );
    lines.extend(is_root.then(|| "disable_root: False".into()));
    lines.extend(
        settings
            .password
            .iter()
            .filter(|_| reader == Reader::Hash)
            .map(|text| format!("password: {text}")),
    );
    if let Some(keys) = &settings.keys {
        let keys = keys
            .iter()
            .filter(|key| reader == Reader::Hash || !key.trim_start().starts_with('#'));
        let keys: Vec<_> = keys.map(|key| format!("  - {}", value(key))).collect();
        lines.extend(
            (reader == Reader::Hash || !keys.is_empty()).then(|| "ssh_authorized_keys:".into()),
        );
        lines.extend(keys);
    }
    lines.push("chpasswd:\n  expire: False".into());
    lines.extend((!is_root).then(|| "users:\n  - default".into()));
    let always = generator == Generator::V7 && reader == Reader::Hash;
    let upgrades = always || settings.upgrade.unwrap_or(generator != Generator::V8_0_2);
    lines.extend(upgrades.then(|| "package_upgrade: true".into()));
    joined(lines)
}

/// A part of its own, which cloud-init merges into the rest.
pub fn password_part(password: &str) -> String {
    format!("#cloud-config\npassword: {}\n", yaml_quote(password))
}

/// The network data that Proxmox hashes.
pub fn hashed_network(settings: &Settings, node: &Dns, generator: Generator) -> String {
    match settings.format {
        Format::ConfigDrive => interfaces_file(
            settings,
            node,
            settings.windows && generator >= Generator::V8_2_4,
        ),
        _ => network_config(settings, node, Reader::Hash),
    }
}

fn netmask(prefix: &str) -> String {
    let host_bits = 32_u32.saturating_sub(prefix.parse().unwrap_or(32));
    Ipv4Addr::from(u32::MAX.checked_shl(host_bits).unwrap_or(0)).to_string()
}

/// NoCloud's network-config, version 1.
pub fn network_config(settings: &Settings, node: &Dns, reader: Reader) -> String {
    let value = |text: &str| {
        if reader == Reader::Hash {
            format!("'{text}'")
        } else {
            yaml_quote(text)
        }
    };
    let subnet = |kind: &str| format!("      - type: {kind}");
    let field = |name: &str, text: &str| format!("        {name}: {}", value(text));
    let mut lines = vec!["version: 1\nconfig:".to_owned()];
    for interface in &settings.interfaces {
        lines.push(format!(
            "    - type: physical\n      name: eth{}",
            interface.index
        ));
        lines.extend(
            interface
                .mac
                .map(|mac| format!("      mac_address: {}", value(&mac.to_string()))),
        );
        lines.push("      subnets:".into());
        for (address, is_v6) in [(&interface.v4, false), (&interface.v6, true)] {
            match address {
                None => {}
                Some(Address::Dhcp) => lines.push(subnet(if is_v6 { "dhcp6" } else { "dhcp4" })),
                Some(Address::Auto) => lines.push(subnet("ipv6_slaac")),
                Some(Address::Manual) if reader == Reader::Guest => lines.push(subnet("manual")),
                Some(Address::Manual) => {
                    lines.extend([subnet("static6"), field("address", "manual")])
                }
                Some(Address::Static {
                    address,
                    prefix,
                    gateway,
                }) => {
                    if is_v6 {
                        lines.extend([
                            subnet("static6"),
                            field("address", &format!("{address}/{prefix}")),
                        ]);
                    } else {
                        lines.extend([
                            subnet("static"),
                            field("address", address),
                            field("netmask", &netmask(prefix)),
                        ]);
                    }
                    lines.extend(gateway.iter().map(|gateway| field("gateway", gateway)));
                }
            }
        }
    }
    let dns = settings.dns(node);
    lines.push("    - type: nameserver".into());
    for (name, items) in [("address", &dns.servers), ("search", &dns.domains)] {
        lines.extend((!items.is_empty()).then(|| format!("      {name}:")));
        lines.extend(items.iter().map(|item| format!("      - {}", value(item))));
    }
    joined(lines)
}

/// A config drive's network data, in the format of Debian's /etc/network/interfaces.
fn interfaces_file(settings: &Settings, node: &Dns, for_windows: bool) -> String {
    let dns = settings.dns(node);
    let field = |name: &str, text: &str| format!("        {name} {text}");
    let list =
        |name: &str, items: &[String]| (!items.is_empty()).then(|| field(name, &items.join(" ")));
    let mut lines = Vec::new();
    if !for_windows {
        lines.push("auto lo\niface lo inet loopback\n".into());
        lines.extend(
            list("dns_nameservers", &dns.servers)
                .into_iter()
                .chain(list("dns_search", &dns.domains)),
        );
    }
    for interface in &settings.interfaces {
        lines.push(format!("auto eth{}", interface.index));
        for (address, family) in [(&interface.v4, "inet"), (&interface.v6, "inet6")] {
            let method = |method: &str| format!("iface eth{} {family} {method}", interface.index);
            let (address, prefix, gateway) = match address {
                None => continue,
                Some(Address::Dhcp | Address::Auto) => {
                    lines.push(method(if matches!(address, Some(Address::Dhcp)) {
                        "dhcp"
                    } else {
                        "auto"
                    }));
                    continue;
                }
                Some(Address::Manual) => ("manual", "", &None),
                Some(Address::Static {
                    address,
                    prefix,
                    gateway,
                }) => (&**address, &**prefix, gateway),
            };
            let mask = if family == "inet" {
                netmask(prefix)
            } else {
                prefix.to_owned()
            };
            lines.extend([
                method("static"),
                field("address", address),
                field("netmask", &mask),
            ]);
            lines.extend(gateway.iter().map(|gateway| field("gateway", gateway)));
            lines.extend(list("dns-nameservers", &dns.servers).filter(|_| for_windows));
        }
    }
    joined(lines)
}

#[cfg(test)]
mod tests {
    use odorobo_model::yaml;
    use odorobo_model::yaml::{Dialect, Node};

    use super::*;
    use crate::config::Config;

    fn settings(text: &str) -> Settings {
        Settings::read(&Config::parse(text).main, 7).0
    }

    #[test]
    fn releases_differ_in_fqdn_and_upgrade() {
        for (config, generator, fqdn, upgrade) in [
            ("ciupgrade: 0", Generator::V7, false, true),
            ("", Generator::V8_0_2, true, false),
            ("ciupgrade: 1", Generator::V8_0_2, true, true),
            ("", Generator::V8_0_6, true, true),
            ("ciupgrade: 0", Generator::V8_2_4, true, false),
        ] {
            let text = user_data(&settings(config), generator, Reader::Hash);
            assert_eq!(
                (
                    text.contains("fqdn: VM7\n"),
                    text.contains("package_upgrade")
                ),
                (fqdn, upgrade),
                "{text}"
            );
        }
    }

    #[test]
    fn nics_are_ordered_as_text_and_need_an_ipconfig() {
        let nic = |index: u8| format!("net{index}: virtio=02:00:00:00:00:{index:02}\n");
        let config = [1, 2, 10].map(nic).concat()
            + "ipconfig2: ip=dhcp\nipconfig10: ip=10.0.0.2/0\nipconfig3: ip=dhcp";
        let text = network_config(&settings(&config), &Dns::default(), Reader::Hash);
        let names: Vec<_> = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("name: "))
            .collect();
        assert_eq!(names, ["eth10", "eth2"]);
        assert!(text.contains("netmask: '0.0.0.0'"), "{text}");
    }

    #[test]
    fn the_guest_reads_values_as_text() {
        let settings = settings(
            "name: 010\nciuser: a: [b\ncipassword: hunter2\nsshkeys: %23old%0Akey%20%23c%0D%0A",
        );
        let text = user_data(&settings, Generator::V8_2_4, Reader::Guest);
        let root = yaml::parse(&text, Dialect::Guest).unwrap().root;
        assert_eq!(
            ["hostname", "user"].map(|key| root.get(key).and_then(Node::text)),
            [Some("010"), Some("a: [b")]
        );
        let keys = root
            .get("ssh_authorized_keys")
            .and_then(Node::items)
            .unwrap();
        assert_eq!(
            keys.iter().map(Node::text).collect::<Vec<_>>(),
            [Some("key #c")]
        );
        assert!(!text.contains("hunter2"));
    }
}
