//! Finds a VM's IP addresses: in its manifest, and from its guest where the manifest leaves them
//! open.
//!
//! The guest's last answer is remembered until the VM's next start, so that a guest which is slow now
//! need not be waited for.

use std::fs;
use std::io::Write;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_model::manifest::Network;

use crate::guest::agent::Agent;
use crate::guest::interfaces::Interface;
use crate::machine::Machine;

/// `list` asks a guest no more often than this.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);

/// A guest is not trusted to keep its answer short.
const MAX_ADDRESSES: usize = 32;

/// How long guests are waited for.
#[derive(Clone, Copy)]
pub enum Patience {
    /// No guest is asked.
    None,
    /// Only a guest that has not been asked recently is asked, and must answer by this deadline.
    Little(Deadline),
    /// The guest is always asked, and must answer by this deadline.
    Until(Deadline),
}

/// The addresses that these NICs are given.
pub fn in_manifest(networks: &[Network]) -> Vec<IpAddr> {
    let settings = networks.iter().filter_map(|network| network.ip.as_ref());
    let addresses = settings.flat_map(|ip| &ip.addresses);
    addresses.map(|address| address.ip()).collect()
}

/// The addresses of a running guest whose NICs have these MAC addresses. There are none if the
/// manifest settles them all.
pub fn from_guest(machine: &Machine, macs: &[String], patience: Patience) -> Vec<IpAddr> {
    let networks = &machine.record.desired().networks;
    let is_settled = |network: &&Network| {
        let ip = network.ip.as_ref();
        ip.is_some_and(|ip| !ip.dhcp4 && !ip.dhcp6)
    };
    if macs.len() <= networks.iter().filter(is_settled).count() {
        return Vec::new();
    }
    let Ok(agent) = machine.agent() else {
        return Vec::new();
    };

    let cache = machine.record.launched.folder.address_cache();
    let remembered = read_cache(&cache).unwrap_or_default();
    let deadline = match patience {
        Patience::Until(deadline) => deadline,
        Patience::Little(deadline) if !deadline.has_passed() && !is_fresh(&cache) => deadline,
        Patience::Little(_) | Patience::None => return remembered,
    };
    let addresses = match ask(&agent, machine, macs, deadline) {
        Some(addresses) if !addresses.is_empty() => addresses,
        // Rewriting the cache updates its time, which keeps a slow guest from being asked again at
        // once.
        None if deadline.has_passed() => remembered,
        // A booting guest fails quickly and may have an address in a moment, so the cache is left
        // as it is.
        None => return remembered,
        Some(_) => {
            let _ = fs::remove_file(&cache);
            return Vec::new();
        }
    };
    let _ = write_cache(&cache, &addresses);
    addresses
}

fn ask(
    agent: &Agent,
    machine: &Machine,
    macs: &[String],
    deadline: Deadline,
) -> Option<Vec<IpAddr>> {
    let interfaces = agent.interfaces(machine.has_builtin_agent(), deadline);
    Some(choose(&interfaces.ok()?, macs))
}

/// The addresses on the VM's own NICs, and so not those of the guest's containers. If there is none,
/// as behind a bridge with another MAC address, any will do. IPv4 comes first.
fn choose(interfaces: &[Interface], macs: &[String]) -> Vec<IpAddr> {
    let is_nic = |interface: &&Interface| macs.contains(&interface.mac.to_lowercase());
    let nics = interfaces.iter().filter(is_nic);
    let mut addresses: Vec<_> = nics.flat_map(Interface::reachable_addresses).collect();
    if addresses.is_empty() {
        addresses.extend(interfaces.iter().flat_map(Interface::reachable_addresses));
    }
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses.truncate(MAX_ADDRESSES);
    addresses
}

fn is_fresh(cache: &Path) -> bool {
    let age = files::modified(cache).and_then(|time| time.elapsed().ok());
    age.is_some_and(|age| age < ASK_AGAIN_AFTER)
}

/// Returns `None` for a file that is missing, or that is only partly written.
fn read_cache(cache: &Path) -> Option<Vec<IpAddr>> {
    serde_json::from_slice(&fs::read(cache).ok()?).ok()
}

fn write_cache(cache: &Path, addresses: &[IpAddr]) -> std::io::Result<()> {
    let mut file = files::open_for_folders_owner(cache)?;
    file.set_len(0)?;
    file.write_all(&serde_json::to_vec(addresses)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn chosen(interfaces: serde_json::Value) -> String {
        let interfaces: Vec<Interface> = serde_json::from_value(interfaces).unwrap();
        format!("{:?}", choose(&interfaces, &["02:00:00:00:00:0a".into()]))
    }

    #[test]
    fn the_reachable_addresses_of_the_vms_nics_are_chosen_from_either_agents_answer() {
        let of_ip = json!([
            {"address": "00:00:00:00:00:00", "addr_info": [{"local": "127.0.0.1"}]},
            {"address": "02:42:00:00:00:01", "addr_info": [{"local": "172.17.0.1"}]},
            {"address": "02:00:00:00:00:0a", "addr_info": [
                {"local": "2001:db8::5"}, {"local": "fe80::1"}, {"local": "192.0.2.5"}, {},
            ]},
        ]);
        assert_eq!(chosen(of_ip), "[192.0.2.5, 2001:db8::5]");

        let of_qemu_ga = json!([
            {"hardware-address": "02:00:00:00:00:0A"},
            {"hardware-address": "02:42:00:00:00:01", "ip-addresses": [
                {"ip-address": "\u{1b}[2J"}, {"ip-address": "192.0.2.6"},
            ]},
        ]);
        assert_eq!(chosen(of_qemu_ga), "[192.0.2.6]");
    }
}
