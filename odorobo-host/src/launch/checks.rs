//! Checks the host for all that would make the VMM fail, while failing still changes nothing.

use std::io::Read;
use std::path::Path;

use odorobo_model::config::{Descriptor, VmConfig};
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::diff::Medium;
use odorobo_model::plan::{DiskImage, Firmware, Mode};
use odorobo_model::text::shell_quote;
use odorobo_model::values::Arch;

use super::disk_checks::DiskChecker;
use super::faults::Faults;
use super::planned::PlannedLaunch;
use crate::env::Environment;
use crate::registry::{KnownDisk, Leniency, Record};
use crate::resources::{
    Resource, RuntimeFiles, VmContext, disk_growth, disk_header, disk_history, qemu_img,
};
use crate::sys;

const PAGE_SIZE: u64 = 4096;

/// What the checks of a start have found.
#[derive(Default)]
pub struct Rehearsal {
    /// Why the start would be refused.
    pub refusal: Option<Error>,
    /// A warning for each disk that it would create in the place of another.
    pub replacements: Vec<Diagnostic>,
    /// Findings that do not stop a start but may be mistakes: a file that a stopped VM also uses,
    /// and a new disk that appears while another is dropped.
    pub risks: Vec<Diagnostic>,
}

impl PlannedLaunch {
    /// Makes the checks of a start, without starting or fetching. `record` is the VM's, if it has one.
    pub fn rehearse(
        &self,
        record: Option<&Record>,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Rehearsal {
        // Only the program that starts the VM has the descriptors that its flags name.
        if !self.plan.config.descriptors().is_empty() {
            return Rehearsal::default();
        }
        let known_disks = record.map(Record::disks).unwrap_or_default();
        let context = self.context(&known_disks, env);
        let mut leniency = record
            .map(|record| record.leniency(&self.spec))
            .unwrap_or_default();
        let mut refusal = check(self, &context, &mut leniency, warnings).err();
        if refusal.is_none() && !self.disks_to_grow(record).is_empty() {
            refusal = qemu_img::program(env).err();
        }
        let mut risks = leniency.risks;
        risks.extend(disk_history::suspect_new_id(
            &self.plan.resources.disks,
            &context,
        ));
        let disks = self.plan.resources.disks.iter();
        Rehearsal {
            refusal,
            replacements: disks
                .filter_map(|disk| disk_history::foretell_replacement(disk, &context))
                .collect(),
            risks,
        }
    }

    /// The disks that this start grows, each with its new size. A restored or migrated guest would
    /// not notice a new size, so its disks are not grown.
    pub fn disks_to_grow(&self, record: Option<&Record>) -> Vec<(&DiskImage, u64)> {
        let mut disks = Vec::new();
        for image in &self.plan.resources.disks {
            if !self.plan.mode.resumes()
                && let Some(growth) = disk_growth::wanted(image, record)
                && growth.medium != Medium::GrownByOwner
            {
                disks.push((image, growth.to));
            }
        }
        disks
    }
}

/// Checks the host, and reports all faults in one error. On success, returns what the record is to
/// store about each disk.
pub(super) fn check(
    planned: &PlannedLaunch,
    context: &VmContext<'_>,
    leniency: &mut Leniency,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<KnownDisk>> {
    let plan = &planned.plan;
    check_descriptors(&plan.config)?;

    let resources = &plan.resources;
    let mut faults = Faults::default();
    check_boot_files(planned, &mut faults);
    let disks = DiskChecker {
        plan,
        context,
        leniency,
        warnings,
    }
    .check_all(&mut faults);
    for tap in &resources.taps {
        faults.note(tap.check(context, warnings));
    }
    for passt in &resources.passts {
        faults.note(passt.check(context, warnings));
    }
    let runtime_files = RuntimeFiles {
        folder: &resources.folder,
        sockets: &resources.sockets,
    };
    faults.note(runtime_files.check(context, warnings));

    let origin = &planned.spec.origin;
    if let Err(error) = check_memory(&plan.config) {
        faults.add(error.at(origin.place("desired.compute.memory_bytes")));
    }
    if plan.mode == Mode::Create
        && let Err(error) = check_creation(planned)
    {
        faults.add(error.at(origin.place("desired.boot.start")));
    }
    faults.into_result()?;
    Ok(disks)
}

/// Checks that the descriptors which the flags name are open. This must run before the launch opens
/// any file that it keeps. Otherwise a wrong number could name such a file, and the VMM would write
/// to it.
fn check_descriptors(config: &VmConfig) -> Result<()> {
    for Descriptor { flag, number } in config.descriptors() {
        if !sys::is_open(number) {
            return Err(Error::invalid(format!(
                "{flag} names descriptor {number}, which is not open"
            ))
            .fix("open it in the program that starts the VMM, without close-on-exec"));
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BootFile {
    Kernel,
    Initramfs,
    Firmware,
}

impl BootFile {
    /// Its field in the manifest's `boot`.
    fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Initramfs => "initramfs",
            Self::Firmware => "firmware",
        }
    }
}

fn check_boot_files(planned: &PlannedLaunch, faults: &mut Faults) {
    let origin = &planned.spec.origin;
    let in_manifest = &planned.spec.desired.boot;
    let payload = &planned.plan.config.payload;
    let missing_firmware = match &planned.facts.firmware {
        Some(Firmware::Missing { expected, error }) => Some((expected, error)),
        Some(Firmware::Found(_)) | None => None,
    };
    // A snapshot names its own kernel or firmware, so the host need have none.
    if missing_firmware.is_some() && matches!(planned.plan.mode, Mode::Restore(_)) {
        return;
    }

    for (file, path, path_in_manifest) in [
        (BootFile::Kernel, &payload.kernel, &in_manifest.kernel),
        (
            BootFile::Initramfs,
            &payload.initramfs,
            &in_manifest.initramfs,
        ),
        (BootFile::Firmware, &payload.firmware, &in_manifest.firmware),
    ] {
        let Some(path) = path else {
            continue;
        };
        if let Some((expected, error)) = missing_firmware
            && path == expected
            && path_in_manifest.is_none()
        {
            faults.add(error.clone().at(origin.place("desired.boot")));
        } else if let Err(mut error) = check_boot_file(file, path, planned.facts.arch) {
            // A path from a stock flag has no place in the manifest.
            if path_in_manifest.as_ref() == Some(path) {
                let field = format!("desired.boot.{}", file.name());
                error = error.at(origin.place(&field));
            }
            faults.add(error);
        }
    }
}

fn check_boot_file(file: BootFile, path: &Path, arch: Arch) -> Result<()> {
    let mut magic = Vec::new();
    disk_header::open(path)
        .and_then(|opened| opened.take(8).read_to_end(&mut magic))
        .cannot_at(&format!("read the {}", file.name()), path)
        .map_err(|error| error.fix("name a file that this user can read"))?;
    if file != BootFile::Kernel {
        return Ok(());
    }

    let is_compressed = |how: &str| {
        Error::invalid(format!(
            "the kernel {} is {how}, and the VMM loads only uncompressed ones",
            path.display()
        ))
    };
    if magic.starts_with(b"\x1f\x8b") {
        let quoted = shell_quote(&path.to_string_lossy());
        return Err(is_compressed("gzipped").fix(format!("unpack it: gzip -dc {quoted} > Image")));
    }
    let is_efi_zboot = magic.starts_with(b"MZ") && magic.get(4..) == Some(b"zimg");
    if is_efi_zboot && arch != Arch::X86_64 {
        return Err(is_compressed("a compressed EFI program")
            .fix("extract its Image, or boot through firmware"));
    }
    Ok(())
}

/// Catches a size whose unit was forgotten. The VMM judges the others.
fn check_memory(config: &VmConfig) -> Result<()> {
    let Some(size) = config.memory.size_without_unit() else {
        return Ok(());
    };
    // A size of 0 is how the VMM is told that memory zones follow.
    let is_too_small = size != 0 && size < 1 << 20;
    if is_too_small || size % PAGE_SIZE != 0 {
        return Err(
            Error::invalid("a guest's memory is at least 1 MiB, in whole pages")
                .fix("write it with a unit, such as 512MiB"),
        );
    }
    Ok(())
}

/// Checks that a VM with `boot.start: false` can be created through the API.
fn check_creation(planned: &PlannedLaunch) -> Result<()> {
    let left_out = planned.plan.config.to_json().left_out;
    if !left_out.is_empty() {
        let left_out = left_out.join(", ");
        let message =
            format!("a VM that does not boot is created from JSON, which cannot hold {left_out}");
        return Err(Error::invalid(message).fix("correct or remove those, or let the VM boot"));
    }
    if planned.api_socket().is_none() {
        let message = "a VM that does not boot is created through an API socket with a path";
        return Err(Error::invalid(message).fix("use --api-socket path="));
    }
    Ok(())
}
