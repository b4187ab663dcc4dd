//! The folders in which a host keeps its VMs.

use std::path::PathBuf;
use std::sync::Arc;

use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_host::removal::{self, Disks};
use odorobo_model::diagnostic as model;
use odorobo_model::values::VmId;

use crate::error::Error;
use crate::inputs::Inputs;
use crate::manifest::Manifest;

/// A host's state folder and runtime folder. `ch-odorobo` sees the same VMs if it uses the same two.
#[derive(Clone, Debug)]
pub struct Host {
    env: Arc<Environment>,
}

impl Host {
    /// Names the folders, and creates nothing yet. A server's are `/var/lib/odorobo` and
    /// `/run/odorobo`.
    ///
    /// This is the only call that reads the process's environment: `PATH`, for `qemu-img`, `curl` and
    /// `passt`, and `ODOROBO_VSOCK_CID_REGISTRY`.
    ///
    /// # Errors
    ///
    /// When a folder's path is not UTF-8, or the registry there has a newer format.
    #[expect(clippy::disallowed_methods, reason = "this is the top of the library")]
    pub fn new(
        state_folder: impl Into<PathBuf>,
        runtime_folder: impl Into<PathBuf>,
    ) -> Result<Self, Error> {
        let env = Environment::read().for_library(state_folder.into(), runtime_folder.into());
        let opened = env.dirs().and_then(|dirs| Registry::open(&dirs));
        opened.map_err(Error::new)?;
        Ok(Self { env: Arc::new(env) })
    }

    /// Parses a YAML or JSON manifest, and checks it with its payloads. This changes nothing, and
    /// the VM's disks, kernel and bridges need not exist.
    ///
    /// A manifest may name any file that this process can read, as a disk or as a payload.
    ///
    /// # Errors
    ///
    /// When the manifest, a payload or a flag is wrong. The error may list several faults, but
    /// not always all of them: mending those can bring others to light.
    pub fn check(&self, manifest: &[u8], inputs: &Inputs) -> Result<Manifest, Error> {
        Manifest::check(manifest, inputs, &self.env).map_err(Error::new)
    }

    /// Releases all that a stopped VM has on this host, as `ch-odorobo rm` does: its CID, taps,
    /// sockets and logs. Its disks and snapshots stay.
    ///
    /// # Errors
    ///
    /// When there is no VM with this id, or it is running.
    pub fn remove(&self, id: &str) -> Result<(), Error> {
        remove(id, &self.env).map_err(Error::new)
    }
}

fn remove(id: &str, env: &Environment) -> model::Result<()> {
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let Some(id) = id.parse::<VmId>().ok().filter(|id| registry.has(*id)) else {
        let message = format!("there is no VM with the id {id} on this host");
        return Err(model::Error::not_found(message).fix("give the id of `Manifest::id`"));
    };
    registry.check_not_in_transit(id)?;
    removal::remove(&registry, id, Disks::Keep, &dirs)?;
    Ok(())
}
