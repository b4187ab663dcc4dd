//! Finds what the VMM will accept, but the user probably did not mean.

use crate::config::VmConfig;
use crate::diagnostic::Diagnostic;
use crate::lint::check_boot_hints;
use crate::spec::Spec;
use crate::values::Arch;

pub(super) fn find(spec: &Spec, config: &VmConfig, arch: Arch) -> Vec<Diagnostic> {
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
    if arch == Arch::Riscv64 && uses_serial_port {
        let warning =
            Diagnostic::warning("on riscv64 the VMM's serial port hangs the guest, and is off")
                .fix("use console=hvc0");
        warnings.push(warning.at(spec.origin.place("desired.boot.cmdline")));
    }
    warnings
}
