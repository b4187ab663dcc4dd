//! Runs the steps of a translation in order.

use odorobo_model::values::VmId;

use crate::config::Config;
use crate::guest::Guest;
use crate::options::{Options, ReadFile};
use crate::report::ImportReport;
use crate::{cloud_init, disks, drop_flag, machine, nics, untranslated};

/// Translates a guest's config, and adds an entry to `report` for each of its keys.
///
/// The guest that is returned is complete only if the report has no blocker.
pub fn translate(
    config: &Config,
    options: &Options,
    read: ReadFile<'_>,
    report: &mut ImportReport,
) -> Guest {
    let keys = drop_flag::apply(&config.main, &options.drop, report);
    let machine = machine::translate(&keys, &config.main, options, report);
    let drives = disks::translate(&keys, options.vmid, &options.storages, report);
    let nics = nics::translate(&keys, report);
    let seed = match drives.cloud_init {
        Some(drive) => {
            let sources = cloud_init::Sources { options, read };
            let seed = cloud_init::translate(config, &keys, drive, &sources, report);
            Some(seed)
        }
        None => {
            cloud_init::report_without_drive(config, &keys, options, report);
            nics::warn_of_new_names(&keys, &[], report);
            None
        }
    };
    untranslated::report_keys(&keys, report);
    untranslated::report_other_lines(config, report);

    Guest {
        vmid: options.vmid,
        id: vm_id(config, options.vmid),
        machine,
        disks: drives.disks,
        nics,
        seed,
    }
}

/// Derives the VM's id, which is the same at every import.
///
/// The VMID alone would not do, because every cluster has a VM 100. The SMBIOS UUID tells those
/// apart, and it counts even if `--drop` names it.
fn vm_id(config: &Config, vmid: u32) -> VmId {
    let uuid = machine::smbios_uuid(&config.main).unwrap_or_default();
    VmId::derived("proxmox", &format!("{vmid} {uuid}"))
}
