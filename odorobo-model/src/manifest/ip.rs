//! A NIC's addresses, from which network-config is generated.

use std::fmt::{self, Display};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::values::{Domain, HostAddress, PeerAddress};

/// The guest's settings for one NIC. They generate network-config.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Ip {
    /// IPv4 and IPv6 addresses, each with its prefix length.
    pub addresses: Vec<HostAddress>,
    /// The routers for the NIC's default routes.
    pub gateways: Vec<PeerAddress>,
    /// DNS servers.
    pub nameservers: Vec<PeerAddress>,
    /// The domains in which short names are looked up.
    pub search: Vec<Domain>,
    /// Whether the NIC also asks for an IPv4 address by DHCP.
    pub dhcp4: bool,
    /// Whether the NIC also asks for an IPv6 address by DHCP.
    pub dhcp6: bool,
}

impl Ip {
    /// Whether this router is link-local, or is in the network of one of the NIC's addresses.
    pub fn reaches(&self, gateway: IpAddr) -> bool {
        let is_link_local = matches!(gateway, IpAddr::V6(ip) if ip.is_unicast_link_local());
        let mut addresses = self.addresses.iter();
        is_link_local || addresses.any(|address| address.network_contains(gateway))
    }
}

/// An address on a bridge and VLAN, where only one NIC can have it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BridgedAddress {
    /// The host's bridge.
    pub bridge: String,
    /// The bridge's VLAN, if the manifest names one.
    pub vlan: Option<u16>,
    /// The guest's address.
    pub ip: IpAddr,
}

/// Registry keys are made of this text, so it must not change.
impl Display for BridgedAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.ip, self.bridge)?;
        if let Some(vlan) = self.vlan {
            write!(f, " (VLAN {vlan})")?;
        }
        Ok(())
    }
}
