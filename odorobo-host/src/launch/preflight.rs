//! Checks the host for all that would make the VMM fail, while failing still changes nothing.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::plan::{HostFacts, Mode, Plan};
use odorobo_model::spec::Spec;
use odorobo_model::text::shell_quote;
use odorobo_model::values::Arch;

use crate::resources::{disk, passt};
use crate::seed_image;

/// Reports every fault that it finds.
pub fn check(vm: &Spec, plan: &Plan, facts: &HostFacts) -> Result<()> {
    let mut found: Vec<Diagnostic> = Vec::new();
    let mut note = |field: Option<String>, result: Result<()>| {
        let placed = |error: Error| {
            field.iter().fold(error, |error, field| {
                error.at(vm.origin.place(&format!("desired.{field}")))
            })
        };
        found.extend(
            result
                .map_err(placed)
                .err()
                .into_iter()
                .flat_map(Error::into_diagnostics),
        );
    };

    let boot = &vm.desired.boot;
    for (name, own) in [
        ("kernel", &boot.kernel),
        ("initramfs", &boot.initramfs),
        ("firmware", &boot.firmware),
    ] {
        let Some(path) = plan.flags.text(&format!("--{name}")).map(Path::new) else {
            continue;
        };
        match &facts.no_firmware {
            // A snapshot names its own kernel or firmware.
            Some(_) if matches!(plan.mode, Mode::Restore(_)) => {}
            Some(error) if path == facts.firmware && own.is_none() => {
                note(Some("boot".into()), Err(error.clone()))
            }
            _ => note(
                (own.as_deref() == Some(path)).then(|| format!("boot.{name}")),
                check_boot_file(name, path, facts.arch),
            ),
        }
    }
    for (index, (storage, path)) in vm.desired.storage.iter().zip(&facts.disks).enumerate() {
        // A guest that resumes needs the disk that it had, never a new one.
        let checked = if disk::is_to_be_created(storage, path) && !plan.mode.resumes() {
            disk::check_creation(storage, path)
        } else {
            disk::check(storage, path).and_then(|file| check_label(vm, &file, path))
        };
        note(Some(format!("storage[{index}]")), checked);
    }
    let stock_disks = plan
        .flags
        .all("--disk")
        .skip(facts.disks.len())
        .filter_map(|options| options.get("path"));
    for path in stock_disks.filter(|path| Path::new(path) != facts.folder.seed_link()) {
        let file =
            disk::open(path.as_ref(), false).cannot(format_args!("open {path}, given to --disk"));
        note(
            None,
            file.and_then(|file| check_label(vm, &file, path.as_ref())),
        );
    }
    for (index, tap) in &plan.taps {
        note(
            Some(format!("networks[{index}]")),
            crate::resources::tap::check(tap),
        );
    }
    for (index, _) in &plan.passts {
        note(
            Some(format!("networks[{index}]")),
            passt::program().map(drop),
        );
    }
    for folder in plan
        .sockets
        .paths()
        .filter_map(Path::parent)
        .filter(|folder| *folder != facts.folder.path())
    {
        note(None, check_socket_folder(folder));
    }
    let size = plan
        .flags
        .option("--memory", "size")
        .and_then(|size| size.parse::<u64>().ok());
    if size.is_some_and(|size| size % 4096 != 0 || (1..1 << 20).contains(&size)) {
        let error = Error::host("a guest's memory is at least 1 MiB, in whole pages")
            .fix("write it with a unit, such as 512MiB");
        note(Some("compute.memory_bytes".into()), Err(error));
    }
    if plan.mode == Mode::Create {
        note(Some("boot.start".into()), check_creation(plan));
    }
    Error::check(found).map(drop)
}

fn check_boot_file(name: &str, path: &Path, arch: Arch) -> Result<()> {
    let mut magic = Vec::new();
    let read = disk::open(path, false).and_then(|file| file.take(8).read_to_end(&mut magic));
    read.cannot_at(&format!("read the {name}"), path)
        .map_err(|error| error.fix("name a file that this user can read"))?;
    let quoted = shell_quote(&path.to_string_lossy());
    let (what, fix) = match (name, arch, &magic[..]) {
        ("kernel", _, [0x1f, 0x8b, ..]) => {
            ("gzipped", format!("unpack it: gzip -dc {quoted} > Image"))
        }
        ("kernel", Arch::Aarch64 | Arch::Riscv64, [b'M', b'Z', _, _, b'z', b'i', b'm', b'g']) => (
            "a compressed EFI program",
            "extract its Image, or boot through firmware".into(),
        ),
        _ => return Ok(()),
    };
    Err(Error::host(format!(
        "the kernel {} is {what}, and the VMM loads only uncompressed ones",
        path.display()
    ))
    .fix(fix))
}

fn check_label(vm: &Spec, disk: &File, path: &Path) -> Result<()> {
    if vm.seed.is_some() && seed_image::has_seed_label(disk) {
        let error = Error::host(format!(
            "{} is labelled cidata, and the guest would see two seeds",
            path.display()
        ));
        return Err(error.fix("remove that disk, or `cloud_init`"));
    }
    Ok(())
}

fn check_socket_folder(folder: &Path) -> Result<()> {
    match rustix::fs::access(folder, rustix::fs::Access::WRITE_OK) {
        // It is created at the start.
        Err(rustix::io::Errno::NOENT) => Ok(()),
        access => access
            .cannot_at("create a socket in", folder)
            .map_err(|error| error.fix("choose a folder of this user's")),
    }
}

fn check_creation(plan: &Plan) -> Result<()> {
    let left_out = VmConfig::new(&plan.flags).left_out;
    if !left_out.is_empty() {
        let error = Error::host(format!(
            "a VM that does not boot is created from JSON, which cannot hold {}",
            left_out.join(", ")
        ));
        return Err(error.fix("correct or remove those, or let the VM boot"));
    }
    if plan.sockets.api.is_none() && super::inherited_api_socket(plan).is_none() {
        return Err(Error::host(
            "a VM that does not boot is created through an API socket with a path",
        )
        .fix("use --api-socket path="));
    }
    Ok(())
}
