//! Generates network-config from the NICs' `ip`. Its bytes feed stored digests, so they must not
//! change.

use std::net::IpAddr;

use crate::manifest::{Ip, Network};
use crate::text::yaml_quote;

/// Network-config of version 2, or `None` if no NIC has `ip`. Each NIC must have its MAC address.
pub fn generate(networks: &[Network]) -> Option<String> {
    if networks.iter().all(|nic| nic.ip.is_none()) {
        return None;
    }
    let by_dhcp = Ip {
        dhcp4: true,
        ..Ip::default()
    };
    let mut writer = Writer {
        lines: vec!["version: 2".to_owned(), "ethernets:".to_owned()],
        earlier_gateways: Vec::new(),
    };
    for nic in networks {
        let mac = nic.mac_address?.to_string();
        writer.add_nic(&mac, nic.ip.as_ref().unwrap_or(&by_dhcp));
    }
    Some(writer.lines.join("\n") + "\n")
}

struct Writer {
    lines: Vec<String>,
    earlier_gateways: Vec<IpAddr>,
}

impl Writer {
    fn add_nic(&mut self, mac: &str, ip: &Ip) {
        // Some images take this key for an interface's name, so it has no more than 15 characters.
        self.lines.push(format!("  nic{}:", mac.replace(':', "")));
        self.lines
            .push(format!("    match: {{macaddress: {}}}", yaml_quote(mac)));
        self.lines.push(format!("    dhcp4: {}", ip.dhcp4));
        self.lines.push(format!("    dhcp6: {}", ip.dhcp6));
        self.add_list("    addresses", &ip.addresses);
        if !ip.gateways.is_empty() {
            self.lines.push("    routes:".to_owned());
        }
        for gateway in &ip.gateways {
            self.add_route(gateway.0, ip);
        }
        if !ip.nameservers.is_empty() || !ip.search.is_empty() {
            self.lines.push("    nameservers:".to_owned());
        }
        self.add_list("      addresses", &ip.nameservers);
        self.add_list("      search", &ip.search);
    }

    /// Adds a default route. Later gateways of an IP version get a higher metric, so the first is
    /// preferred.
    fn add_route(&mut self, gateway: IpAddr, ip: &Ip) {
        let everywhere = if gateway.is_ipv4() {
            "0.0.0.0/0"
        } else {
            "::/0"
        };
        let mut route = format!("to: \"{everywhere}\", via: \"{gateway}\"");
        if !ip.reaches(gateway) {
            route.push_str(", on-link: true");
        }
        let is_same_family = |earlier: &&IpAddr| earlier.is_ipv4() == gateway.is_ipv4();
        let rank = self.earlier_gateways.iter().filter(is_same_family).count();
        if rank > 0 {
            // The metric must be above 1024, which is what an IPv6 route without one gets.
            route.push_str(&format!(", metric: {}", 2000 + rank));
        }
        self.earlier_gateways.push(gateway);
        self.lines.push(format!("      - {{{route}}}"));
    }

    fn add_list(&mut self, key: &str, items: &[impl ToString]) {
        if !items.is_empty() {
            let quoted: Vec<_> = items
                .iter()
                .map(|item| yaml_quote(&item.to_string()))
                .collect();
            self.lines.push(format!("{key}: [{}]", quoted.join(", ")));
        }
    }
}
