//! Reads a VM's logs for when it was started, how it ended, and the last lines on its console.

use std::io::BufReader;

use odorobo_host::logs::{Log, Logs, RunLogs, UsersLogs, now};
use odorobo_host::monitor_lock::MonitorLock;
use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::history::{Event, Exit, ProcessEnd, Step, Timestamp};
use odorobo_model::manifest::ExitReason;
use rustix::process::Pid;

use super::handle::Machine;
use super::process_use::ProcessUse;
use crate::plain_text::PlainText;

/// How many of the console's last lines are shown with an exit.
const LAST_LINES: usize = 10;
const MAX_LINE_CHARACTERS: usize = 200;
/// How many bytes at the end of the log are searched for those lines.
const TAIL_BYTES: usize = 16 << 10;

/// Why a running VM's monitor is not doing its work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MonitorTrouble {
    Ended,
    /// A signal has stopped this process.
    Stopped(Pid),
}

impl MonitorTrouble {
    /// The rest of a sentence that starts with "the monitor".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Ended => "has ended, so the rest of this run is not logged",
            Self::Stopped(_) => "is stopped by a signal, so the logs and the console wait for it",
        }
    }

    pub fn fix(self) -> String {
        match self {
            Self::Ended => {
                "the VM is unharmed; restart it when it suits, which gives it a new monitor".into()
            }
            Self::Stopped(pid) => format!("`kill -CONT {pid}` continues it"),
        }
    }

    pub fn warning(self, name: &str) -> Diagnostic {
        Diagnostic::warning(format!("the monitor of {name} {}", self.describe())).fix(self.fix())
    }
}

impl Machine {
    pub fn logs(&self) -> Logs {
        Logs::of(&self.record)
    }

    pub fn monitor(&self) -> MonitorLock {
        MonitorLock::of(&self.record.launched.folder)
    }

    /// What is wrong with a running VM's monitor. Returns `None` if it works, or if the VM never
    /// had one.
    pub fn monitor_trouble(&self) -> Option<MonitorTrouble> {
        if self.monitor().is_abandoned() {
            return Some(MonitorTrouble::Ended);
        }
        self.monitor()
            .stopped_process()
            .map(MonitorTrouble::Stopped)
    }

    /// The files to which the last start's flags have sent the VMM's log and its events.
    pub fn users_logs(&self) -> UsersLogs {
        UsersLogs::of(&self.record.stock_flags().unwrap_or_default())
    }

    /// When the current run was started. Earlier releases did not log that, so the fallback is the
    /// age of the VMM's process.
    pub fn started_at(&self) -> Option<Timestamp> {
        self.logs().current().started_at().or_else(|| {
            let age = ProcessUse::of(self.vmm_pid()?)?.age;
            Timestamp::from_second(now().checked_sub(age).ok()?.as_second()).ok()
        })
    }

    /// Adds one of odorobo-ext's own steps to the events of the current run.
    pub fn note_step(&self, step: Step) {
        self.logs().current().add_step(step);
    }

    /// The current run's last event that is about the VM as a whole.
    pub fn last_event(&self) -> Option<Event> {
        let ours = || self.logs().current().events().clone();
        let log = self.users_logs().events().unwrap_or_else(ours);
        let events = Event::all_in(BufReader::new(log.reader()));
        events.filter(Event::is_of_whole_vm).last()
    }

    /// How the run before the current one has ended, if anything is kept of it.
    pub fn previous_exit(&self) -> Option<Exit> {
        let run = self.logs().previous();
        // The log files that the user's flags name are not read, because the current run has
        // overwritten them.
        run.exists().then(|| exit_of(&run, UsersLogs::default))
    }

    /// How the current run has ended. The VM must not be running.
    pub fn exit(&self) -> Exit {
        self.monitor().wait_until_free();
        let run = self.logs().current();
        if !run.exists() {
            return Exit {
                at: None,
                reason: ExitReason::Unknown,
                detail: "no log of its last run is left, as after a reboot of the host".to_owned(),
            };
        }
        exit_of(&run, || self.users_logs())
    }

    /// Records that a command has stopped the current run, unless the run had failed or migrated.
    /// The VM must not be running, and the caller must have locked its registry entry.
    pub fn note_stop(&self, detail: &str) {
        let seen = self.exit();
        if !matches!(seen.reason, ExitReason::Failed | ExitReason::Migrated) {
            let _ = self.logs().current().note_exit(&Exit {
                at: seen.at.or(Some(now())),
                reason: ExitReason::Stopped,
                detail: detail.to_owned(),
            });
        }
    }

    /// Records how the VMM's process has ended, which only its parent knows, and returns the
    /// resulting exit. The VM must not be running, and the caller must have locked its registry
    /// entry.
    pub fn note_process_end(&self, end: &ProcessEnd) -> Exit {
        let seen = self.exit();
        if seen.reason == ExitReason::Stopped {
            return seen;
        }
        let run = self.logs().current();
        let exit = run.explain_exit(&self.users_logs(), Some(end), seen.at.or(Some(now())));
        let _ = run.note_exit(&exit);
        exit
    }

    /// The notes to add to an error about a guest that does not answer: how the VM has ended, if it
    /// has, and the console's last lines.
    pub fn exit_and_console_notes(&self) -> Vec<Diagnostic> {
        let mut notes = Vec::new();
        if matches!(self.is_running(), Ok(false)) {
            notes.push(Diagnostic::note(format!("last exit: {}", self.exit())));
        }
        if let Some(console) = self.whole_console() {
            for line in last_lines_of(&console) {
                notes.push(Diagnostic::note(format!("console: {line}")));
            }
        }
        notes
    }

    /// The console log of the current run. Returns `None` if the monitor has ended early, so that
    /// the log lacks the last lines.
    pub fn whole_console(&self) -> Option<Log> {
        let is_cut_off = self.logs().current().is_unfinished() && !self.monitor().is_held();
        (!is_cut_off).then(|| self.logs().current_console())
    }
}

/// The last lines of a console's log, as plain text.
pub fn last_lines_of(console: &Log) -> Vec<String> {
    let text = PlainText::new().convert(&console.tail(TAIL_BYTES).unwrap_or_default());
    let text = text.replace('\t', " ");
    let mut lines: Vec<String> = text
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(LAST_LINES)
        .map(|line| line.chars().take(MAX_LINE_CHARACTERS).collect())
        .collect();
    lines.reverse();
    lines
}

/// The run's recorded exit. If none was recorded, it is worked out from the logs.
fn exit_of(run: &RunLogs, users_logs: impl FnOnce() -> UsersLogs) -> Exit {
    run.noted_exit()
        .unwrap_or_else(|| run.explain_exit(&users_logs(), None, None))
}
