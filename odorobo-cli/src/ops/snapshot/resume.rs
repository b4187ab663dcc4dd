//! Starts a VM from the memory in a snapshot, once its disks are back.

use std::fs::File;
use std::path::Path;

use odorobo_host::env::Environment;
use odorobo_host::identity::Adopt;
use odorobo_host::launch::{PlannedLaunch, Request};
use odorobo_host::registry::Record;
use odorobo_host::snapshots::{Catalogue, Consistency, Folder, MEMORY_FOLDER};
use odorobo_host::{files, manifest_file};
use odorobo_model::config::Restore;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::plan::StartOptions;
use odorobo_model::spec::{Checks, Spec};

use crate::machine::{Machine, Undo, Unit};
use crate::ops::hold::{Hold, Task};
use crate::ops::start_resumed::start_resumed;
use crate::vmm_program::VmmProgram;

const WITHOUT_MEMORY: &str = "--disks-only restores the disks without the memory";

/// A start from a snapshot's memory.
pub struct Resumption {
    request: Request,
    is_frozen: bool,
}

impl Resumption {
    /// Checks that the VM would start, as far as that can be known before its disks are restored.
    pub fn prepare(
        catalogue: &Catalogue,
        folder: &Folder,
        spec: &Spec,
        record: Option<&Record>,
        env: &Environment,
    ) -> Result<Self> {
        let with_way_out = |error: Error| error.followed_by([Diagnostic::note(WITHOUT_MEMORY)]);
        let Some(manifest) = spec.origin.path.clone() else {
            return Err(with_way_out(Error::usage(
                "restoring memory needs the manifest as a file",
            )));
        };
        let earlier_flags = record.and_then(|record| record.launched.command_line().ok());
        let mut stock_flags = earlier_flags.unwrap_or_default().process_part();
        stock_flags.restore = Some(Restore {
            source_url: Some(format!("file://{}", folder.0.join(MEMORY_FOLDER).display())),
            ..Restore::default()
        });
        let options = StartOptions {
            stock_flags,
            incoming: None,
        };
        let request = Request {
            manifest,
            options,
            adopt: Adopt::Yes,
        };
        VmmProgram::find(env).map_err(with_way_out)?;
        let has_disks = catalogue.disks.iter().all(|disk| disk.path.exists());
        if has_disks {
            rehearse(&request, record, env).map_err(with_way_out)?;
        }
        Ok(Self {
            request,
            is_frozen: catalogue.consistency == Consistency::Frozen,
        })
    }

    /// Starts the VM, resumes it and thaws it.
    pub fn run(
        &self,
        stopped: &Machine,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let undo = Undo {
            resume: true,
            thaw: self.is_frozen,
        };
        // The holder releases the guest even if this process is killed while the memory is read.
        let mut hold = None;
        let begin_hold = || hold = Hold::begin(stopped, Task::Release(undo)).ok();
        let started = start_resumed(&self.request, stopped.record.id, begin_hold, env, warnings)?;
        match hold {
            Some(mut hold) => hold.release(),
            None => started.release(undo),
        }
    }
}

/// Makes the checks of the start. Their warnings are dropped, since the start gives them again.
fn rehearse(request: &Request, record: Option<&Record>, env: &Environment) -> Result<()> {
    let at_terminal = false;
    let planned = match PlannedLaunch::new(request, at_terminal, env, &mut Vec::new()) {
        Ok(planned) => planned,
        Err(_) if lacks_credentials_outside_unit(&request.manifest, env) => return Ok(()),
        Err(error) => return Err(error),
    };
    let rehearsal = planned.rehearse(record, env, &mut Vec::new());
    rehearsal.refusal.map_or(Ok(()), Err)
}

/// Whether the manifest takes credentials that only the VM's unit has, so that no start can be planned
/// here.
fn lacks_credentials_outside_unit(manifest: &Path, env: &Environment) -> bool {
    Unit::for_manifest(manifest).is_some()
        && manifest_file::load_again(manifest, Checks::AllowMissingCredentials, env)
            .is_ok_and(|spec| !spec.missing.is_empty())
}

/// Fails if a disk has moved since the snapshot. A VMM that restores memory opens the paths that
/// the guest had then, whatever the manifest says now.
pub fn check_same_place(kept: &Path, destination: &Path) -> Result<()> {
    if files::is_same_path(kept, destination) {
        return Ok(());
    }
    let message = format!(
        "the snapshot's memory needs its disk at {}, and the manifest puts it at {}",
        kept.display(),
        destination.display()
    );
    Err(Error::conflict(message).fix(WITHOUT_MEMORY))
}

/// Gives a restored disk the modification time of the saved memory, because a start warns of a disk
/// that is newer than the memory.
pub fn backdate(disk: &File, path: &Path, folder: &Folder) -> Result<()> {
    match files::modified(&folder.0.join(MEMORY_FOLDER).join("config.json")) {
        Some(time) => disk.set_modified(time).cannot_at("set the time of", path),
        None => Ok(()),
    }
}
