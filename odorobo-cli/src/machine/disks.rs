//! Lists a VM's disks for a snapshot or a migration.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use odorobo_host::registry::KnownDisk;
use odorobo_host::resources::disk_header::Header;
use odorobo_model::config::{ImageType, VmConfig};
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::{DiskFormat, SEED_DISK_ID};
use odorobo_model::release::Behaviour;

use super::handle::{Machine, Vmm};

/// The stock flags of devices that keep data outside the VM's disks.
const FLAGS_WITH_OWN_DATA: [&str; 5] = ["--pmem", "--fs", "--tpm", "--device", "--user-device"];

#[derive(Clone)]
pub struct VmDisk {
    /// The disk's id in `storage`. A disk from a stock `--disk` flag has none.
    pub id: Option<String>,
    pub path: PathBuf,
    /// A format that is not qcow2 counts as raw, since its bytes are copied as they are.
    pub format: DiskFormat,
    pub is_writable: bool,
    /// The backing file that the disk's header names.
    pub base: Option<PathBuf>,
}

impl VmDisk {
    /// Reads the disk's header. If the disk comes from a stock flag, `config` gives its format.
    pub fn of(known: &KnownDisk, config: &VmConfig) -> Result<Self> {
        let is_qcow2 = config.disks.iter().any(|disk| {
            disk.path.as_ref() == Some(&known.path) && disk.image_type == Some(ImageType::Qcow2)
        });
        let by_config = if is_qcow2 {
            DiskFormat::Qcow2
        } else {
            DiskFormat::Raw
        };
        let format = known.format.unwrap_or(by_config);
        let header = Header::of_disk(&known.path, format)
            .map_err(|error| error.fix("put the disk back, or mount its filesystem; if you have changed its `uri`, start the VM once"))?;
        Ok(Self {
            id: known.id.clone(),
            path: known.path.clone(),
            format,
            is_writable: !known.read_only,
            base: header.backing_file,
        })
    }
}

impl Machine {
    /// All disks except the seed. They come from the VMM if it has a VM, and otherwise from the
    /// record.
    pub fn disks(&self, vmm: &Vmm) -> Result<Vec<VmDisk>> {
        let recorded = self.record.disks();
        let Some(config) = vmm.config() else {
            let flags = self.record.stock_flags().unwrap_or_default();
            return recorded
                .iter()
                .map(|known| VmDisk::of(known, &flags))
                .collect();
        };
        let mut disks = Vec::new();
        for disk in &config.disks {
            let id = disk.id.as_deref().unwrap_or_default();
            if id == SEED_DISK_ID {
                continue;
            }
            let Some(path) = &disk.path else {
                let message = format!(
                    "the disk {id} of {} is served by another process",
                    self.name()
                );
                return Err(
                    Error::invalid(message).fix("stop the VM, and use that program's own tools")
                );
            };
            let known = match recorded.iter().find(|known| known.path == *path) {
                Some(known) => known.clone(),
                None => KnownDisk::of_stock_flag(path.clone(), disk.readonly == Some(true)),
            };
            self.check_still_in_place(&known)?;
            disks.push(VmDisk::of(&known, config)?);
        }
        Ok(disks)
    }

    /// Fails if the path no longer leads to the file that the running VM has open.
    pub fn check_still_in_place(&self, known: &KnownDisk) -> Result<()> {
        let Some(location) = &known.location else {
            return Ok(());
        };
        if let Ok(file) = known.path.metadata()
            && file.ino() == location.inode
        {
            return Ok(());
        }
        let message = format!(
            "{} is no longer the file that {} has open",
            known.path.display(),
            self.name()
        );
        Err(Error::conflict(message).fix("put that file back; `ch-odorobo doctor` says more"))
    }

    /// Returns a writable qcow2 disk, if this VMM may not flush such a disk at a pause. A copy of
    /// the disk would then miss some writes, unless the guest is frozen first.
    pub fn disk_that_needs_freeze<'a>(&self, disks: &'a [VmDisk]) -> Option<&'a VmDisk> {
        let disk = disks
            .iter()
            .find(|disk| disk.is_writable && disk.format == DiskFormat::Qcow2)?;
        if self.vmm_has(Behaviour::PauseLeavesQcow2Unflushed) == Some(false) {
            return None;
        }
        Some(disk)
    }

    /// Warns of each kind of device whose data is on no disk, and so is left out of a copy.
    pub fn warnings_of_other_data(&self) -> Vec<Diagnostic> {
        let arguments = self.record.stock_flags().unwrap_or_default().to_arguments();
        let mut warnings = Vec::new();
        for flag in FLAGS_WITH_OWN_DATA {
            if arguments
                .iter()
                .any(|word| word.split('=').next() == Some(flag))
            {
                let message = format!("what {} keeps on its {flag} is left out", self.name());
                warnings.push(Diagnostic::warning(message).fix("copy that by other means"));
            }
        }
        warnings
    }
}
