//! Checks that the VMM can run the guest's firmware, architecture and operating system.

use crate::config::Section;
use crate::report::{ImportReport, Subject};

const WINDOWS_OSTYPES: [&str; 9] = [
    "wxp", "w2k", "w2k3", "w2k8", "wvista", "win7", "win8", "win10", "win11",
];

/// Whether the guest's `ostype` is a version of Windows.
pub fn is_windows(keys: &Section) -> bool {
    keys.get("ostype")
        .is_some_and(|ostype| WINDOWS_OSTYPES.contains(&ostype.value.as_str()))
}

/// Reports on `bios`, even if it is absent, because the VMM lacks the default, SeaBIOS.
pub fn report_bios(keys: &Section, assume_uefi: bool, report: &mut ImportReport) {
    let (bios, subject) = match keys.get("bios") {
        Some(setting) => (setting.value.as_str(), Subject::from(setting)),
        None => ("seabios", Subject::new("bios", None)),
    };
    match bios {
        "ovmf" => report.translated(subject, "boot through UEFI firmware"),
        "seabios" if assume_uefi => report.translated(
            subject,
            "boot through UEFI firmware in place of SeaBIOS, by --assume-uefi",
        ),
        "seabios" => report.block(
            subject,
            "the guest boots through SeaBIOS, and the VMM has only UEFI",
            "if its disk has an EFI system partition, as most cloud images do, add --assume-uefi",
        ),
        _ => report.block(subject, "is neither seabios nor ovmf", "correct it"),
    }
}

/// Reports on `arch`, which must be the architecture of the new host.
pub fn report_arch(keys: &Section, host_arch: &str, report: &mut ImportReport) {
    let Some(setting) = keys.get("arch") else {
        return;
    };
    if setting.value == host_arch {
        report.translated(setting, "the host's architecture");
    } else {
        report.block(
            setting,
            &format!("is not this host's {host_arch}, and the VMM does not emulate"),
            "import it on a host of its architecture, or for one with --drop arch",
        );
    }
}

/// Reports on `ostype`, which needs a warning if it is Windows.
pub fn report_ostype(keys: &Section, report: &mut ImportReport) {
    let Some(setting) = keys.get("ostype") else {
        return;
    };
    if is_windows(keys) {
        report.dropped_with_warning(
            setting,
            "Windows boots only if its virtio block driver starts at boot, and it gets no display",
            "install the virtio drivers and turn on remote access before the move",
        );
    } else {
        report.dropped(setting, "the VMM treats all systems alike");
    }
}
