//! Where a VM's logs are, and what becomes of them at a start and at `rm`.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::history::Step;
use odorobo_model::plan::VmFolder;

use super::bounded::Log;
use super::run::{CONSOLE_FILE_BYTES, RunLogs};
use crate::files;
use crate::filesystem::{self, is_in_memory};
use crate::registry::Record;

/// The logs of one VM's current and previous runs.
#[derive(Clone, Debug)]
pub struct Logs {
    vm_folder: VmFolder,
    folder: PathBuf,
    /// A console can show secrets, so this folder is on a tmpfs unless the user has chosen it.
    console_folder: PathBuf,
    /// Whether the user has chosen `folder`, with `ODOROBO_LOG_DIR`.
    is_chosen: bool,
}

impl Logs {
    /// The logs of the VM with this record.
    pub fn of(record: &Record) -> Self {
        let chosen = record.findings.log_folder.as_deref();
        Self::new(&record.launched.folder, chosen)
    }

    /// The logs of the VM with this runtime folder. `chosen` is a folder of the user's choice.
    pub fn new(vm_folder: &VmFolder, chosen: Option<&Path>) -> Self {
        let folder = chosen.unwrap_or(vm_folder.path()).to_owned();
        let console_folder = if chosen.is_some() || is_in_memory(&folder) {
            folder.clone()
        } else {
            filesystem::memory_folder_for(&folder, "console")
        };
        Self {
            vm_folder: vm_folder.clone(),
            folder,
            console_folder,
            is_chosen: chosen.is_some(),
        }
    }

    /// The run that is in progress, or the last run of a VM that has stopped.
    pub fn current(&self) -> RunLogs {
        RunLogs::new(&self.folder, &self.console_folder, "")
    }

    /// The run before the current one.
    pub fn previous(&self) -> RunLogs {
        RunLogs::new(&self.folder, &self.console_folder, "previous.")
    }

    /// The console of the current run. Without a monitor, the VMM may have written it to a file.
    pub fn current_console(&self) -> Log {
        let by_monitor = self.current().console;
        let by_vmm = Log::plain(self.vm_folder.console_log());
        if !by_monitor.exists() && by_vmm.exists() {
            by_vmm
        } else {
            by_monitor
        }
    }

    /// Creates the console's folder. This is done only on demand, since a run without a monitor may
    /// not need it.
    pub fn create_console_folder(&self) -> Result<()> {
        if !self.is_chosen && !is_in_memory(&self.console_folder) {
            let message = "neither the runtime folder nor /dev/shm is a tmpfs, and a guest's \
                console is kept off disks";
            return Err(Error::host(message)
                .fix("set ODOROBO_RUNTIME_DIR to a folder on a tmpfs, or set ODOROBO_LOG_DIR"));
        }
        files::private_folder(&self.console_folder)
    }

    /// Makes the folder of the user's choice, if there is one.
    pub(crate) fn create_chosen_folder(&self) -> Result<()> {
        if !self.is_chosen {
            return Ok(());
        }
        files::private_folder(&self.folder)
            .map_err(|error| error.fix("set ODOROBO_LOG_DIR to a folder of your own"))
    }

    /// Makes room for a new run: the current run of `earlier` becomes the previous run of these
    /// logs. `earlier` is where the VM's last start had its logs. The VM's VMM and monitor must
    /// have ended.
    pub(crate) fn take_over(&self, earlier: &Self) -> Result<()> {
        earlier.keep_end_of_console_file()?;
        // Earlier releases did not limit this file.
        let last_run = earlier.current();
        let vmm = &last_run.vmm;
        vmm.shorten().cannot_at("shorten", &vmm.path)?;

        let existing = ExistingFiles::of(&[self, earlier])?;
        // There is no current run if a start was killed at this point. The previous run is then
        // kept, since it is the last that happened.
        if last_run.exists() {
            let previous = self.previous();
            existing.remove(&previous)?;
            self.move_here(&last_run, &previous, &existing)?;
        }
        if earlier.folder != self.folder {
            earlier.remove()?;
        }
        existing.remove(&self.current())
    }

    /// Notes that a run begins now, with these steps.
    pub(crate) fn note_start(&self, steps: Vec<Step>) -> Result<()> {
        let noted = self.current().note_start(steps);
        noted.cannot_at("write to", &self.folder)
    }

    /// Undoes [`take_over`](Self::take_over), after a start that has failed.
    pub(crate) fn hand_back(&self, earlier: &Self) -> Result<()> {
        files::remove(&self.vm_folder.console_log())?;
        let existing = ExistingFiles::of(&[self])?;
        existing.remove(&self.current())?;
        if self.previous().exists() {
            earlier.create_chosen_folder()?;
            earlier.move_here(&self.previous(), &earlier.current(), &existing)?;
        }
        self.remove_folder_if_empty();
        Ok(())
    }

    /// Removes the logs of both runs. The VM's VMM and monitor must have ended.
    pub(crate) fn remove(&self) -> Result<()> {
        files::remove(&self.vm_folder.console_log())?;
        let existing = ExistingFiles::of(&[self])?;
        existing.remove(&self.current())?;
        existing.remove(&self.previous())?;
        self.remove_folder_if_empty();
        Ok(())
    }

    /// Removes the console file that the VMM wrote itself, which has no size limit. Its end is
    /// first copied to the run's log, unless a monitor has logged the console.
    fn keep_end_of_console_file(&self) -> Result<()> {
        let file = Log::plain(self.vm_folder.console_log());
        if !file.exists() {
            return Ok(());
        }
        let kept = self.current().console;
        if !kept.exists() {
            self.create_console_folder()?;
            let copy = || kept.writer()?.append(&file.tail(CONSOLE_FILE_BYTES)?);
            copy().cannot_at("keep", &file.path)?;
        }
        files::remove(&file.path)
    }

    /// Moves the files of `from` to those of `to`, which is the current or the previous run of
    /// `self`.
    fn move_here(&self, from: &RunLogs, to: &RunLogs, existing: &ExistingFiles) -> Result<()> {
        if existing.has(&from.console.path) || existing.has(&from.console.older()) {
            self.create_console_folder()?;
        }
        for (from, to) in from.paths().iter().zip(to.paths()) {
            if existing.has(from) {
                files::if_present(move_file(from, &to)).cannot_at("move", from)?;
            }
        }
        Ok(())
    }

    /// Removes the console's folder if it is empty, unless it is the VM's runtime folder.
    fn remove_folder_if_empty(&self) {
        if self.console_folder != self.vm_folder.path() {
            let _ = fs::remove_dir(&self.console_folder);
        }
    }
}

/// The files that were in some logs' folders when those were listed. A run can have many files and
/// usually has few, so one listing saves a start some thirty failed system calls.
struct ExistingFiles(Vec<OsString>);

impl ExistingFiles {
    fn of(all_logs: &[&Logs]) -> Result<Self> {
        let mut folders = Vec::new();
        for logs in all_logs {
            folders.extend([&logs.folder, &logs.console_folder]);
        }
        folders.dedup();
        let mut paths = Vec::new();
        for folder in folders {
            for name in files::names_in(folder)? {
                paths.push(folder.join(name).into());
            }
        }
        Ok(Self(paths))
    }

    fn has(&self, path: &Path) -> bool {
        self.0.iter().any(|existing| existing == path.as_os_str())
    }

    fn remove(&self, run: &RunLogs) -> Result<()> {
        for path in run.paths() {
            if self.has(&path) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            fs::copy(from, to)?;
            fs::remove_file(from)
        }
        renamed => renamed,
    }
}
