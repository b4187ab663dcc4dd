//! What all resources have in common.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Child;

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::values::VmId;

use super::leftover::Leftover;
use crate::env::Environment;
use crate::files;
use crate::registry::{KnownDisk, Registry};
use crate::sys::ProcessLock;

/// Something that the host provides for a VM.
pub trait Resource {
    /// Finds what would keep the resource from being acquired or used. This changes nothing.
    fn check(&self, context: &VmContext<'_>, warnings: &mut Vec<Diagnostic>) -> Result<()>;

    /// Takes the resource. The caller has locked the VM's entry.
    ///
    /// What must stay open, and what must be removed if the start fails, is added to `holdings`
    /// as soon as it exists. So it is known even if a later step of this call fails.
    fn acquire(self, context: &VmContext<'_>, holdings: &mut Holdings) -> Result<()>;
}

/// The VM that resources are for, and the host that they are on.
pub struct VmContext<'a> {
    /// The VM.
    pub id: VmId,
    /// Whether it has a seed. No other disk may then look like one.
    pub has_seed: bool,
    /// The disks of its last start on this host.
    pub known_disks: &'a [KnownDisk],
    /// The registry, for naming a VM that is in the way.
    pub registry: &'a Registry,
    /// The environment, for finding helper programs.
    pub env: &'a Environment,
}

impl VmContext<'_> {
    /// The disk that the VM had at this path.
    pub(crate) fn known_disk(&self, path: &Path) -> Option<&KnownDisk> {
        let mut disks = self.known_disks.iter();
        let exactly = disks.clone().find(|disk| disk.path == path);
        exactly.or_else(|| disks.find(|disk| files::is_same_path(&disk.path, path)))
    }
}

/// Everything that a launch holds after it has acquired resources.
#[derive(Debug, Default)]
pub struct Holdings {
    /// The descriptors that the VMM must hold for as long as it lives. All are close-on-exec.
    pub descriptors: Vec<OwnedFd>,
    /// The locks that the VMM's process is to take on those descriptors, so that its pid can be
    /// found.
    pub(crate) process_locks: Vec<ProcessLock>,
    /// The helper programs that have been started. Each ends when one of the descriptors is closed.
    pub(crate) helpers: Vec<Child>,
    /// What stays on the host after the descriptors are closed, in the order in which it was made.
    pub leftovers: Vec<Leftover>,
}

impl Holdings {
    /// Removes the leftovers, the newest first.
    pub fn undo(&self) -> Result<()> {
        for leftover in self.leftovers.iter().rev() {
            leftover.remove()?;
        }
        Ok(())
    }
}
