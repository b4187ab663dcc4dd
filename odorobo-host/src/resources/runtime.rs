//! A VM's runtime folder and the paths of its sockets, as a resource.

use std::path::Path;

use odorobo_model::diagnostic::{Context, Diagnostic, Error, ErrorKind, Result};
use odorobo_model::plan::{Sockets, VmFolder};
use odorobo_model::values::VmId;
use rustix::fs::Access;
use rustix::io::Errno;

use super::folder;
use super::leftover::Leftover;
use super::presence::STOP_UNREGISTERED;
use super::reservation::{CanonicalPaths, Reservation};
use super::resource::{Holdings, Resource, VmContext};
use crate::files;
use crate::monitor_lock::MonitorLock;
use crate::registry::Stored;

/// A VM's runtime folder, and the paths that its VMM will listen on.
pub struct RuntimeFiles<'a> {
    /// The folder.
    pub folder: &'a VmFolder,
    /// The sockets, which the user may have put outside that folder.
    pub sockets: &'a Sockets,
}

impl Resource for RuntimeFiles<'_> {
    fn check(&self, _: &VmContext<'_>, _: &mut Vec<Diagnostic>) -> Result<()> {
        let mut faults = Vec::new();
        for folder in self.sockets.paths().filter_map(Path::parent) {
            if folder != self.folder.path()
                && let Err(error) = check_writable(folder)
            {
                faults.extend(error.into_diagnostics());
            }
        }
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Error::from_all(ErrorKind::Host, faults))
        }
    }

    fn acquire(self, context: &VmContext<'_>, holdings: &mut Holdings) -> Result<()> {
        holdings
            .leftovers
            .push(Leftover::EmptyFolder(self.folder.clone()));
        folder::create(self.folder)?;

        let mut reservation = Reservation::new(self.folder.runtime())?;
        // Reserve the default API socket first. That proves that no VMM is using this folder, not
        // even one that the registry does not know, so the files in it are safe to remove.
        let default_api = self.folder.api_socket();
        if !reservation.take(&default_api)? {
            let socket = default_api.display();
            let message = format!("the socket {socket} is in use, so this VM is already running");
            return Err(Error::conflict(message).fix(STOP_UNREGISTERED));
        }
        // The last run's monitor may still listen on the console's socket.
        MonitorLock::of(self.folder).clear()?;
        files::remove(&self.folder.address_cache())?;
        for path in self.sockets.paths().filter(|path| *path != default_api) {
            if let Some(folder) = path.parent()
                && folder != self.folder.path()
                && !folder.exists()
            {
                files::private_folder(folder)?;
            }
            if !reservation.take(path)? {
                let holder = describe_holder(path, context);
                let message = format!("the socket {} is in use by {holder}", path.display());
                return Err(Error::conflict(message)
                    .fix("give each VM a path of its own, or leave it to the default"));
            }
        }
        holdings
            .process_locks
            .push(reservation.process_lock(self.folder));
        holdings.descriptors.push(reservation.into());
        holdings
            .leftovers
            .push(Leftover::Folder(self.folder.clone()));
        holdings
            .leftovers
            .push(Leftover::Sockets(self.sockets.clone()));
        Ok(())
    }
}

fn check_writable(folder: &Path) -> Result<()> {
    match rustix::fs::access(folder, Access::WRITE_OK) {
        // A folder that is absent is created at the start.
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error)
            .cannot_at("create a socket in", folder)
            .map_err(|error| error.fix("choose a folder of this user's")),
    }
}

fn describe_holder(socket: &Path, context: &VmContext<'_>) -> String {
    for id in context.registry.ids().unwrap_or_default() {
        if id != context.id && listens_on(id, socket, context) {
            return format!("the VM {}", context.registry.describe(id));
        }
    }
    "another process".to_owned()
}

fn listens_on(id: VmId, socket: &Path, context: &VmContext<'_>) -> bool {
    let Ok(Stored::Valid(record)) = context.registry.read(id) else {
        return false;
    };
    let mut canonical = CanonicalPaths::default();
    let socket = canonical.of(socket);
    let has_path = record
        .launched
        .sockets
        .paths()
        .any(|path| canonical.of(path) == socket);
    has_path && context.registry.is_leased(id).unwrap_or(false)
}
