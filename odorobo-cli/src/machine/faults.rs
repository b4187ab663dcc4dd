//! Finds what has broken on the host since a running VM was started. Edits to the manifest play no
//! part here.

use std::fmt::{self, Display};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use odorobo_host::deadline::Deadline;
use odorobo_host::resources::may_be_in_use;
use odorobo_host::resources::tap::{self, TapFault};
use odorobo_model::diagnostic::{Place, Result};
use odorobo_model::diff::Seeds;
use odorobo_model::plan::{Tap, tap_for};

use super::handle::{Machine, Vmm};

/// Something that a start has set up, and that has since been changed or removed.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The VMM has no VM, and is not waiting for a migration or a restore.
    NoVm,
    /// The VMM does not hold the lease of this state folder.
    LeaseLost,
    SeedLinkBroken,
    SeedUnplugged,
    TapDisconnected(Tap),
    TapGone(String),
    BridgeDown(String),
    SocketGone(PathBuf),
    /// The path by which the VMM opens this disk at each boot no longer exists.
    DiskGone(PathBuf),
    /// The disk's path now leads to another file than at the start.
    DiskReplaced(PathBuf),
}

/// How a fault can be repaired.
pub enum Remedy {
    Apply,
    /// The VM must be restarted. The text names the affected part, such as `nics`.
    Restart(&'static str),
    /// The user must follow these steps, because a restart would not help, or would lose data.
    ByHand(String),
}

impl Fault {
    pub fn remedy(&self) -> Remedy {
        match self {
            Self::SeedLinkBroken | Self::SeedUnplugged | Self::TapDisconnected(_) => Remedy::Apply,
            Self::NoVm | Self::LeaseLost | Self::SocketGone(_) => Remedy::Restart("vmm"),
            Self::TapGone(_) => Remedy::Restart("nics"),
            Self::BridgeDown(bridge) => Remedy::ByHand(format!("ip link set dev {bridge} up")),
            Self::DiskGone(_) | Self::DiskReplaced(_) => Remedy::ByHand(
                "move the earlier file back, or correct `uri` and restart the VM. If it was deleted, \
                 do not stop or reboot the VM yet: have the guest sync, and copy the file that \
                 `ls -l /proc/PID/fd` shows as deleted for the VMM"
                    .to_owned(),
            ),
        }
    }
}

impl Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Apply => "`apply` puts that right",
            Self::Restart(_) => "restart it",
            Self::ByHand(steps) => steps,
        })
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoVm => f.write_str("the VMM has no VM, as after a start that was interrupted"),
            Self::LeaseLost => f.write_str(
                "the state folder has been replaced since the start, so its record may be out of date",
            ),
            Self::SeedLinkBroken => {
                f.write_str("the seed's link is gone or broken, so a reboot would end the VM")
            }
            Self::SeedUnplugged => f.write_str("the seed has been unplugged"),
            Self::TapDisconnected(tap) => {
                let bridge = tap.bridge.as_deref().unwrap_or_default();
                write!(f, "the tap {} is not connected to the bridge {bridge}", tap.name)
            }
            Self::TapGone(name) => write!(f, "the tap {name} is gone"),
            Self::BridgeDown(name) => write!(f, "the bridge {name} is down"),
            Self::SocketGone(path) => write!(f, "the socket {} is gone", path.display()),
            Self::DiskGone(path) => write!(
                f,
                "{} has been moved or deleted, so a reboot would end the VM",
                path.display()
            ),
            Self::DiskReplaced(path) => write!(
                f,
                "{} has been replaced, and the guest has the earlier file until it reboots",
                path.display()
            ),
        }
    }
}

impl Machine {
    /// The VM's faults, given what its VMM has just reported. A VM whose VMM is not up has none.
    pub fn faults(&self, vmm: &Vmm, seeds: &Seeds) -> Result<Vec<Fault>> {
        let mut faults = Vec::new();
        if !vmm.is_up() {
            return Ok(faults);
        }
        if matches!(vmm, Vmm::Empty) && !self.record.launched.resumed {
            faults.push(Fault::NoVm);
        }
        if !self.registry.is_leased(self.record.id)? && self.is_running()? {
            faults.push(Fault::LeaseLost);
        }
        if seeds.is_link_broken {
            faults.push(Fault::SeedLinkBroken);
        }
        if seeds.is_unplugged {
            faults.push(Fault::SeedUnplugged);
        }
        faults.extend(self.tap_faults(vmm)?);
        // The VMM recreates its sockets at a reboot, and does not answer until the reboot is over.
        // So ask it again, and report only a socket that is still missing then.
        if self.missing_socket(vmm).is_some() {
            let vmm = self.vmm(Deadline::in_seconds(3))?;
            if let Some(socket) = self.missing_socket(&vmm) {
                faults.push(Fault::SocketGone(socket));
            }
        }
        Ok(faults)
    }

    /// Returns a socket that is missing from the VM's runtime folder. Sockets elsewhere are not
    /// checked, because they may be visible only to the VMM.
    fn missing_socket(&self, vmm: &Vmm) -> Option<PathBuf> {
        if !vmm.has_guest() {
            return None;
        }
        let config = vmm.config()?;
        let vsock = config
            .vsock
            .as_ref()
            .and_then(|vsock| vsock.socket.as_deref());
        let folder = self.record.launched.folder.path();
        let mut sockets = vsock.into_iter().chain(config.console_sockets());
        let missing = sockets.find(|socket| socket.starts_with(folder) && !socket.exists())?;
        Some(missing.to_owned())
    }

    /// The faults of the VM's taps. A NIC that is being plugged in, moved or unplugged is skipped,
    /// because it is reported as a pending edit.
    fn tap_faults(&self, vmm: &Vmm) -> Result<Vec<Fault>> {
        let namespace = self.record.findings.network_namespace;
        if namespace.is_some() && namespace != tap::network_namespace() {
            return Ok(Vec::new());
        }
        let mut faults = Vec::new();
        for (key, network) in self.record.nics() {
            let is_absent = vmm
                .info()
                .is_some_and(|info| info.nic_with(network.mac_address).is_none());
            if network.user || is_absent || self.record.findings.live.moving_taps.contains(&key) {
                continue;
            }
            let place = Place {
                file: self.name().to_owned(),
                position: None,
                field: "desired.networks".to_owned(),
            };
            let tap = tap_for(self.record.id, &key, &network, place);
            match tap::inspect(&tap)? {
                Some(TapFault::Disconnected) => faults.push(Fault::TapDisconnected(tap)),
                Some(TapFault::BridgeDown) => {
                    if let Some(bridge) = tap.bridge {
                        faults.push(Fault::BridgeDown(bridge));
                    }
                }
                // The first release did not record the network namespace, so a missing tap may only
                // be in another one.
                Some(TapFault::Gone) if namespace.is_some() => {
                    faults.push(Fault::TapGone(tap.name))
                }
                Some(TapFault::Gone) | None => {}
            }
        }
        Ok(faults)
    }

    /// The faults of the disks that the VMM has. `list` does not ask for these, because one hung file
    /// server would hang it.
    pub fn disk_faults(&self, vmm: &Vmm) -> Vec<Fault> {
        let Some(config) = vmm.config() else {
            return Vec::new();
        };
        let mut faults = Vec::new();
        for disk in self.record.disks() {
            let is_attached = config
                .disks
                .iter()
                .any(|attached| attached.path.as_ref() == Some(&disk.path));
            if !is_attached {
                continue;
            }
            let now = match disk.path.metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    faults.push(Fault::DiskGone(disk.path));
                    continue;
                }
                Err(_) => continue,
                Ok(now) => now,
            };
            let is_replaced = match &disk.location {
                Some(location) => now.ino() != location.inode,
                // The first release recorded no inodes. A file that nobody has in use cannot be the
                // one that the guest has.
                None => now.is_file() && vmm.has_guest() && !may_be_in_use(&disk.path),
            };
            if is_replaced {
                faults.push(Fault::DiskReplaced(disk.path));
            }
        }
        faults
    }
}
