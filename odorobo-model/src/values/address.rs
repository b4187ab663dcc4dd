//! A guest's IP addresses, and the domains that it searches.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use super::invalid::Invalid;
use super::macros::{impl_deref_and_display, impl_json_schema, impl_serde_as_text};

const MAX_DOMAIN_BYTES: usize = 253;

const NO_PREFIX: Invalid = Invalid {
    cause: "this address has no prefix length",
    fix: "add that of its network, such as /24 or /64",
};
const NOT_AN_ADDRESS: Invalid = Invalid {
    cause: "not an IP address with a prefix length",
    fix: "write one such as 192.0.2.11/24 or 2001:db8::11/64",
};
const NOT_FOR_A_HOST: Invalid = Invalid {
    cause: "this is a network, broadcast, multicast or loopback address, which no guest can have",
    fix: "write the guest's own address, such as 192.0.2.11/24",
};

/// An address that a NIC can have, with the length of its network's prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostAddress(IpNet);

impl HostAddress {
    /// The address without its prefix length.
    pub fn ip(self) -> IpAddr {
        self.0.addr()
    }

    /// Whether `other` is in the same network.
    pub(crate) fn network_contains(self, other: IpAddr) -> bool {
        self.0.contains(&other)
    }

    /// Whether its network has no room for any other address, as with `/32`.
    pub(crate) fn is_only_one_in_network(self) -> bool {
        self.0.prefix_len() == self.0.max_prefix_len()
    }
}

impl FromStr for HostAddress {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some((ip, prefix)) = text.split_once('/') else {
            let is_bare = text.parse::<IpAddr>().is_ok();
            return Err(if is_bare { NO_PREFIX } else { NOT_AN_ADDRESS });
        };
        let ip: IpAddr = ip.parse().map_err(|_| NOT_AN_ADDRESS)?;
        let prefix = prefix.parse().map_err(|_| NOT_AN_ADDRESS)?;
        let network = IpNet::new(ip, prefix).map_err(|_| NOT_AN_ADDRESS)?;

        // An IPv4 network reserves its first and last address, unless it has only one or two.
        let is_set_aside =
            ip.is_ipv4() && prefix < 31 && (ip == network.network() || ip == network.broadcast());
        if is_set_aside || ip.is_unspecified() || ip.is_multicast() || ip.is_loopback() {
            return Err(NOT_FOR_A_HOST);
        }
        Ok(Self(network))
    }
}

impl Display for HostAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl_serde_as_text!(HostAddress);
impl_json_schema!(HostAddress, {"type": "string", "pattern": "^[0-9A-Fa-f:.]+/[0-9]{1,3}$"});

/// The address of a router or a DNS server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerAddress(pub IpAddr);

impl FromStr for PeerAddress {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.parse().map(Self).map_err(|_| Invalid {
            cause: "not an IP address",
            fix: "write one address an item, with no prefix length, such as 192.0.2.1",
        })
    }
}

impl Display for PeerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl_serde_as_text!(PeerAddress);
impl_json_schema!(PeerAddress, {"type": "string", "pattern": "^[0-9A-Fa-f:.]+$"});

/// A DNS domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain(String);

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let is_label = |label: &str| !label.is_empty() && label.chars().all(is_allowed);
        let mut labels = text.strip_suffix('.').unwrap_or(text).split('.');
        if text.len() > MAX_DOMAIN_BYTES || !labels.all(is_label) {
            return Err(Invalid {
                cause: "not a domain name",
                fix: "write one name an item, such as example.org, in ASCII",
            });
        }
        Ok(Self(text.to_owned()))
    }
}

impl_deref_and_display!(Domain);
impl_serde_as_text!(Domain);
impl_json_schema!(Domain, {"type": "string", "pattern": "^[-A-Za-z0-9_.]{1,253}$"});
