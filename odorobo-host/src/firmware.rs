//! Finds UEFI firmware for Cloud Hypervisor, where Odorobo or a distribution's package has put it.

use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::Error;
use odorobo_model::plan::Firmware;
use odorobo_model::values::Arch;

use crate::env::Dirs;

const DOWNLOADS: &str = "https://github.com/cloud-hypervisor/edk2/releases";

/// Looks for firmware. If there is none, it is expected in the state folder, where Odorobo puts it.
pub fn find(dirs: &Dirs, arch: Arch) -> Firmware {
    let names = file_names(arch);
    let folders = folders(dirs, arch);
    for name in names {
        for folder in &folders {
            let path = folder.join(name);
            if path.is_file() {
                return Firmware::Found(path);
            }
        }
    }
    let shown: Vec<_> = folders
        .iter()
        .map(|folder| folder.join(names[0]).display().to_string())
        .collect();
    let mut message = format!(
        "no kernel or firmware is named, and there is no firmware at {}",
        shown.join(", ")
    );
    for name in &names[1..] {
        message.push_str(&format!(", nor a {name} in those folders"));
    }
    let expected = dirs.state.join(names[0]);
    Firmware::Missing {
        error: Error::host(message).fix(how_to_get(&expected, arch)),
        expected,
    }
}

/// The names that the firmware may have. The first is the name of the download. Upstream's packages
/// use the second on x86_64 too.
fn file_names(arch: Arch) -> &'static [&'static str] {
    match arch {
        Arch::X86_64 => &["CLOUDHV.fd", "CLOUDHV_EFI.fd"],
        Arch::Aarch64 | Arch::Riscv64 => &["CLOUDHV_EFI.fd"],
    }
}

fn folders(dirs: &Dirs, arch: Arch) -> Vec<PathBuf> {
    // No package puts this firmware in the edk2 folders. They are searched because an existing VM
    // may boot from a file that its operator put there.
    let of_one_arch: &[&str] = match arch {
        Arch::X86_64 => &["/usr/share/edk2/ovmf", "/usr/share/cloudhv-efi-x86-64"],
        Arch::Aarch64 => &["/usr/share/edk2/aarch64", "/usr/share/cloudhv-efi-aarch64"],
        Arch::Riscv64 => &[],
    };
    let system_state = Dirs::system().state;
    let mut folders = vec![dirs.state.clone()];
    if dirs.state != system_state {
        folders.push(system_state);
    }
    folders.push("/usr/share/cloud-hypervisor".into());
    folders.extend(of_one_arch.iter().map(PathBuf::from));
    folders
}

fn how_to_get(expected: &Path, arch: Arch) -> String {
    if arch == Arch::Riscv64 {
        return "set boot.kernel, or boot.firmware to a build of your own: none is published for \
            riscv64"
            .to_owned();
    }
    format!(
        "download {} from {DOWNLOADS}, and save it as {}; or set boot.firmware or boot.kernel",
        file_names(arch)[0],
        expected.display()
    )
}
