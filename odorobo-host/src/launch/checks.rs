//! Checks the host for all that would make the VMM fail, while failing still changes nothing.

use std::io::Read;
use std::path::Path;

use odorobo_model::config::{Descriptor, VmConfig};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::{Firmware, Mode, StockDisk};
use odorobo_model::text::shell_quote;
use odorobo_model::values::Arch;

use super::planned::PlannedLaunch;
use crate::resources::{Resource, RuntimeFiles, VmContext, disk, disk_header};
use crate::sys;

const PAGE_SIZE: u64 = 4096;

/// Reports every fault that it finds, in one error.
pub(super) fn check(planned: &PlannedLaunch, context: &VmContext<'_>) -> Result<()> {
    check_descriptors(&planned.plan.config)?;

    let resources = &planned.plan.resources;
    let mut faults = Faults::default();
    check_boot_files(planned, &mut faults);
    for disk in &resources.disks {
        faults.note(disk.check(context));
    }
    check_stock_disks(planned, context, &mut faults);
    for tap in &resources.taps {
        faults.note(tap.check(context));
    }
    for passt in &resources.passts {
        faults.note(passt.check(context));
    }
    let runtime_files = RuntimeFiles {
        folder: &resources.folder,
        sockets: &resources.sockets,
    };
    faults.note(runtime_files.check(context));

    let origin = &planned.spec.origin;
    if let Err(error) = check_memory(&planned.plan.config) {
        faults.add(error.at(origin.place("desired.compute.memory_bytes")));
    }
    if planned.plan.mode == Mode::Create
        && let Err(error) = check_creation(planned)
    {
        faults.add(error.at(origin.place("desired.boot.start")));
    }
    faults.0.map_or(Ok(()), Err)
}

/// Gathers errors into one, which has the kind and the source of the first.
#[derive(Default)]
struct Faults(Option<Error>);

impl Faults {
    fn add(&mut self, error: Error) {
        self.0 = Some(match self.0.take() {
            Some(earlier) => earlier.followed_by(error.into_diagnostics()),
            None => error,
        });
    }

    fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.add(error);
        }
    }
}

/// This must come before we open anything that stays open. A wrong number could otherwise name a
/// file of ours, which the VMM would then write to.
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
    disk_header::open(path, false)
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

fn check_stock_disks(planned: &PlannedLaunch, context: &VmContext<'_>, faults: &mut Faults) {
    for StockDisk { path, .. } in &planned.plan.resources.stock_disks {
        let opened = disk_header::open(path, false)
            .cannot(format_args!("open {}, given to --disk", path.display()));
        faults.note(opened.and_then(|file| disk::check_not_a_seed(&file, path, context)));
    }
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
