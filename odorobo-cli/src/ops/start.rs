//! Prepares a VM through the library, starts it in the background, and waits until its VMM has done
//! what it was started for.

use odorobo_ext::{Launch, internal};
use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::launch::{PlannedLaunch, Request};
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::history::{Level, VmmLine};
use odorobo_model::plan::Mode;

use super::spawned::Spawned;
use crate::machine::{Machine, Vmm};
use crate::monitor::Style;
use crate::vmm_program::VmmProgram;

/// How long a start may take. A restore reads the whole of the guest's memory.
pub(super) const HALF_AN_HOUR: u64 = 1800;

const MAX_LOG: usize = 1 << 20;
const MAX_LOG_LINES: usize = 20;

/// What the VMM of a successful start is doing.
pub enum Started {
    Running,
    RestoredAndPaused,
    Created,
    WaitingForMigration,
}

/// Plans the launch and acquires its resources. `at_terminal` says whether the guest's console is
/// to go to the user's terminal.
pub fn prepare(
    request: &Request,
    at_terminal: bool,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Launch> {
    let planned = PlannedLaunch::new(request, at_terminal, env, warnings)?;
    internal::prepare(planned, env, warnings)
}

/// Prepares a VM, and starts it in the background. `on_spawn` is as in [`detached`].
pub fn in_background(
    request: &Request,
    on_spawn: impl FnOnce(),
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Machine, Started)> {
    let vmm = VmmProgram::find(env)?;
    let at_terminal = false;
    let launch = prepare(request, at_terminal, env, warnings)?;
    detached(launch, &vmm, on_spawn, warnings)
}

/// Starts the VMM and its monitor in the background. If that fails, the launch is undone.
///
/// `on_spawn` is called once the VMM's program runs, before it is waited for.
pub fn detached(
    launch: Launch,
    vmm: &VmmProgram,
    on_spawn: impl FnOnce(),
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Machine, Started)> {
    let started = spawn_and_wait(&launch, vmm, on_spawn);
    match started {
        Ok(_) => launch.keep(),
        Err(_) => internal::undo(launch, warnings),
    }
    started
}

fn spawn_and_wait(
    launch: &Launch,
    vmm: &VmmProgram,
    on_spawn: impl FnOnce(),
) -> Result<(Machine, Started)> {
    let mut spawned = Spawned::new(launch, vmm, vmm.command(), Style::Detached)?;
    on_spawn();
    let vm = internal::vm_of(launch);
    let machine = Machine::of_launch(vm);
    let started = vm
        .create_vm(|| !spawned.has_ended())
        .and_then(|()| wait_for_vm(&machine, &vm.mode, &mut spawned))
        .map_err(|error| give_up(&machine, &mut spawned, error))?;
    Ok((machine, started))
}

/// Ends a VMM whose start has failed, and adds the VMM's output to the error.
pub(super) fn give_up(machine: &Machine, spawned: &mut Spawned, error: Error) -> Error {
    spawned.end();
    error.followed_by(words_of_vmm(machine))
}

pub(super) fn wait_for_vm(
    machine: &Machine,
    mode: &Mode,
    spawned: &mut Spawned,
) -> Result<Started> {
    let deadline = Deadline::in_seconds(HALF_AN_HOUR);
    // If the API has no path, no answer will ever come.
    machine.api(deadline)?;

    while deadline.pause_ms(5) {
        if spawned.has_ended() {
            let mut message = format!("the VMM ended before {} ran", machine.name());
            if let Some(status) = spawned.end() {
                message.push_str(&format!(", with {status}"));
            }
            return Err(Error::vmm(message));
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
    machine.monitor().wait_until_free();
    let bytes = machine
        .logs()
        .current()
        .vmm
        .tail(MAX_LOG)
        .unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && VmmLine::parse(line).level != Some(Level::Verbose))
        .take(MAX_LOG_LINES)
        .map(|line| Diagnostic::error(format!("VMM: {line}")))
        .collect()
}
