//! How the VMM gets its VM: by booting it, through the API, from a snapshot or from another host.

use std::path::PathBuf;

use super::inputs::{Incoming, StartOptions};
use crate::config::Restore;
use crate::diagnostic::{Error, Result};
use crate::spec::Spec;

/// How the VMM gets its VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It boots the VM that its arguments describe.
    Boot,
    /// It creates the VM without booting it, for `boot.start: false`. The VMM has no flag for that,
    /// so the VM is created through the API.
    Create,
    /// It restores the snapshot in this folder.
    Restore(PathBuf),
    /// It waits for a migration.
    Incoming(Incoming),
}

impl Mode {
    /// Whether the VM's configuration comes from elsewhere, with a guest that has already booted.
    pub fn resumes(&self) -> bool {
        matches!(self, Self::Restore(_) | Self::Incoming(_))
    }

    pub(super) fn choose(spec: &Spec, options: &StartOptions) -> Result<Self> {
        let mode = match (options.incoming, &options.stock_flags.restore) {
            (Some(_), Some(_)) => {
                let error = Error::usage("--odorobo-incoming cannot stand beside --restore");
                return Err(error.fix("keep one"));
            }
            (Some(incoming), None) => Self::Incoming(incoming),
            (None, Some(restore)) => Self::Restore(snapshot_folder(restore)?),
            (None, None) if spec.desired.boot.start == Some(false) => Self::Create,
            (None, None) => Self::Boot,
        };
        if mode.resumes()
            && let Some(flag) = options.stock_flags.first_vm_flag()
        {
            let message =
                format!("{flag} describes a VM, and a restored or migrated VM brings its own");
            return Err(Error::usage(message).fix("remove it"));
        }
        if let Some(incoming) = options.incoming {
            check_incoming_cid(spec, incoming)?;
        }
        Ok(mode)
    }
}

fn snapshot_folder(restore: &Restore) -> Result<PathBuf> {
    let url = restore.source_url.as_deref().unwrap_or_default();
    match url.strip_prefix("file://") {
        Some(folder) => Ok(folder.into()),
        None => Err(Error::usage("--restore needs a snapshot's folder")
            .fix("write source_url=file:///PATH")),
    }
}

fn check_incoming_cid(spec: &Spec, incoming: Incoming) -> Result<()> {
    let Some(cid) = incoming.cid else {
        return Ok(());
    };
    let Some(vsock) = &spec.desired.vsock else {
        return Err(Error::invalid(
            "--odorobo-incoming names a CID, and the manifest has no `vsock`",
        ));
    };
    if let Some(own) = vsock.guest_cid
        && own != cid
    {
        let message = format!("--odorobo-incoming names CID {cid}, and the manifest {own}");
        return Err(Error::invalid(message).fix("make them agree"));
    }
    Ok(())
}
