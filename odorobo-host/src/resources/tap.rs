//! A tap as a resource. It is persistent, because one that the VMM made itself would leave its
//! bridge at every reboot of the guest.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::plan::Tap;
use odorobo_model::values::{Digest, VmId};

use super::leftover::Leftover;
use super::netlink::{Link, Netlink, PortVlan, Setting};
use super::resource::{Holdings, Resource, VmContext};
use super::tap_links::{ALIAS_PREFIX, alias_of, look_up, open_netlink, tap_error};
use super::tap_settings::TapSettings;
use crate::deadline::soon;
use crate::sys;

const DEFAULT_MTU: u32 = 1500;

impl Resource for &Tap {
    fn check(&self, _: &VmContext<'_>, _: &mut Vec<Diagnostic>) -> Result<()> {
        open_netlink()
            .and_then(|netlink| find_bridge(self, &netlink))
            .map_err(|error| error.at(self.place.clone()))?;
        Ok(())
    }

    fn acquire(self, context: &VmContext<'_>, holdings: &mut Holdings) -> Result<()> {
        set_up(self, context.id, holdings).map_err(|error| error.at(self.place.clone()))
    }
}

/// How a running VM's tap differs from the way its start set it up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TapFault {
    /// There is no such interface.
    Gone,
    /// It is down, or is not on its bridge or in its VLAN.
    Disconnected,
    /// It is on its bridge, and that is down.
    BridgeDown,
}

/// Checks the tap of a running VM. Returns `None` if all is well.
pub fn inspect(tap: &Tap) -> Result<Option<TapFault>> {
    let netlink = open_netlink()?;
    let Some(link) = look_up(&netlink, &tap.name)? else {
        return Ok(Some(TapFault::Gone));
    };
    let Some(bridge) = &tap.bridge else {
        return Ok(None);
    };
    let Some(bridge) = look_up(&netlink, bridge)? else {
        return Ok(Some(TapFault::Disconnected));
    };
    let mut is_connected = link.bridge == Some(bridge.index) && link.is_up;
    if is_connected && let Some(vlan) = tap.vlan {
        let vlans = netlink
            .vlans_of(link.index)
            .map_err(|error| tap_error("inspect", &tap.name, error))?;
        is_connected = vlans.contains(&PortVlan::untagged(vlan));
    }
    if !is_connected {
        return Ok(Some(TapFault::Disconnected));
    }
    Ok((!bridge.is_up).then_some(TapFault::BridgeDown))
}

/// Puts the tap of a running VM on its bridge and in its VLAN. If that fails, the tap's earlier
/// settings are restored.
pub fn reconnect(tap: &Tap) -> Result<()> {
    let netlink = open_netlink()?;
    let Some(link) = look_up(&netlink, &tap.name)? else {
        return Err(Error::host(format!("the tap {} is gone", tap.name)));
    };
    let earlier = TapSettings::of(&link, &netlink)?;
    let configured = configure(tap, &netlink, link.index);
    if configured.is_err() {
        earlier.restore()?;
    }
    configured
}

/// The network namespace that this thread's taps are in, by its inode.
pub fn network_namespace() -> Option<u64> {
    Some(std::fs::metadata("/proc/thread-self/ns/net").ok()?.ino())
}

/// Refuses an MTU that the bridge cannot carry, before the tap is taken off its bridge.
fn check_mtu(tap: &Tap, bridge: &Link, netlink: &Netlink) -> Result<()> {
    if let Some(mtu) = tap.mtu.map(u32::from)
        && mtu > bridge.mtu
        && mtu > highest_mtu_without(tap, bridge, netlink)?
    {
        return Err(mtu_too_large(&bridge.name, bridge.mtu));
    }
    Ok(())
}

/// The highest MTU that the bridge could have if this tap left it. Unless a bridge's MTU has been
/// set explicitly, it is the lowest MTU among its ports.
fn highest_mtu_without(tap: &Tap, bridge: &Link, netlink: &Netlink) -> Result<u32> {
    let mut ports = netlink.links().cannot("list the network interfaces")?;
    ports.retain(|link| link.bridge == Some(bridge.index));
    let (own, others): (Vec<_>, Vec<_>) = ports.iter().partition(|port| port.name == tap.name);
    if own.is_empty() {
        return Ok(bridge.mtu);
    }
    Ok(others
        .iter()
        .map(|port| port.mtu)
        .min()
        .unwrap_or(DEFAULT_MTU))
}

fn mtu_too_large(bridge: &str, bridge_mtu: u32) -> Error {
    Error::host(format!(
        "the bridge {bridge} has an MTU of only {bridge_mtu}"
    ))
    .fix("lower `mtu`, or raise the bridge's")
}

/// Finds the tap's bridge, if it is to join one, and checks that the bridge can carry it.
fn find_bridge(tap: &Tap, netlink: &Netlink) -> Result<Option<Link>> {
    let Some(name) = &tap.bridge else {
        return Ok(None);
    };
    let Some(bridge) = look_up(netlink, name)? else {
        return Err(Error::host(format!("the bridge {name} does not exist"))
            .fix(format!("create it: ip link add name {name} up type bridge")));
    };
    if !bridge.is_bridge() {
        return Err(
            Error::host(format!("the bridge {name} is not a Linux bridge")).fix("name one that is"),
        );
    }
    if tap.vlan.is_some() && !bridge.filters_vlans {
        return Err(Error::host(format!(
            "the bridge {name} is not VLAN aware, and would ignore `vlan`"
        ))
        .fix(format!(
            "ip link set dev {name} type bridge vlan_filtering 1"
        )));
    }
    Ok(Some(bridge))
}

/// Creates the tap, or configures one that exists.
fn set_up(tap: &Tap, vm: VmId, holdings: &mut Holdings) -> Result<()> {
    let netlink = open_netlink()?;
    let Some(link) = look_up(&netlink, &tap.name)? else {
        create(tap, &netlink, vm)?;
        holdings.leftovers.push(Leftover::Tap(vm, tap.name.clone()));
        return Ok(());
    };
    let is_ours = link.alias == alias_of(vm);
    check_usable(tap, &netlink, &link, is_ours)?;
    let earlier = TapSettings::of(&link, &netlink)?;
    holdings.leftovers.push(Leftover::TapChanges(earlier));
    if is_ours || tap.bridge.is_some() {
        return configure(tap, &netlink, link.index);
    }
    // Someone else's tap stays where they put it. This user may have no right to change it, so
    // even its MTU is set only if that differs.
    if let Some(mtu) = tap.mtu.map(u32::from)
        && mtu != link.mtu
    {
        netlink
            .set(link.index, &[Setting::Mtu(mtu)])
            .map_err(|error| tap_error("configure", &tap.name, error))?;
    }
    Ok(())
}

/// Checks that the interface which has the tap's name may be used for it.
fn check_usable(tap: &Tap, netlink: &Netlink, link: &Link, is_ours: bool) -> Result<()> {
    let refusal = |cause: &str| {
        Error::conflict(format!("the interface {} {cause}", tap.name))
            .fix("give the NIC another name with `tap`")
    };
    if !is_ours && let Some(owner) = link.alias.strip_prefix(ALIAS_PREFIX) {
        return Err(refusal(&format!("belongs to the VM {owner}")));
    }
    if !link.is_tap() || !(is_ours || tap.named_by_user) {
        return Err(refusal("exists, and is not a tap of this VM's"));
    }
    if !is_closed_soon(tap, netlink)? {
        return Err(refusal("is in use by another process"));
    }
    Ok(())
}

/// Whether no process has the tap open, now or in a moment.
fn is_closed_soon(tap: &Tap, netlink: &Netlink) -> Result<bool> {
    soon(|| Ok(look_up(netlink, &tap.name)?.is_none_or(|now| !now.has_carrier)))
}

/// Creates and configures a tap. It is made persistent last, so a failure or a kill on the way
/// leaves no tap behind.
fn create(tap: &Tap, netlink: &Netlink, vm: VmId) -> Result<()> {
    let failed = |error| tap_error("create", &tap.name, error);
    let file = sys::create_tap(&tap.name).map_err(failed)?;
    let Some(link) = look_up(netlink, &tap.name)? else {
        return Err(failed(ErrorKind::NotFound.into()));
    };
    // A bridge takes the lowest MAC address among its ports. The tap gets a high one, so that the
    // bridge keeps its address.
    let mut address: [u8; 6] = Digest::of(tap.name.as_bytes()).prefix();
    address[0] = 0xfe;
    netlink
        .set(
            link.index,
            &[Setting::Alias(&alias_of(vm)), Setting::Address(address)],
        )
        .map_err(failed)?;
    configure(tap, netlink, link.index)?;
    sys::persist_tap(&file).map_err(failed)?;
    drop(file);
    // A child that another thread has forked meanwhile has the tap open until its exec, and the VMM
    // would find the tap busy.
    is_closed_soon(tap, netlink)?;
    Ok(())
}

/// Gives the tap its MTU, its bridge and its VLAN.
fn configure(tap: &Tap, netlink: &Netlink, index: u32) -> Result<()> {
    let failed = |error| tap_error("configure", &tap.name, error);

    // The tap first leaves any bridge, which drops its old VLANs. A bridge's MTU follows its ports,
    // so this tap may have been holding it down, or holding it up as the only port. The larger of
    // the MTUs before and after is the one that the bridge can carry.
    let mut mtu_before = 0;
    if let Some(bridge) = find_bridge(tap, netlink)? {
        check_mtu(tap, &bridge, netlink)?;
        mtu_before = bridge.mtu;
    }
    netlink.set(index, &[Setting::NoBridge]).map_err(failed)?;
    let Some(bridge) = find_bridge(tap, netlink)? else {
        let mtu = tap.mtu.map_or(DEFAULT_MTU, u32::from);
        return netlink.set(index, &[Setting::Mtu(mtu)]).map_err(failed);
    };
    let bridge_mtu = bridge.mtu.max(mtu_before);

    let mtu = tap.mtu.map_or(bridge_mtu, u32::from);
    if mtu > bridge_mtu {
        return Err(mtu_too_large(&bridge.name, bridge_mtu));
    }
    netlink.set(index, &[Setting::Mtu(mtu)]).map_err(failed)?;
    netlink
        .set(index, &[Setting::Bridge(bridge.index)])
        .map_err(failed)?;
    if let Some(vlan) = tap.vlan {
        let mut default_vlans = Vec::new();
        if bridge.default_vlan != 0 {
            default_vlans.push(PortVlan::untagged(bridge.default_vlan));
        }
        netlink
            .replace_vlans(index, &default_vlans, &[PortVlan::untagged(vlan)])
            .map_err(failed)?;
    }
    Ok(())
}
