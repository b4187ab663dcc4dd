//! Starts a prepared VM in the background, and waits until its VMM has done what it was started
//! for.

use std::process::{Child, Command, Stdio};

use odorobo_host::deadline::Deadline;
use odorobo_host::launch::Launch;
use odorobo_host::{files, sys};
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::plan::Mode;

use crate::machine::{Machine, Vmm};
use crate::vmm_program::VmmProgram;

/// How long a start may take. A restore reads the whole of the guest's memory.
const HALF_AN_HOUR: u64 = 1800;

const MAX_LOG: usize = 1 << 20;
const MAX_LOG_LINES: usize = 20;

/// What the VMM of a successful start is doing.
pub enum Started {
    Running,
    RestoredAndPaused,
    Created,
    WaitingForMigration,
}

/// Starts the VMM in a session of its own. If that fails, the launch is undone.
pub fn detached(
    launch: &Launch,
    vmm: &VmmProgram,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Started> {
    detached_with(launch, vmm, || {}, warnings)
}

/// As [`detached`]. `on_spawn` is called once the VMM's program runs, before it is waited for.
pub fn detached_with(
    launch: &Launch,
    vmm: &VmmProgram,
    on_spawn: impl FnOnce(),
    warnings: &mut Vec<Diagnostic>,
) -> Result<Started> {
    let started = spawn_and_wait(launch, vmm, on_spawn);
    if started.is_err() {
        launch.undo(warnings);
    }
    started
}

fn spawn_and_wait(launch: &Launch, vmm: &VmmProgram, on_spawn: impl FnOnce()) -> Result<Started> {
    let mut child = spawn(launch, vmm, vmm.command())?;
    on_spawn();
    let machine = Machine::of_launch(launch);
    launch
        .create_vm(|| matches!(child.try_wait(), Ok(None)))
        .and_then(|()| wait_for_vm(&machine, &launch.mode, &mut child))
        .map_err(|error| give_up(&machine, &mut child, error))
}

/// Runs `command`, which is that of `vmm`, in a session of its own and with its output in its log.
pub(super) fn spawn(launch: &Launch, vmm: &VmmProgram, mut command: Command) -> Result<Child> {
    let log = launch.record.launched.folder.vmm_log();
    let stderr = files::private_file()
        .truncate(true)
        .open(&log)
        .cannot_at("create", &log)?;
    let stdout = stderr.try_clone().cannot_at("open", &log)?;
    command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    sys::in_new_session(&mut command);
    launch.spawn(command).map_err(|error| vmm.cannot_run(error))
}

/// Ends a VMM whose start has failed, and adds its own words to the error.
pub(super) fn give_up(machine: &Machine, child: &mut Child, error: Error) -> Error {
    // It may have ended by itself already.
    let _ = child.kill();
    let _ = child.wait();
    error.followed_by(words_of_vmm(machine))
}

pub(super) fn wait_for_vm(machine: &Machine, mode: &Mode, child: &mut Child) -> Result<Started> {
    let deadline = Deadline::in_seconds(HALF_AN_HOUR);
    // If the API has no path, no answer will ever come.
    machine.api(deadline)?;

    while deadline.pause_ms(5) {
        if let Some(status) = child.try_wait().cannot("wait for the VMM")? {
            return Err(Error::vmm(format!(
                "the VMM ended before {} ran, with {status}",
                machine.name()
            )));
        }
        if let Ok(vmm) = machine.vmm(deadline)
            && let Some(started) = outcome(mode, &vmm)
        {
            return Ok(started);
        }
    }
    Err(Error::timeout(format!(
        "{} did not start within half an hour",
        machine.name()
    )))
}

/// Returns `None` while the VMM has not yet done what `mode` asks.
fn outcome(mode: &Mode, vmm: &Vmm) -> Option<Started> {
    match (mode, vmm.state()) {
        (_, Some(VmState::Running)) => Some(Started::Running),
        (Mode::Restore(_), Some(VmState::Paused)) => Some(Started::RestoredAndPaused),
        (Mode::Create, Some(_)) => Some(Started::Created),
        (Mode::Incoming(_), None) if vmm.is_up() => Some(Started::WaitingForMigration),
        _ => None,
    }
}

/// The first lines that the VMM has printed, which say why it failed.
pub fn words_of_vmm(machine: &Machine) -> Vec<Diagnostic> {
    let log = machine.record.launched.folder.vmm_log();
    let bytes = files::read_bounded(&log, MAX_LOG).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .take(MAX_LOG_LINES)
        .map(|line| Diagnostic::error(format!("VMM: {line}")))
        .collect()
}
