//! Creates and removes a VM's runtime folder.

use std::fs;

use odorobo_model::diagnostic::Result;
use odorobo_model::plan::VmFolder;

use crate::files;

pub(super) fn create(folder: &VmFolder) -> Result<()> {
    for path in [folder.runtime(), folder.path()] {
        files::private_folder(path)
            .map_err(|error| error.fix("set ODOROBO_RUNTIME_DIR to a folder of your own"))?;
    }
    Ok(())
}

/// Removes the files that we and the VMM make here, but for the logs. The folder goes too, unless it
/// holds others.
pub(super) fn remove(folder: &VmFolder) -> Result<()> {
    files::remove(&folder.address_cache())?;
    files::remove(&folder.hold_note())?;
    for name in files::names_in(folder.path())? {
        if is_ours(&name) {
            files::remove(&folder.path().join(name))?;
        }
    }
    let _ = fs::remove_dir(folder.path());
    Ok(())
}

fn is_ours(name: &str) -> bool {
    if name.starts_with("passt") {
        return [".sock", ".repair", ".log", ".pid"]
            .iter()
            .any(|ending| name.ends_with(ending));
    }
    name == "ch.sock.lock"
}
