//! The options of `sync`.

use std::time::Duration;

use odorobo_host::deadline::Deadline;

use crate::ops::labels::Label;

const LIVE_TIMEOUT: Duration = Duration::from_secs(30);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(120);
const BOOT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Options {
    pub dry_run: bool,
    /// Whether guests may be rebooted and restarted.
    pub restart: bool,
    pub prune: bool,
    pub unplug: bool,
    /// Only VMs with all these labels are acted on.
    pub labels: Vec<Label>,
    /// How many VMs are worked on at once.
    pub jobs: usize,
    /// If set, this replaces the default timeouts of live changes, shutdowns and boots.
    pub timeout: Option<Duration>,
}

impl Options {
    pub(super) fn live_timeout(&self) -> Duration {
        self.timeout.unwrap_or(LIVE_TIMEOUT)
    }

    pub(super) fn shutdown_deadline(&self) -> Deadline {
        Deadline::after(self.timeout.unwrap_or(SHUTDOWN_TIMEOUT))
    }

    pub(super) fn boot_deadline(&self) -> Deadline {
        Deadline::after(self.timeout.unwrap_or(BOOT_TIMEOUT))
    }
}
