//! Finds what the VMM will accept, but the user probably did not mean.

use std::path::Path;

use super::resources::Resources;
use crate::config::VmConfig;
use crate::diagnostic::Diagnostic;
use crate::lint::check_boot_hints;
use crate::release::Behaviour;
use crate::spec::Spec;
use crate::values::Arch;

pub(super) fn find(
    spec: &Spec,
    config: &VmConfig,
    resources: &Resources,
    arch: Arch,
) -> Vec<Diagnostic> {
    let payload = &config.payload;
    let mut warnings = Vec::new();

    // cloud-init takes options from each of these, and they outrank the seed.
    let hint_sources = [
        (&payload.cmdline, "desired.boot.cmdline"),
        (&config.platform.serial_number, "desired.vmm_args"),
        (&config.platform.system_serial_number, "desired.vmm_args"),
    ];
    if spec.desired.cloud_init.is_some() {
        for (text, field) in hint_sources {
            if let Some(warning) = text.as_deref().and_then(check_boot_hints) {
                warnings.push(warning.at(spec.origin.place(field)));
            }
        }
    }

    if payload.firmware.is_some() && (payload.cmdline.is_some() || payload.initramfs.is_some()) {
        let warning = Diagnostic::warning("under firmware the guest's boot loader chooses these")
            .fix("add `kernel`, or remove `cmdline` and `initramfs`");
        warnings.push(warning.at(spec.origin.place("desired.boot")));
    }

    let uses_serial_port = payload
        .cmdline
        .as_ref()
        .is_some_and(|text| text.contains("console=ttyS"));
    if Behaviour::SerialPortHangs.is_possible_on(arch) && uses_serial_port {
        let warning =
            Diagnostic::warning("on riscv64 the VMM's serial port hangs the guest, and is off")
                .fix("use console=hvc0");
        warnings.push(warning.at(spec.origin.place("desired.boot.cmdline")));
    }

    warnings.extend(nics_that_join_nothing(resources));
    if config.landlock {
        warnings.extend(sockets_that_widen_landlock(spec, config));
    }
    if Behaviour::NeedsImageType.is_possible_on(arch) {
        warnings.extend(disks_without_image_type(resources));
    }
    warnings
}

/// Warns of NICs without `bridge`, `tap` or `user`. An Odorobo cluster connects such a NIC to the
/// network that its id names, but on a single host nothing does.
fn nics_that_join_nothing(resources: &Resources) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for tap in &resources.taps {
        if tap.bridge.is_none() && !tap.named_by_user {
            let message = "this NIC joins no network: its `id` is only a name on this host";
            let fix = "add `bridge` with the name of a bridge, or `user: true`; \
                or make and connect a tap yourself, and name it in `tap`";
            warnings.push(Diagnostic::warning(message).fix(fix).at(tap.place.clone()));
        }
    }
    warnings
}

/// Warns if a console's socket shares a folder with the manifest, the kernel or a base image. The
/// VMM must be able to create the socket again, and Landlock can allow that only for the whole
/// folder.
fn sockets_that_widen_landlock(spec: &Spec, config: &VmConfig) -> Vec<Diagnostic> {
    let mut guarded = Vec::from_iter(spec.origin.path.as_deref());
    guarded.extend(config.payload.kernel.as_deref());
    for disk in &spec.desired.storage {
        guarded.extend(disk.base.as_deref());
    }
    let mut warnings = Vec::new();
    for folder in config.console_sockets().filter_map(Path::parent) {
        if let Some(file) = guarded.iter().find(|file| file.starts_with(folder)) {
            let message = format!(
                "a console's socket is in {}, so Landlock lets the VMM write all there, such as {}",
                folder.display(),
                file.display()
            );
            warnings.push(Diagnostic::warning(message).fix("give the socket a folder of its own"));
        }
    }
    warnings
}

/// Warns of each `--disk` without `image_type`. We do not detect the type ourselves, because a
/// guest can write any format's header to a raw disk.
fn disks_without_image_type(resources: &Resources) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for disk in &resources.stock_disks {
        if disk.lacks_image_type {
            let message = format!(
                "--disk gives no image_type for {}, and the VMM refuses that from v54 on",
                disk.path.display()
            );
            let mut warning =
                Diagnostic::warning(message).fix("add image_type=raw or image_type=qcow2");
            if let Some(place) = &disk.place {
                warning = warning.at(place.clone());
            }
            warnings.push(warning);
        }
    }
    warnings
}
