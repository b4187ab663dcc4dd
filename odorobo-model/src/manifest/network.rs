//! A VM's NICs.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::ip::Ip;
use crate::values::{InterfaceName, Mac, Name};

/// A NIC. Without `bridge`, `tap` or `user`, it gets a tap that is connected to nothing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// The network that the NIC is on. Several NICs may have the same.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub id: Name,
    /// The NIC's MAC address. By default it is derived from the VM's id and the NIC's `id`.
    pub mac_address: Option<Mac>,
    /// The host's bridge to join.
    pub bridge: Option<InterfaceName>,
    /// The guest's untagged traffic belongs to this VLAN of the bridge.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 4094)))]
    pub vlan: Option<u16>,
    /// The MTU. The default is the bridge's MTU.
    #[cfg_attr(feature = "schema", schemars(range(min = 576, max = 65520)))]
    pub mtu: Option<u16>,
    /// The tap's name. A tap that exists is used and never removed. Otherwise it is created.
    pub tap: Option<InterfaceName>,
    /// Networking through passt, which needs no privileges.
    #[serde(default)]
    pub user: bool,
    /// Ports of the host that are forwarded to the guest. This needs `user`.
    #[serde(default)]
    pub forward: Vec<Forward>,
    /// The guest's addresses. If any NIC has `ip`, the NICs without it use DHCP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<Ip>,
}

/// A port of the host that reaches the guest.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = ""))]
#[serde(deny_unknown_fields)]
pub struct Forward {
    /// The port that the host listens on.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub host: NonZeroU16,
    /// The port in the guest.
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub guest: NonZeroU16,
    /// The protocol to forward.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub protocol: Protocol,
    /// The host address to listen on.
    #[serde(default = "loopback")]
    pub address: IpAddr,
}

fn loopback() -> IpAddr {
    Ipv4Addr::LOCALHOST.into()
}

/// The protocol of a forwarded port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// TCP, which is the default.
    #[default]
    Tcp,
    /// UDP.
    Udp,
}

/// A key for each NIC that tells it from the VM's other NICs.
///
/// The key is the network's id. Further NICs on the same network get `#2`, `#3` and so on after
/// it. MAC addresses and tap names are derived from these keys, so they must never change.
pub fn nic_keys(networks: &[Network]) -> Vec<String> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let mut keys = Vec::new();
    for nic in networks {
        let network = network_name(&nic.id);
        let count = counts.entry(network).or_default();
        *count += 1;
        if *count == 1 {
            keys.push(network.to_owned());
        } else {
            keys.push(format!("{network}#{count}"));
        }
    }
    keys
}

/// The name of the network in a NIC's `id`. `lan` and `net://lan` name the same network.
pub(super) fn network_name(id: &str) -> &str {
    id.strip_prefix("net://").unwrap_or(id)
}
