//! What a migration is asked to do, and what it has done.

use std::path::PathBuf;
use std::time::Duration;

use odorobo_model::values::VmId;

pub struct Options {
    /// The target, as `ssh` takes it.
    pub host: String,
    pub offline: bool,
    pub dry_run: bool,
    pub allow_old_vmm: bool,
    pub target_manifest: Option<PathBuf>,
    /// How long the guest may take to shut down, for an offline migration.
    pub timeout: Duration,
    /// How long the guest may be paused while the last of its memory is sent.
    pub downtime: Duration,
}

pub struct Migrated {
    pub id: VmId,
    pub name: String,
    /// Whether this command only settled the outcome of an earlier migration.
    pub was_settled: bool,
    /// Whether the VM runs on the target, or in a dry run would.
    pub is_running: bool,
    pub downtime: Option<Downtime>,
    pub bytes_sent: u64,
    /// The files that were copied, or would be. They stay on this host too.
    pub copied: Vec<PathBuf>,
    /// The folder of the VM's snapshots, which stay on this host.
    pub snapshots: Option<PathBuf>,
}

/// How long the guest did not run.
#[derive(Clone, Copy)]
pub enum Downtime {
    About(Duration),
    /// The VMM has not logged when it paused the guest. This counts from when the relay noticed the
    /// pause, which is somewhat later.
    AtLeast(Duration),
}

impl Migrated {
    pub(super) fn new(id: VmId, name: &str) -> Self {
        Self {
            id,
            name: name.to_owned(),
            was_settled: false,
            is_running: false,
            downtime: None,
            bytes_sent: 0,
            copied: Vec::new(),
            snapshots: None,
        }
    }
}
