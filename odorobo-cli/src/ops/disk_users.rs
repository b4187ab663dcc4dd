//! Finds the VMs that depend on a file, so that a command does not overwrite it.

use std::path::Path;

use odorobo_host::files::is_same_path;
use odorobo_host::registry::{Record, Registry, Role};
use odorobo_model::diagnostic::Result;
use odorobo_model::values::VmId;

/// A registered VM, other than `except`, that has this file as a disk or as the base of one.
pub fn find_user(registry: &Registry, path: &Path, except: Option<VmId>) -> Result<Option<Record>> {
    for role in [Role::Writer, Role::Reader] {
        for vm in registry.candidates(role, path)? {
            if Some(vm.id) != except && uses(&vm, path) {
                return Ok(Some(vm));
            }
        }
    }
    Ok(None)
}

fn uses(vm: &Record, path: &Path) -> bool {
    let disks = vm.disks();
    let mut files = disks.iter().flat_map(|disk| disk.files());
    files.any(|(file, _)| is_same_path(file, path))
}
