//! What a test needs beyond the packages that `scripts/setup` installs.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use super::Cmd;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The VMM, on this machine's own KVM.
    Vmm,
    /// The VMM, within a QEMU guest that has KVM. The test runs there, as root.
    Nested,
    /// The test runs as root within a QEMU guest, for a kernel with what the host's may lack.
    OwnKernel,
    /// The Debian guest, which takes long to build and to boot for another architecture.
    Debian,
    /// UEFI firmware for the VMM.
    Firmware,
    /// The Proxmox samples, which are not part of the repository.
    Samples,
    Root,
    /// An x86_64 machine, and no qemu-user.
    Native,
}

fn is_emulated() -> bool {
    static MACHINE: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| Cmd::new("uname").arg("-m").ok());
    MACHINE.trim() != ARCH
}

/// The folder of the stock `cloud-hypervisor` and `ch-remote` for this architecture.
pub fn installed_vmm() -> Option<PathBuf> {
    let named =
        std::env::var_os(format!("ODOROBO_TEST_VMM_{}", ARCH.to_uppercase())).map(PathBuf::from);
    let path = std::env::var_os("PATH")
        .filter(|_| !is_emulated())
        .unwrap_or_default();
    let has_both = |folder: &PathBuf| {
        ["cloud-hypervisor", "ch-remote"]
            .iter()
            .all(|name| folder.join(name).is_file())
    };
    named.or_else(|| std::env::split_paths(&path).find(has_both))
}

pub fn installed_firmware() -> Option<PathBuf> {
    let packaged = Some(PathBuf::from("/usr/share/cloudhv-efi-x86-64/CLOUDHV.fd"))
        .filter(|path| path.exists());
    std::env::var_os("ODOROBO_TEST_FIRMWARE")
        .map(PathBuf::from)
        .or(packaged)
}

impl Need {
    pub fn obstacle(&self) -> Option<String> {
        let obstacle = match self {
            Self::Vmm | Self::Nested if installed_vmm().is_none() => {
                return Some(format!("no VMM is installed for {ARCH}"));
            }
            Self::Vmm | Self::Native | Self::OwnKernel if is_emulated() || ARCH != "x86_64" => {
                "it runs natively on x86_64 only"
            }
            Self::Vmm
                if rustix::fs::access(Path::new("/dev/kvm"), rustix::fs::Access::WRITE_OK)
                    .is_err() =>
            {
                "there is no /dev/kvm"
            }
            Self::Debian | Self::Nested
                if is_emulated() && std::env::var_os("ODOROBO_TEST_ALL").is_none() =>
            {
                "it is slow under emulation; scripts/test --all runs it"
            }
            Self::Firmware if installed_firmware().is_none() => "no firmware is installed",
            Self::Samples if !crate::cli::proxmox::samples().is_dir() => {
                "ODOROBO_TEST_SAMPLES names no folder"
            }
            Self::Root if !rustix::process::geteuid().is_root() => "it needs root",
            _ => return None,
        };
        Some(obstacle.into())
    }
}
