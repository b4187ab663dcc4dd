//! Finds what has gone wrong around a running VM since its start, whatever its manifest now says.

use std::fmt::{self, Display};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use odorobo_host::resources::tap::{self, TapFault};
use odorobo_model::diagnostic::{Place, Result};
use odorobo_model::diff::Seeds;
use odorobo_model::manifest::nic_keys;
use odorobo_model::plan::{Tap, tap_for};

use super::handle::{Machine, Vmm};

/// Something that a start set up, and that is no longer so.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The VMM has no VM, and awaits none.
    NoVm,
    /// The VMM does not hold the lease of this state folder.
    LeaseLost,
    SeedLinkBroken,
    SeedUnplugged,
    TapDisconnected(Tap),
    TapGone(String),
    /// The path by which the VMM opens this disk at each boot leads nowhere.
    DiskGone(PathBuf),
    /// That path leads to another file than at the start.
    DiskReplaced(PathBuf),
}

impl Fault {
    /// Whether `apply` can put it right. Any other takes a restart.
    pub fn is_repairable(&self) -> bool {
        matches!(
            self,
            Self::SeedLinkBroken | Self::SeedUnplugged | Self::TapDisconnected(_)
        )
    }

    /// The part of the VM that it is in, as `apply` names them.
    pub fn part(&self) -> &'static str {
        match self {
            Self::NoVm | Self::LeaseLost => "vmm",
            Self::SeedLinkBroken | Self::SeedUnplugged => "cloud_init",
            Self::TapDisconnected(_) | Self::TapGone(_) => "nics",
            Self::DiskGone(_) | Self::DiskReplaced(_) => "disks",
        }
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
            Self::DiskGone(path) => write!(
                f,
                "{} has been moved or deleted, so a reboot would end the VM; \
                 a deleted disk's data is lost when the VM stops",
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
        faults.extend(self.tap_faults()?);
        Ok(faults)
    }

    fn tap_faults(&self) -> Result<Vec<Fault>> {
        let namespace = self.record.findings.network_namespace;
        if namespace.is_some() && namespace != tap::network_namespace() {
            return Ok(Vec::new());
        }
        let mut faults = Vec::new();
        let networks = &self.record.launched.manifest.desired.networks;
        for (index, (network, key)) in networks.iter().zip(nic_keys(networks)).enumerate() {
            if network.user {
                continue;
            }
            let place = Place {
                file: self.name().to_owned(),
                position: None,
                field: format!("desired.networks[{index}]"),
            };
            let tap = tap_for(self.record.id, &key, network, place);
            match tap::inspect(&tap)? {
                Some(TapFault::Disconnected) => faults.push(Fault::TapDisconnected(tap)),
                // The first release did not note the namespace, so its taps may be in another.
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
            if !config
                .disks
                .iter()
                .any(|has| has.path.as_ref() == Some(&disk.path))
            {
                continue;
            }
            if let Some(location) = &disk.location
                && disk
                    .path
                    .metadata()
                    .is_ok_and(|now| now.ino() != location.inode)
            {
                faults.push(Fault::DiskReplaced(disk.path.clone()));
            }
            if disk.path.try_exists().is_ok_and(|exists| !exists) {
                faults.push(Fault::DiskGone(disk.path));
            }
        }
        faults
    }
}
