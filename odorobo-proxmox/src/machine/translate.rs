//! Gathers the translated keys of this module's other files into one [`Machine`].

use std::collections::BTreeSet;

use odorobo_model::values::Cid;

use super::compute::{self, Cpus};
use super::{metadata, platform, qemu_args, smbios};
use crate::config::Section;
use crate::options::Options;
use crate::report::ImportReport;

/// What the guest is called, and what it runs on.
pub struct Machine {
    /// Its name, which is also its host name.
    pub name: String,
    /// Its description, without any line that may hold the password.
    pub description: Option<String>,
    /// Its tags, which become labels.
    pub tags: BTreeSet<String>,
    /// Its numbers of CPUs.
    pub cpus: Cpus,
    /// Its memory, in MiB.
    pub memory_mib: u32,
    /// Its SMBIOS UUID, in lower case.
    pub uuid: Option<String>,
    /// The CID of its vsock device.
    pub vsock_cid: Option<Cid>,
}

/// Translates `keys`, which is the main section after `--drop`. `original` is the same before it.
pub fn translate(
    keys: &Section,
    original: &Section,
    options: &Options,
    report: &mut ImportReport,
) -> Machine {
    platform::report_bios(keys, options.assume_uefi, report);
    platform::report_arch(keys, options.arch, report);
    platform::report_ostype(keys, report);
    Machine {
        name: metadata::translate_name(keys, options.vmid, report),
        tags: metadata::translate_tags(keys, report),
        cpus: compute::translate_cpus(keys, report),
        description: metadata::translate_description(keys, original, report),
        memory_mib: compute::translate_memory(keys, report),
        uuid: smbios::translate(keys, report),
        vsock_cid: qemu_args::translate(keys, &options.drop, report),
    }
}
