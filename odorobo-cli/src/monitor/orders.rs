//! What a start tells its monitor. It is passed as one argument, in JSON.

use std::os::fd::RawFd;
use std::path::PathBuf;

use odorobo_host::logs::UsersLogs;
use odorobo_model::plan::VmFolder;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Orders {
    pub(super) folder: VmFolder,
    /// The folder of the logs, if the user has chosen one.
    pub(super) log_folder: Option<PathBuf>,
    pub(super) users_logs: UsersLogs,
    pub(super) console: ConsoleSource,
    /// Whether the VMM writes to `console.log`, which must then be kept short.
    pub(super) has_console_file: bool,
    /// Whether the VMM's log is verbose only because the monitor needs some of its lines. The other
    /// verbose lines are then not logged.
    pub(super) drops_verbose_lines: bool,
    pub(super) descriptors: Descriptors,
}

/// Where the monitor can read the guest's main console.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum ConsoleSource {
    /// On `console.sock`.
    Socket,
    /// In `console.log`.
    File,
    /// The user has redirected the console, so the monitor does not read it.
    Elsewhere,
}

/// The numbers under which the monitor inherits its descriptors.
#[derive(Deserialize, Serialize)]
pub(super) struct Descriptors {
    /// The pipe that has the VMM's output.
    pub output: RawFd,
    /// The pipe that has the VMM's events.
    pub events: RawFd,
    /// A pipe that closes when the VMM ends.
    pub lifeline: RawFd,
    /// The two ends of the [`Keeper`](super::keeper::Keeper).
    pub keeper: [RawFd; 2],
}

impl Descriptors {
    pub fn all(&self) -> Vec<RawFd> {
        let [sending_end, receiving_end] = self.keeper;
        vec![
            self.output,
            self.events,
            self.lifeline,
            sending_end,
            receiving_end,
        ]
    }
}
