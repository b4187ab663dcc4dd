//! Where Odorobo and the distributions put UEFI firmware for Cloud Hypervisor.

use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::Error;
use odorobo_model::plan::Firmware;
use odorobo_model::values::Arch;

use crate::env::Dirs;

const HOW_TO_INSTALL: &str = "install your distribution's EDK II build for Cloud Hypervisor \
    (cloudhv-efi-x86-64 on Debian), or set boot.firmware or boot.kernel";

/// Looks for firmware. If there is none, it is expected in the state folder, where Odorobo puts it.
pub fn find(dirs: &Dirs, arch: Arch) -> Firmware {
    let places = places(dirs, arch);
    if let Some(found) = places.iter().find(|place| place.is_file()) {
        return Firmware::Found(found.clone());
    }
    let shown: Vec<_> = places
        .iter()
        .map(|place| place.display().to_string())
        .collect();
    let message = format!(
        "no kernel or firmware is named, and there is no firmware at {}",
        shown.join(", ")
    );
    Firmware::Missing {
        expected: dirs.state.join(file_name(arch)),
        error: Error::host(message).fix(HOW_TO_INSTALL),
    }
}

fn file_name(arch: Arch) -> &'static str {
    match arch {
        Arch::X86_64 => "CLOUDHV.fd",
        Arch::Aarch64 | Arch::Riscv64 => "CLOUDHV_EFI.fd",
    }
}

fn places(dirs: &Dirs, arch: Arch) -> Vec<PathBuf> {
    let of_packages: &[&str] = match arch {
        Arch::X86_64 => &["/usr/share/edk2/ovmf", "/usr/share/cloudhv-efi-x86-64"],
        Arch::Aarch64 => &["/usr/share/edk2/aarch64", "/usr/share/cloudhv-efi-aarch64"],
        Arch::Riscv64 => &[],
    };
    let system_state = Dirs::system().state;
    let mut folders = vec![dirs.state.as_path()];
    if dirs.state != system_state {
        folders.push(&system_state);
    }
    folders.push(Path::new("/usr/share/cloud-hypervisor"));
    folders.extend(of_packages.iter().map(Path::new));
    folders
        .iter()
        .map(|folder| folder.join(file_name(arch)))
        .collect()
}
