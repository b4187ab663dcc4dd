//! `rm`: releases a stopped VM's CID, seeds, sockets and taps. Its disks are never touched.

use odorobo_host::env::Environment;
use odorobo_host::launch::clear_runtime;
use odorobo_host::registry::Registry;
use odorobo_host::resources::tap;
use odorobo_model::diagnostic::{Error, Result};

use crate::{output, vmm};

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let dirs = Environment::read().dirs()?;
        let registry = Registry::open(&dirs)?;
        let id = vmm::resolve(&registry, &self.vm)?;
        let name = registry.describe(id);
        if let Some(entry) = registry.lock_existing(id)? {
            if registry.is_running(id)? {
                return Err(Error::invalid(format!("{name} is running"))
                    .fix(format!("stop it first: ch-odorobo stop {id}")));
            }
            // The entry goes last, so that an `rm` which fails can be run again.
            match entry.stored.whole() {
                Some(record) => clear_runtime(&record.folder, &record.sockets)?,
                None => clear_runtime(&dirs.vm_folder(id), &Default::default())?,
            }
            tap::remove(id, |_| true)?;
            entry.remove()?;
        }
        output::line(format!("removed {name}; its disks are untouched"))
    }
}
