//! Finds a VM's taps among the host's network interfaces, and removes them.
//!
//! A tap is a VM's when its alias names that VM. No other interface is ever removed.

use std::io::{self, ErrorKind};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::VmId;

use super::netlink::{Link, Netlink};
use crate::deadline::soon;

/// The start of the alias of a VM's tap. The VM's id follows it.
pub(super) const ALIAS_PREFIX: &str = "odorobo:";

pub(super) fn alias_of(vm: VmId) -> String {
    format!("{ALIAS_PREFIX}{vm}")
}

pub(super) fn open_netlink() -> Result<Netlink> {
    Netlink::open().cannot("open a netlink socket")
}

pub(super) fn look_up(netlink: &Netlink, name: &str) -> Result<Option<Link>> {
    netlink
        .link(name)
        .cannot(format_args!("look up the interface {name}"))
}

/// The error for an `action` on a tap that failed.
pub(super) fn tap_error(action: &str, name: &str, cause: io::Error) -> Error {
    let error = Error::host(format!("cannot {action} the tap {name}: {cause}"));
    let error = match cause.kind() {
        ErrorKind::PermissionDenied => error.fix(
            "taps need root or CAP_NET_ADMIN; `user: true` needs neither, \
                nor does a `tap` made for this user",
        ),
        ErrorKind::NotFound => error.fix("load the tun module"),
        _ => error,
    };
    error.caused_by(cause)
}

/// Removes those of the VM's taps whose name `is_unwanted` picks, unless a process has them open.
pub(super) fn remove(vm: VmId, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let netlink = open_netlink()?;
    let alias = alias_of(vm);
    for link in netlink.links().cannot("list the network interfaces")? {
        if !link.is_tap() || link.alias != alias || !is_unwanted(&link.name) {
            continue;
        }
        let is_closed = || Ok(look_up(&netlink, &link.name)?.is_some_and(|now| !now.has_carrier));
        if soon(is_closed)? {
            netlink
                .delete(link.index)
                .map_err(|error| tap_error("remove", &link.name, error))?;
        }
    }
    Ok(())
}
