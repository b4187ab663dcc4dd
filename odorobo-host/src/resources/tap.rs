//! Persistent taps. One that the VMM made itself would leave its bridge at every guest reboot.
//!
//! A tap is ours when its alias names the VM. No other is ever removed.

use std::io;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::Tap;
use odorobo_model::values::{Digest, VmId};

use super::netlink::{Link, Netlink, Setting};
use super::settles;
use crate::sys;

const ALIAS_PREFIX: &str = "odorobo:";

fn alias(vm: VmId) -> String {
    format!("{ALIAS_PREFIX}{vm}")
}

fn netlink() -> Result<Netlink> {
    Netlink::open().cannot("open a netlink socket")
}

fn look_up(netlink: &Netlink, name: &str) -> Result<Option<Link>> {
    netlink
        .link(name)
        .cannot(format_args!("look up the interface {name}"))
}

fn failure(action: &str, name: &str, error: &io::Error) -> Error {
    let failure = Error::host(format!("cannot {action} the tap {name}: {error}"));
    match error.kind() {
        io::ErrorKind::PermissionDenied => failure
            .fix("taps need root or CAP_NET_ADMIN; `user: true` needs neither, nor does a `tap` made for this user"),
        io::ErrorKind::NotFound => failure.fix("load the tun module"),
        _ => failure,
    }
}

/// Finds the bridge, and checks that it can carry this NIC.
fn find_bridge(tap: &Tap, netlink: &Netlink) -> Result<Option<Link>> {
    let Some(name) = &tap.bridge else {
        return Ok(None);
    };
    let (cause, fix): (String, String) = match look_up(netlink, name)? {
        None => (
            "does not exist".into(),
            format!("create it: ip link add name {name} up type bridge"),
        ),
        Some(link) if link.kind != "bridge" => {
            ("is not a Linux bridge".into(), "name one that is".into())
        }
        Some(link) if tap.vlan.is_some() && !link.filters_vlans => (
            "is not VLAN aware, and would ignore `vlan`".into(),
            format!("ip link set dev {name} type bridge vlan_filtering 1"),
        ),
        link => return Ok(link),
    };
    Err(Error::host(format!("the bridge {name} {cause}")).fix(fix))
}

/// Checks all that can be checked without changing anything.
pub fn check(tap: &Tap) -> Result<()> {
    find_bridge(tap, &netlink()?).map(drop)
}

/// Makes the tap, or puts an existing one right. Returns whether it is new.
pub fn set_up(tap: &Tap, vm: VmId) -> Result<bool> {
    let (netlink, name) = (netlink()?, &tap.name);
    let Some(link) = look_up(&netlink, name)? else {
        return create(tap, &netlink, vm).map(|()| true);
    };
    let ours = link.alias == alias(vm);
    let obstacle = match link.alias.strip_prefix(ALIAS_PREFIX) {
        Some(owner) if !ours => format!("belongs to the VM {owner}"),
        _ if link.kind != "tun" || !(ours || tap.named) => {
            "exists, and is not a tap of this VM's".into()
        }
        _ if !settles(|| Ok(look_up(&netlink, name)?.is_none_or(|link| !link.has_carrier)))? => {
            "is in use by another process".into()
        }
        _ if ours || tap.bridge.is_some() => {
            return configure(tap, &netlink, link.index).map(|()| false);
        }
        // Someone else's tap stays where they put it, and this user may have no right to change it.
        _ => {
            let mtu = tap.mtu.map(u32::from).filter(|mtu| *mtu != link.mtu);
            let set = mtu.map_or(Ok(()), |mtu| netlink.set(link.index, &[Setting::Mtu(mtu)]));
            return set
                .map(|()| false)
                .map_err(|error| failure("configure", name, &error));
        }
    };
    Err(Error::host(format!("the interface {name} {obstacle}"))
        .fix("give the NIC another name with `tap`"))
}

/// The tap becomes persistent last, so a failure or a kill on the way leaves nothing.
fn create(tap: &Tap, netlink: &Netlink, vm: VmId) -> Result<()> {
    let failed = |error| failure("create", &tap.name, &error);
    let file = sys::create_tap(&tap.name).map_err(failed)?;
    let index = look_up(netlink, &tap.name)?
        .ok_or(io::ErrorKind::NotFound.into())
        .map_err(failed)?
        .index;
    // A bridge takes the lowest address among its ports, and must not take this one.
    let mut address = Digest::of(tap.name.as_bytes()).prefix();
    address[0] = 0xfe;
    netlink
        .set(
            index,
            &[Setting::Alias(&alias(vm)), Setting::Address(address)],
        )
        .map_err(failed)?;
    configure(tap, netlink, index)?;
    sys::persist_tap(&file).map_err(failed)
}

fn configure(tap: &Tap, netlink: &Netlink, index: u32) -> Result<()> {
    let failed = |error| failure("configure", &tap.name, &error);
    // Leaving drops the port's old VLANs. A bridge's MTU follows its ports, so this port may have been
    // holding it down, or as its only one, up.
    let mtu_before = find_bridge(tap, netlink)?.map_or(0, |bridge| bridge.mtu);
    netlink.set(index, &[Setting::Bridge(0)]).map_err(failed)?;
    let bridge = find_bridge(tap, netlink)?.map(|bridge| Link {
        mtu: bridge.mtu.max(mtu_before),
        ..bridge
    });
    let mtu = tap
        .mtu
        .map(u32::from)
        .or(bridge.as_ref().map(|bridge| bridge.mtu))
        .unwrap_or(1500);
    netlink.set(index, &[Setting::Mtu(mtu)]).map_err(failed)?;
    let Some(bridge) = bridge else { return Ok(()) };
    if mtu > bridge.mtu {
        let error = Error::host(format!(
            "the bridge {} has an MTU of only {}",
            bridge.name, bridge.mtu
        ));
        return Err(error.fix("lower `mtu`, or raise the bridge's"));
    }
    netlink
        .set(index, &[Setting::Bridge(bridge.index)])
        .map_err(failed)?;
    tap.vlan
        .map_or(Ok(()), |vlan| {
            netlink.set_vlan(index, bridge.default_vlan, vlan)
        })
        .map_err(failed)
}

/// Removes those of the VM's taps that `unwanted` picks, unless a process has them open.
pub fn remove(vm: VmId, unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let netlink = netlink()?;
    for link in netlink.links().cannot("list the network interfaces")? {
        let is_closed = || Ok(look_up(&netlink, &link.name)?.is_some_and(|link| !link.has_carrier));
        if link.kind == "tun"
            && link.alias == alias(vm)
            && unwanted(&link.name)
            && settles(is_closed)?
        {
            netlink
                .delete(link.index)
                .map_err(|error| failure("remove", &link.name, &error))?;
        }
    }
    Ok(())
}
