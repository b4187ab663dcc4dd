//! All that planning needs to know about the host, gathered beforehand so that planning is pure.

use std::path::Path;

use odorobo_model::plan::HostFacts;
use odorobo_model::spec::Spec;
use odorobo_model::values::Arch;

use crate::env::Dirs;
use crate::firmware;
use crate::resources::seed_slot::SeedSlot;
use crate::resources::volume;

pub fn gather_facts(vm: &Spec, dirs: &Dirs, terminal: bool) -> HostFacts {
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
    HostFacts {
        arch: Arch::HOST,
        terminal,
        seed_images: SeedSlot::of(&folder).images,
        folder,
        disks,
        firmware,
        no_firmware,
    }
}

/// Whether this process's input and output are a terminal.
pub fn at_terminal() -> bool {
    use std::io::IsTerminal;
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}
