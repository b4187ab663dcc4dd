//! The files of one run of a VM, from its start until its VMM has ended.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use odorobo_model::config::VmConfig;
use odorobo_model::history::{Event, Evidence, Exit, ProcessEnd, Step, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bounded::Log;
use crate::files;

// Each log has two files, and two runs are kept, so these come to 5.5 MiB a VM.
pub(super) const CONSOLE_FILE_BYTES: usize = 1 << 20;
const VMM_FILE_BYTES: usize = 256 << 10;
const EVENTS_FILE_BYTES: usize = 128 << 10;

/// How much of the end of the user's `--log-file` is searched for the reason of an exit.
const USERS_LOG_TAIL_BYTES: usize = 64 << 10;

/// The present time, to the millisecond.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// The content of `start.json`.
#[derive(Deserialize, Serialize)]
struct Start {
    at: Timestamp,
}

/// The files of one run. Any of them may be absent.
#[derive(Clone, Debug)]
pub struct RunLogs {
    /// What the guest has written to its console.
    pub console: Log,
    /// What the VMM has printed.
    pub vmm: Log,
    /// Each event, as one line of JSON.
    events: Log,
    /// A note of when the run began.
    start: PathBuf,
    /// A note of how the run ended.
    exit: PathBuf,
    /// An empty file, which a monitor removes once it has logged the VMM's end.
    unfinished: PathBuf,
}

impl RunLogs {
    /// The names of the run's files start with `prefix`.
    pub(super) fn new(folder: &Path, console_folder: &Path, prefix: &str) -> Self {
        let path = |folder: &Path, name: &str| folder.join(format!("{prefix}{name}"));
        let log = |folder, name, file_limit| Log {
            path: path(folder, name),
            file_limit,
        };
        Self {
            console: log(console_folder, "guest.log", CONSOLE_FILE_BYTES),
            vmm: log(folder, "vmm.log", VMM_FILE_BYTES),
            events: log(folder, "events.log", EVENTS_FILE_BYTES),
            start: path(folder, "start.json"),
            exit: path(folder, "exit.json"),
            unfinished: path(folder, "unfinished"),
        }
    }

    /// Every file that a run can have. The order is the same for all runs, so that they can be
    /// paired.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.unfinished.clone()];
        for log in [&self.console, &self.vmm, &self.events] {
            paths.extend([log.older(), log.path.clone()]);
        }
        for note in [&self.start, &self.exit] {
            paths.extend([files::draft_of(note), note.clone()]);
        }
        paths
    }

    /// Whether anything is kept of this run. Earlier releases kept only the VMM's output.
    pub fn exists(&self) -> bool {
        self.start.exists() || self.vmm.exists() || self.console.exists()
    }

    /// When the run began.
    pub fn started_at(&self) -> Option<Timestamp> {
        Some(read_note::<Start>(&self.start)?.at)
    }

    pub(super) fn note_start(&self, steps: Vec<Step>) -> io::Result<()> {
        let at = now();
        write_note(&self.start, &Start { at })?;
        let mut lines = Vec::new();
        for step in steps {
            lines.extend(line_of(&Event::of_step(step, at, at))?);
        }
        if !lines.is_empty() {
            self.events.writer()?.append(&lines)?;
        }
        Ok(())
    }

    /// Notes that a monitor has begun to log the run.
    pub fn note_unfinished(&self) -> io::Result<()> {
        files::open_for_folders_owner(&self.unfinished).map(drop)
    }

    /// Notes that the monitor has logged the run to its end.
    pub fn note_finished(&self) -> io::Result<()> {
        fs::remove_file(&self.unfinished)
    }

    /// Whether a monitor has begun to log the run and has not finished, because it still runs or
    /// was killed.
    pub fn is_unfinished(&self) -> bool {
        self.unfinished.exists()
    }

    /// The log of the events, for a reader.
    pub fn events(&self) -> &Log {
        &self.events
    }

    /// Appends an event to the log of events.
    pub fn add_event(&self, event: &Event) -> io::Result<()> {
        self.events.writer()?.append(&line_of(event)?)
    }

    /// Appends one of our own steps to the events. The step has already been taken, so a failure to
    /// log it is ignored.
    pub fn add_step(&self, step: Step) {
        let at = now();
        let event = Event::of_step(step, at, self.started_at().unwrap_or(at));
        let _ = self.add_event(&event);
    }

    /// How the run has ended, if that has been noted.
    pub fn noted_exit(&self) -> Option<Exit> {
        read_note(&self.exit)
    }

    /// Notes how the run has ended.
    pub fn note_exit(&self, exit: &Exit) -> io::Result<()> {
        write_note(&self.exit, exit)
    }

    /// Works out from the logs why the VMM has ended. `users` names the files to which the user's
    /// flags have sent the VMM's log or events. `end` and `at` are how and when the process ended,
    /// where that is known.
    pub fn explain_exit(
        &self,
        users: &UsersLogs,
        end: Option<&ProcessEnd>,
        at: Option<Timestamp>,
    ) -> Exit {
        let mut evidence = Evidence::default();
        add_lines(&mut evidence, BufReader::new(self.vmm.reader()));
        if let Some(path) = &users.log_file
            && path.is_file()
            && let Ok(tail) = Log::plain(path.clone()).tail(USERS_LOG_TAIL_BYTES)
        {
            add_lines(&mut evidence, tail.as_slice());
        }
        for log in [Some(self.events.clone()), users.events()].iter().flatten() {
            if Event::all_in(BufReader::new(log.reader())).any(|event| event.is_departure()) {
                evidence.add_departure();
            }
        }
        evidence.conclude(end, at)
    }
}

/// The files to which the user's own flags make the VMM write.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct UsersLogs {
    /// The file of `--log-file`.
    pub log_file: Option<PathBuf>,
    /// The file of `--event-monitor path=`.
    pub event_file: Option<PathBuf>,
}

impl UsersLogs {
    /// The files that these flags name.
    pub fn of(flags: &VmConfig) -> Self {
        Self {
            log_file: flags.log_file(),
            event_file: flags.event_log(),
        }
    }

    /// The user's log of events, if it is a regular file. Reading a pipe would take events from its
    /// real reader.
    pub fn events(&self) -> Option<Log> {
        let path = self.event_file.clone()?;
        path.is_file().then(|| Log::plain(path))
    }
}

fn line_of(event: &Event) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(event)?;
    line.push(b'\n');
    Ok(line)
}

fn add_lines(evidence: &mut Evidence, log: impl BufRead) {
    for line in log.split(b'\n').map_while(Result::ok) {
        evidence.add_line(&String::from_utf8_lossy(&line));
    }
}

fn read_note<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Replaces the file in one step. It is not synced, since a start must not wait for a disk.
fn write_note(path: &Path, note: &impl Serialize) -> io::Result<()> {
    let draft = files::draft_of(path);
    let mut file = files::open_for_folders_owner(&draft)?;
    file.set_len(0)?;
    file.write_all(&serde_json::to_vec(note)?)?;
    fs::rename(draft, path)
}
