//! Releases a stopped VM's CID, seeds, sockets and taps. Its disks are never touched.

use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_host::resources::{self, presence};
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::plan::Sockets;

use crate::machine::{self, Named};

/// Removes the VM, even one whose record is damaged, and returns what a message should call it.
pub fn remove(vm: Named<'_>, env: &Environment, warnings: &mut Vec<Diagnostic>) -> Result<String> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let id = machine::resolve(&registry, vm, env, warnings)?;
    let name = registry.describe(id);
    let Some(entry) = registry.lock_existing(id)? else {
        // Another `rm` was faster.
        return Ok(name);
    };
    let is_running = match entry.stored().valid() {
        Some(record) => presence::is_running(&registry, record)?,
        None => registry.is_leased(id)?,
    };
    if is_running {
        return Err(Error::conflict(format!("{name} is running"))
            .fix(format!("stop it first: ch-odorobo stop {id}")));
    }
    match entry.stored().valid() {
        Some(record) => {
            resources::remove_all_of(id, &record.launched.folder, &record.launched.sockets)?
        }
        None => resources::remove_all_of(id, &dirs.vm_folder(id), &Sockets::default())?,
    }
    // The entry goes last, so that an `rm` which fails can be run again.
    entry.remove()?;
    Ok(name)
}
