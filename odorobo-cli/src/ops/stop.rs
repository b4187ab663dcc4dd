//! Stops a VM. It keeps its CID.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::Result;

use crate::machine::{Machine, Progress};

pub enum How {
    /// Ask the guest, and leave it running if it has not shut down by the deadline.
    Gracefully(Deadline),
    /// End the VMM at once.
    ByForce,
}

pub enum Stopped {
    Now,
    Already,
}

pub fn stop(machine: &Machine, how: How, progress: Progress<'_>) -> Result<Stopped> {
    let mut stopped = Stopped::Already;
    if machine.is_running()? {
        match how {
            How::Gracefully(deadline) => machine.stop(deadline, progress)?,
            How::ByForce => machine.kill()?,
        }
        stopped = Stopped::Now;
    }
    // Staged seeds are secrets that nothing needs any more, unless the VM has been started again.
    // The entry's lock keeps a start from coming between that test and the removal.
    if let Some(_locked) = machine.registry.lock_existing(machine.record.id)?
        && !machine.is_running()?
    {
        machine.seed_slot().remove()?;
    }
    Ok(stopped)
}
