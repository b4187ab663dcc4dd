//! DNS settings, and how Proxmox takes them from its node's `resolv.conf`.

use std::net::IpAddr;

use crate::config::split_list;

/// Proxmox takes no more than this many name servers from its node.
const MAX_NODE_SERVERS: usize = 3;

/// The name servers and search domains of a node or a guest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dns {
    /// The addresses of the name servers, as they were written.
    pub servers: Vec<String>,
    /// The search domains.
    pub domains: Vec<String>,
}

impl Dns {
    /// Reads a node's `resolv.conf` as Proxmox does.
    ///
    /// That is the first three name servers, and the first domain of the last `search` or `domain`
    /// line that is not indented.
    pub fn from_resolv_conf(text: &str) -> Self {
        let mut dns = Self::default();
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            let (Some(keyword), Some(value)) = (words.next(), words.next()) else {
                continue;
            };
            let is_indented = !line.starts_with(keyword);
            if keyword == "nameserver" {
                if is_server(value) && dns.servers.len() < MAX_NODE_SERVERS {
                    dns.servers.push(value.to_owned());
                }
            } else if matches!(keyword, "search" | "domain") && !is_indented {
                dns.domains = vec![value.to_owned()];
            }
        }
        dns
    }

    /// Splits the lists into single items, and removes each server that is not an IP address. Also
    /// returns whether any server was removed.
    ///
    /// Proxmox accepts lists with commas or semicolons, but passes each on as one item.
    pub(crate) fn usable(&self) -> (Self, bool) {
        let (servers, others): (Vec<_>, Vec<_>) = split_items(&self.servers)
            .into_iter()
            .partition(|server| is_server(server));
        let domains = split_items(&self.domains);
        (Self { servers, domains }, !others.is_empty())
    }
}

fn split_items(lists: &[String]) -> Vec<String> {
    let items = lists.iter().flat_map(|list| split_list(list));
    items.map(str::to_owned).collect()
}

fn is_server(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_gives_three_servers_and_one_domain() {
        let lines = [
            "search a.example\r",
            "domain b.example c.example",
            " search d.example",
            "#nameserver 192.0.2.9",
            "nameserver dns.example",
            "nameserver 192.0.2.1",
            "nameserver\t::1",
            "nameserver 192.0.2.3",
            "nameserver 192.0.2.4",
        ];
        let dns = Dns::from_resolv_conf(&lines.join("\n"));
        assert_eq!(dns.servers, ["192.0.2.1", "::1", "192.0.2.3"]);
        assert_eq!(dns.domains, ["b.example"]);
    }
}
