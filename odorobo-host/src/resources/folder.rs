//! Creates and removes a VM's runtime folder.

use std::fs;

use odorobo_model::diagnostic::Result;
use odorobo_model::plan::VmFolder;

use crate::files;

pub fn create(folder: &VmFolder) -> Result<()> {
    let made = [folder.runtime(), folder.path()]
        .into_iter()
        .try_for_each(files::private_folder);
    made.map_err(|error| error.fix("set ODOROBO_RUNTIME_DIR to a folder of your own"))
}

/// Removes the files that we and the VMM make here, and the folder unless it holds anything else.
pub fn remove(folder: &VmFolder) -> Result<()> {
    for name in files::names_in(folder.path())? {
        let of_passt = name.starts_with("passt")
            && [".sock", ".repair", ".log", ".pid"]
                .iter()
                .any(|end| name.ends_with(end));
        if of_passt || ["ch.sock.lock", "console.log", "vmm.log"].contains(&&*name) {
            files::remove(&folder.path().join(name))?;
        }
    }
    let _ = fs::remove_dir(folder.path());
    Ok(())
}
