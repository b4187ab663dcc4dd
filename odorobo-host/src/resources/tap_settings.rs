//! Remembers the settings of an existing tap, so that a failed start can restore them.

use std::io;

use odorobo_model::diagnostic::Result;

use super::netlink::{Link, Netlink, PortVlan, Setting};
use super::tap_links::{look_up, open_netlink, tap_error};

/// A tap's bridge, VLANs and MTU, and whether it is up.
#[derive(Debug, PartialEq, Eq)]
pub struct TapSettings {
    name: String,
    bridge: Option<u32>,
    vlans: Vec<PortVlan>,
    mtu: u32,
    is_up: bool,
}

impl TapSettings {
    pub(super) fn of(link: &Link, netlink: &Netlink) -> Result<Self> {
        let vlans = netlink
            .vlans_of(link.index)
            .map_err(|error| tap_error("inspect", &link.name, error))?;
        Ok(Self {
            name: link.name.clone(),
            bridge: link.bridge,
            vlans,
            mtu: link.mtu,
            is_up: link.is_up,
        })
    }

    /// Gives the tap these settings again, unless it has them or is gone.
    pub(super) fn restore(&self) -> Result<()> {
        let netlink = open_netlink()?;
        let Some(link) = look_up(&netlink, &self.name)? else {
            return Ok(());
        };
        if Self::of(&link, &netlink)? == *self {
            return Ok(());
        }
        self.set(link.index, &netlink)
            .map_err(|error| tap_error("restore", &self.name, error))
    }

    fn set(&self, index: u32, netlink: &Netlink) -> io::Result<()> {
        netlink.set(index, &[Setting::Mtu(self.mtu)])?;
        let membership = self.bridge.map_or(Setting::NoBridge, Setting::Bridge);
        netlink.set(index, &[membership])?;
        netlink.replace_vlans(index, &netlink.vlans_of(index)?, &self.vlans)?;
        if !self.is_up {
            netlink.set_down(index)?;
        }
        Ok(())
    }
}
