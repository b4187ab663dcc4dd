//! Finishes a migration that a lost connection or a killed command has left without an outcome.

use odorobo_host::env::Environment;
use odorobo_host::registry::{Fence, Registry};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::manifest::ExitReason;
use odorobo_model::values::VmId;

use super::handover::{Handover, Verdict, stopped_here};
use super::live::{Aftermath, aftermath};
use super::options::{Migrated, Options};
use crate::machine::Machine;

/// Returns `None` if there is nothing to settle, or if the VM has stayed on this host.
pub fn settle_earlier(
    registry: &Registry,
    id: VmId,
    options: &Options,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Option<Migrated>> {
    let (departure, has_left) = match registry.stored_fence(id)? {
        Some(Fence::HandedOver(departure)) => (departure, true),
        Some(Fence::HandingOver(departure)) => (departure, has_sent_its_guest(registry, id)?),
        // Whatever that attempt has left on the target is discarded when the next migration begins.
        Some(Fence::Leaving(_)) => {
            registry.set_fence(id, None)?;
            return Ok(None);
        }
        Some(Fence::Left(_) | Fence::Arriving(_) | Fence::Restoring { .. }) | None => {
            return Ok(None);
        }
    };
    let mut handover = Handover {
        registry,
        id,
        departure,
        env,
    };
    if !has_left {
        warnings.extend(handover.abort(None)?);
        return Ok(None);
    }
    // The order goes to the host that the user names now. That is safe, because any host but the
    // true target answers that it does not know the ticket.
    handover.set_fence(Fence::HandedOver)?;
    let earlier_host = std::mem::replace(&mut handover.departure.host, options.host.clone());
    let verdict = handover.commit(None, warnings);
    if verdict.is_err() && earlier_host != options.host {
        handover.departure.host = earlier_host;
        handover.set_fence(Fence::HandedOver)?;
    }
    let mut migrated = Migrated::new(id, &handover.departure.name);
    match verdict.map_err(|error| error.replace_fix(handover.how_to_settle()))? {
        Verdict::Accepted { is_running, .. } => migrated.is_running = is_running,
        Verdict::HandedBack(why) => return Err(why.followed_by([stopped_here(&migrated.name)])),
    }
    migrated.was_settled = true;
    migrated.copied = handover.departure.left_behind.clone();
    handover.release(&mut migrated, warnings);
    Ok(Some(migrated))
}

/// Whether the VMM is known to have ended without running the guest again. Only then does the paused
/// guest on the target still fit the disks.
fn has_sent_its_guest(registry: &Registry, id: VmId) -> Result<bool> {
    let Ok(machine) = Machine::with_id(registry, id) else {
        return Ok(false);
    };
    Ok(aftermath(&machine)? == Aftermath::Ended && machine.exit().reason == ExitReason::Migrated)
}
