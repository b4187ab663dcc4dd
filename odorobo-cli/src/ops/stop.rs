//! Stops a VM. It keeps its CID.

use std::path::PathBuf;
use std::time::SystemTime;

use odorobo_host::api::Api;
use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_host::registry::{Entry, Fence, Flush};
use odorobo_model::config::{ImageType, VmInfo, VmState};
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
    let mut paused_disks = Vec::new();
    let detail = match how {
        How::Gracefully(_) => "ch-odorobo shut the guest down",
        How::ByForce => "ch-odorobo ended the VMM by force",
    };
    if machine.is_running()? {
        if machine.record.launched.resumed && !machine.record.nics().is_empty() {
            // If this fails, a NIC may get another slot at the next start. That is no reason not to
            // stop the VM.
            let _ = note_nic_slots(machine);
        }
        match how {
            How::Gracefully(deadline) => machine.stop(deadline, progress)?,
            How::ByForce if is_arriving(machine) => machine.kill_without_flush()?,
            How::ByForce => {
                paused_disks = qcow2_disks_if_paused(machine);
                machine.kill()?;
            }
        }
        stopped = Stopped::Now;
    }
    // Staged seeds are secrets that nothing needs any more, unless the VM has been started again.
    // The entry's lock keeps a start from coming between that test and the removal.
    if let Some(entry) = machine.registry.lock_existing(machine.record.id)?
        && !machine.is_running()?
    {
        if matches!(stopped, Stopped::Now) {
            machine.note_stop(detail);
        }
        machine.seed_slot().remove()?;
        note_flushes(&entry, paused_disks);
    }
    Ok(stopped)
}

/// Whether the VM is migrating to this host. Its source may then be running it again on the same
/// disks, so nothing must be written to them.
fn is_arriving(machine: &Machine) -> bool {
    matches!(
        machine.registry.fence(machine.record.id),
        Ok(Some(Fence::Arriving(_)))
    )
}

/// A guest that has migrated here brings its NICs' slots, which the next start is to keep.
fn note_nic_slots(machine: &Machine) -> Result<()> {
    if let Ok(Some(info)) = machine.api(Deadline::in_seconds(1))?.info()
        && let Some(mut entry) = machine
            .registry
            .lock_before(machine.record.id, Deadline::in_seconds(1))?
        && let Some(mut record) = entry.stored().valid().cloned()
    {
        entry.check_owner()?;
        record.learn_nic_slots(&info);
        entry.commit_findings(&record)?;
    }
    Ok(())
}

/// The qcow2 disks of a paused guest, each with its modification time. The VMM writes to these as
/// it ends, and a later restore of memory must not mistake that for a write by the guest. A VMM
/// that does not answer at once is not waited for.
fn qcow2_disks_if_paused(machine: &Machine) -> Vec<(PathBuf, SystemTime)> {
    let info = machine.api(Deadline::in_seconds(1)).map(Api::info);
    let Ok(Ok(Some(VmInfo {
        state: VmState::Paused,
        config,
        ..
    }))) = info
    else {
        return Vec::new();
    };
    let mut disks = Vec::new();
    for disk in config.disks {
        if disk.image_type == Some(ImageType::Qcow2)
            && let Some(path) = disk.path
            && let Some(modified) = files::modified(&path)
        {
            disks.push((path, modified));
        }
    }
    disks
}

fn note_flushes(entry: &Entry<'_>, paused_disks: Vec<(PathBuf, SystemTime)>) {
    let mut flushes = Vec::new();
    for (path, before) in paused_disks {
        if let Some(after) = files::modified(&path) {
            flushes.push(Flush {
                path,
                before,
                after,
            });
        }
    }
    if !flushes.is_empty() {
        // If this fails, a restore only gives a needless warning.
        let _ = entry.note_flushes(&flushes);
    }
}
