//! Reads a snapshot of a VM's memory, and finds the disks that have been written since it was taken.

use std::path::Path;
use std::time::SystemTime;

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Context, Diagnostic, ErrorKind, Result};
use odorobo_model::manifest::SEED_DISK_ID;
use odorobo_model::plan::Snapshot;
use odorobo_model::values::VmId;

use crate::files;
use crate::registry::{Flush, Registry};

const CONFIG_FILE: &str = "config.json";
const MAX_CONFIG: usize = 16 << 20;

pub(super) fn read(folder: &Path) -> Result<Snapshot<'_>> {
    let path = folder.join(CONFIG_FILE);
    let bytes = files::read_bounded(&path, MAX_CONFIG)
        .cannot_at("read the snapshot's", &path)
        .map_err(|error| error.fix("name the folder that `ch-remote snapshot` wrote"))?;
    let json = serde_json::from_slice(&bytes)
        .cannot_at("read the snapshot's", &path)
        .map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    Ok(Snapshot {
        folder,
        config: VmConfig::from_json(&json),
        disk_exists: Path::exists,
    })
}

/// Warns of each disk that was modified after the snapshot. The only evidence is the modification
/// time, which copying a disk also changes, so this is never an error.
pub(super) fn changed_disks(
    snapshot: &Snapshot<'_>,
    vm: VmId,
    registry: &Registry,
) -> Vec<Diagnostic> {
    let Some(taken) = files::modified(&snapshot.folder.join(CONFIG_FILE)) else {
        return Vec::new();
    };
    let flushes = registry.flushes(vm);
    let mut warnings = Vec::new();
    for disk in &snapshot.config.disks {
        if disk.id.as_deref() != Some(SEED_DISK_ID)
            && let Some(path) = &disk.path
            && last_change(path, &flushes).is_some_and(|changed| changed > taken)
        {
            let message = format!(
                "the disk {} has been written since the snapshot in {} was taken, \
                 and the guest's memory may no longer fit it",
                path.display(),
                snapshot.folder.display()
            );
            let fix = "unless it is a copy from that moment, `stop --force` the VM before you \
                resume it, or it will corrupt the disk";
            warnings.push(Diagnostic::warning(message).fix(fix));
        }
    }
    warnings
}

/// When the disk was last written, other than by the flush at a paused VM's end.
fn last_change(path: &Path, flushes: &[Flush]) -> Option<SystemTime> {
    let modified = files::modified(path)?;
    let flush = flushes
        .iter()
        .find(|flush| flush.path == path && flush.after == modified);
    Some(flush.map_or(modified, |flush| flush.before))
}
