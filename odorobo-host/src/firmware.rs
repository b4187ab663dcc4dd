//! Where Odorobo and the distributions put UEFI firmware for Cloud Hypervisor.

use std::path::PathBuf;

use odorobo_model::diagnostic::Error;
use odorobo_model::values::Arch;

use crate::env::Dirs;

fn places(dirs: &Dirs, arch: Arch) -> Vec<PathBuf> {
    let (name, packaged): (_, &[_]) = match arch {
        Arch::X86_64 => (
            "CLOUDHV.fd",
            &[
                "/usr/share/edk2/ovmf/CLOUDHV.fd",
                "/usr/share/cloudhv-efi-x86-64/CLOUDHV.fd",
            ],
        ),
        Arch::Aarch64 => (
            "CLOUDHV_EFI.fd",
            &[
                "/usr/share/edk2/aarch64/CLOUDHV_EFI.fd",
                "/usr/share/cloudhv-efi-aarch64/CLOUDHV_EFI.fd",
            ],
        ),
        Arch::Riscv64 => ("CLOUDHV_EFI.fd", &[]),
    };
    let mut places = vec![
        dirs.state.join(name),
        PathBuf::from("/var/lib/odorobo").join(name),
    ];
    places.dedup();
    places.push(PathBuf::from("/usr/share/cloud-hypervisor").join(name));
    places.extend(packaged.iter().map(PathBuf::from));
    places
}

/// The first firmware that exists. The error comes with the place where Odorobo would put it.
pub fn find(dirs: &Dirs, arch: Arch) -> Result<PathBuf, (PathBuf, Error)> {
    let mut places = places(dirs, arch);
    if let Some(found) = places.iter().find(|place| place.is_file()) {
        return Ok(found.clone());
    }
    let list: Vec<_> = places
        .iter()
        .map(|place| place.display().to_string())
        .collect();
    let error = Error::host(format!(
        "no kernel or firmware is named, and there is no firmware at {}",
        list.join(", ")
    ));
    let fix = "install your distribution's EDK II build for Cloud Hypervisor (cloudhv-efi-x86-64 on Debian), \
               or set boot.firmware or boot.kernel";
    Err((places.swap_remove(0), error.fix(fix)))
}
