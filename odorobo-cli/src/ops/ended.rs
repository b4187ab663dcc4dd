//! Records how a VMM's process has ended, as its supervisor reports it.

use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_model::diagnostic::Result;
use odorobo_model::history::{Exit, ProcessEnd};
use odorobo_model::values::VmId;

use crate::machine::Machine;

/// Returns how the VM has ended, unless it has been removed or started again since.
pub fn note(id: VmId, end: &ProcessEnd, env: &Environment) -> Result<Option<Exit>> {
    let registry = Registry::open(&env.dirs()?)?;
    let Some(entry) = registry.lock_existing(id)? else {
        return Ok(None);
    };
    let Some(record) = entry.stored().valid() else {
        return Ok(None);
    };
    let machine = Machine {
        registry: registry.clone(),
        record: record.clone(),
    };
    if machine.is_running()? {
        return Ok(None);
    }
    Ok(Some(machine.note_process_end(end)))
}
