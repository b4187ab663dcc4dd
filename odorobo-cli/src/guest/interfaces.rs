//! Asks a guest for its network interfaces and their addresses.

use std::net::IpAddr;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::Result;
use serde::Deserialize;

use super::agent::Agent;
use super::client::AgentClient;
use super::program::Program;
use super::protocol::{Failure, Request, SMALL_REPLY};

/// A guest's network interface. The field names are those of qemu-guest-agent, and their aliases
/// are those of `ip -json address`.
#[derive(Deserialize)]
pub struct Interface {
    #[serde(rename = "hardware-address", alias = "address", default)]
    pub mac: String,
    #[serde(rename = "ip-addresses", alias = "addr_info", default)]
    addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    #[serde(rename = "ip-address", alias = "local", default)]
    text: String,
}

impl Interface {
    /// The interface's addresses, without loopback and link-local ones.
    pub fn reachable_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let addresses = self.addresses.iter();
        addresses
            .filter_map(|address| address.text.parse().ok())
            .filter(|address: &IpAddr| match address {
                IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
                IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local(),
            })
    }
}

impl Agent {
    /// Lists the guest's interfaces. The responder has no request for this, so it is told to run
    /// `ip`.
    pub fn interfaces(&self, is_builtin: bool, deadline: Deadline) -> Result<Vec<Interface>> {
        if !is_builtin {
            let reply =
                AgentClient::new(self).call(&Request::GuestNetworkGetInterfaces {}, &[], deadline);
            return Ok(reply.map_err(|failure| self.error(failure))?.value);
        }
        let ip = Program {
            path: "ip",
            arguments: &["-json".into(), "address".into()],
        };
        let output = self.run(&ip, &[], SMALL_REPLY, deadline)?;
        serde_json::from_slice(&output.stdout).map_err(|_| self.error(Failure::Malformed))
    }
}
