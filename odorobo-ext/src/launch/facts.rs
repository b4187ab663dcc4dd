//! All that planning needs to know about the host, gathered beforehand so that planning is pure.

use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::host::dirs::{Dirs, VmFolder};
use crate::host::seed_slot::SeedSlot;
use crate::host::{firmware, volume};
use crate::manifest::Vm;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
    Riscv64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else if cfg!(target_arch = "riscv64") {
        Self::Riscv64
    } else {
        Self::X86_64
    };

    /// On riscv64, v53 panics when it is pressed.
    pub fn has_power_button(self) -> bool {
        self != Self::Riscv64
    }
}

pub struct Facts {
    pub arch: Arch,
    /// Whether a user is there to see the guest's console.
    pub terminal: bool,
    pub folder: VmFolder,
    pub slot: SeedSlot,
    /// The path of each disk in `storage`.
    pub disks: Vec<PathBuf>,
    /// For a VM that names neither kernel nor firmware. With `no_firmware`, it is where to put one.
    pub firmware: PathBuf,
    pub no_firmware: Option<Error>,
}

impl Facts {
    pub fn gather(vm: &Vm, dirs: &Dirs, terminal: bool) -> Self {
        let folder = dirs.vm_folder(vm.id);
        let is_needed = vm.desired.boot.kernel.is_none() && vm.desired.boot.firmware.is_none();
        let (firmware, no_firmware) = match is_needed.then(|| firmware::find(dirs, Arch::HOST)) {
            Some(Err((place, error))) => (place, Some(error)),
            found => (found.and_then(Result::ok).unwrap_or_default(), None),
        };
        let disks = vm
            .desired
            .storage
            .iter()
            .map(|disk| volume::path(&disk.uri, Path::new("/")))
            .collect();
        Self {
            arch: Arch::HOST,
            terminal,
            slot: SeedSlot::of(&folder),
            folder,
            disks,
            firmware,
            no_firmware,
        }
    }
}

/// Whether this process's input and output are a terminal.
pub fn at_terminal() -> bool {
    use std::io::IsTerminal;
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}
