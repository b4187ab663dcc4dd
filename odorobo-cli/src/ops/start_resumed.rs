//! Starts the VMM for a guest that comes with its memory, from a snapshot or from another host.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::launch::Request;
use odorobo_host::registry::Registry;
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::plan::StartOptions;
use odorobo_model::values::VmId;

use super::start::{self, HALF_AN_HOUR};
use crate::machine::{Machine, Unit};

/// Uses the manifest's unit if it has one. Returns once the VMM has restored the guest, or is ready to
/// receive it. `on_spawn` is called once the VMM's program runs.
pub fn start_resumed(
    request: &Request,
    id: VmId,
    on_spawn: impl FnOnce(),
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Machine> {
    let Some(unit) = Unit::for_manifest(&request.manifest) else {
        let (machine, _) = start::in_background(request, on_spawn, env, warnings)?;
        return Ok(machine);
    };
    let start = || {
        unit.start_with(&flags_of(&request.options))?;
        on_spawn();
        let machine = Machine::with_id(&Registry::open(&env.dirs()?)?, id)?;
        await_vmm(&machine, &unit, &request.options)?;
        Ok(machine)
    };
    // After a failure the unit is stopped, or systemd would boot the VM a few seconds later.
    start().map_err(|error: Error| match unit.stop() {
        Ok(()) => error,
        Err(other) => error.followed_by(other.into_warnings()),
    })
}

fn flags_of(options: &StartOptions) -> Vec<String> {
    let mut flags = options.stock_flags.to_arguments();
    if let Some(incoming) = options.incoming {
        let cid = incoming.cid.map(|cid| format!("={cid}"));
        flags.push(format!("--odorobo-incoming{}", cid.unwrap_or_default()));
    }
    flags
}

fn await_vmm(machine: &Machine, unit: &Unit, options: &StartOptions) -> Result<()> {
    let name = machine.name();
    if !machine.record.launched.resumed {
        return Err(Error::host(format!("{unit} has booted {name} anew"))
            .fix("have its ExecStart= run `/usr/libexec/odorobo/unit run %i`"));
    }
    let deadline = Deadline::in_seconds(HALF_AN_HOUR);
    while machine.is_running()? && deadline.pause_ms(5) {
        let is_ready = machine
            .vmm(deadline)
            .is_ok_and(|vmm| match options.incoming {
                Some(_) => vmm.is_up(),
                None => vmm.state() == Some(&VmState::Paused),
            });
        if is_ready {
            return Ok(());
        }
    }
    let error = Error::vmm(format!("the VMM of {name} did not get ready"));
    Err(error
        .fix(format!("see `journalctl -u {unit}`"))
        .followed_by(start::words_of_vmm(machine)))
}
