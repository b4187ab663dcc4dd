//! Translates one drive that is a disk: its volume and its options.

use odorobo_model::values::StorageUri;

use crate::config::{Properties, Setting};
use crate::report::{ImportReport, Subject};
use crate::storage::{Storages, Volume};

/// The options that tune how QEMU presents the disk and does its I/O.
const TUNING_OPTIONS: [&str; 13] = [
    "cache",
    "aio",
    "discard",
    "detect_zeroes",
    "iothread",
    "queues",
    "ssd",
    "rerror",
    "werror",
    "cyls",
    "heads",
    "secs",
    "trans",
];
/// The options that only Proxmox reads.
const BOOKKEEPING_OPTIONS: [&str; 4] = ["size", "backup", "replicate", "shared"];
/// The options from which the guest makes the disk's name in `/dev/disk/by-id`.
const IDENTITY_OPTIONS: [&str; 5] = ["serial", "wwn", "model", "vendor", "product"];
/// Each option that limits the disk's speed starts with one of these.
const SPEED_LIMIT_PREFIXES: [&str; 3] = ["bps", "mbps", "iops"];

/// One item of the manifest's `storage`.
pub struct Disk {
    /// The drive's key, such as `scsi0`.
    pub id: String,
    /// Where its contents are.
    pub volume: Volume,
    /// Whether the guest may only read it.
    pub read_only: bool,
}

/// Translates a disk. `options` holds its options other than the volume and `media`.
///
/// Returns `None` if it has reported a blocker itself. An error says why the value is not valid.
pub fn translate(
    setting: &Setting,
    volume_id: &str,
    mut options: Properties<'_>,
    storages: &Storages,
    earlier_disks: &[Disk],
    report: &mut ImportReport,
) -> Result<Option<Disk>, String> {
    let read_only = options.take_flag("ro")?;
    let declared_format = options.take("format");
    report_other_options(setting, options, report)?;

    let volume = match storages.find_disk(volume_id, declared_format) {
        Ok(volume) => volume,
        Err(error) => {
            report.block_droppable(setting, &error.cause, error.fix);
            return Ok(None);
        }
    };
    if is_template_volume(volume_id) && !read_only {
        report.block_droppable(
            setting,
            "is a template's volume, and writing to it would damage its linked clones",
            "import a full clone",
        );
        return Ok(None);
    }
    for earlier in earlier_disks {
        let both_read_only = earlier.read_only && read_only;
        if earlier.volume.uri == volume.uri && !both_read_only {
            let cause = format!(
                "is the same volume as {}, and the VMM locks a disk that it writes",
                earlier.id
            );
            report.block_droppable(setting, &cause, "detach it in Proxmox");
            return Ok(None);
        }
    }

    report.translated(setting, &format!("storage: {}", volume.uri));
    warn_about_volume(setting, &volume, report);
    Ok(Some(Disk {
        id: setting.key.clone(),
        volume,
        read_only,
    }))
}

/// Whether the volume belongs to a template, in which case its own name starts with `base-`.
fn is_template_volume(volume_id: &str) -> bool {
    let own_name = volume_id.rsplit([':', '/']).next().unwrap_or_default();
    own_name.starts_with("base-")
}

/// Reports on the options that a manifest has no place for.
fn report_other_options(
    setting: &Setting,
    mut options: Properties<'_>,
    report: &mut ImportReport,
) -> Result<(), String> {
    if options.take_flag("snapshot")? {
        report.block_droppable(
            Subject::option(setting, "snapshot"),
            "writes that Proxmox throws away would become permanent",
            "turn it off in Proxmox",
        );
    }
    if options.take_flag("scsiblock")? {
        report.block_droppable(
            Subject::option(setting, "scsiblock"),
            "passes SCSI commands to a device of the node",
            "turn it off in Proxmox",
        );
    }
    for name in options.remaining() {
        let subject = Subject::option(setting, name);
        if TUNING_OPTIONS.contains(&name) {
            report.dropped(subject, "the VMM's default applies");
        } else if BOOKKEEPING_OPTIONS.contains(&name) {
            report.dropped(subject, "Proxmox's own bookkeeping");
        } else if is_speed_limit(name) {
            report.dropped(subject, "the disk's speed is not limited");
        } else if IDENTITY_OPTIONS.contains(&name) {
            let key = &setting.key;
            report.dropped_with_warning(
                subject,
                "the disk's name in /dev/disk/by-id changes",
                &format!("in the guest, use /dev/disk/by-id/virtio-{key}, or a UUID"),
            );
        } else {
            report.block_unknown_option(subject);
        }
    }
    Ok(())
}

fn is_speed_limit(option: &str) -> bool {
    SPEED_LIMIT_PREFIXES
        .iter()
        .any(|prefix| option.starts_with(prefix))
}

/// Warns of what the user must arrange for this volume, which Proxmox used to take care of.
fn warn_about_volume(setting: &Setting, volume: &Volume, report: &mut ImportReport) {
    if volume.base.is_some() {
        report.warn(
            setting,
            "is a linked clone, so its template's image is its `base`; were the disk absent, a \
             start would create it anew",
            "keep both files at these paths, or make it a full copy in Proxmox first",
        );
    }
    if volume.has_snapshot_chain {
        report.warn(
            setting,
            "its snapshots are backing files, which a start does not follow",
            "delete the guest's snapshots in Proxmox before the move",
        );
    }
    if !matches!(volume.uri, StorageUri::File(_)) {
        report.warn(
            setting,
            "the host must attach this volume before each start",
            &volume.uri.how_to_provide(),
        );
    }
}
