//! What the two hosts say to each other. Any change here needs a new number in the greeting.

use std::path::PathBuf;

use odorobo_host::image::identity::Mark;
use odorobo_host::registry::{Heritage, Ticket};
use odorobo_model::release::Release;
use odorobo_model::values::{Digest, VmId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ops::remark::Remarks;

/// From the source to the target.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Check that this VM can come, and change nothing. The reply is `Checked`.
    Check(Box<Offer>),
    /// Get ready for the VM that was checked. The target replies `Ready`, and then `Whole` once it
    /// has all the data.
    Begin,
    /// The next file begins. Each data frame up to `EndOfFile` has an offset and the block that
    /// belongs there.
    File {
        size: u64,
    },
    EndOfFile {
        digest: Digest,
    },
    /// The source has given the VM up, and the target is to run it. This order may be repeated.
    Commit {
        id: VmId,
        ticket: Ticket,
        resumes: bool,
    },
    /// The source keeps the VM, and the target is to discard what it has. This order may be
    /// repeated.
    Abort {
        id: VmId,
        ticket: Ticket,
    },
}

/// From the target to the source.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Checked {
        files: Vec<Found>,
        warnings: Remarks,
    },
    Ready,
    /// The target has the whole guest, paused, or verified copies of all files.
    Whole,
    /// A check or the transfer has failed.
    Refused(Remarks),
    /// The reply to `Commit` or `Abort`.
    Decided(Decision),
}

#[derive(Serialize, Deserialize)]
pub enum Decision {
    /// The target has taken the VM.
    Accepted {
        is_running: bool,
        warnings: Remarks,
    },
    /// The VM does not run on the target, and will not start there.
    HandedBack(Remarks),
    Discarded,
    /// The target could not carry the order out. The source may send it again.
    Failed(Remarks),
}

/// The VM, as the source has it.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub id: VmId,
    pub name: String,
    pub ticket: Ticket,
    /// The source's own host name.
    pub host: String,
    pub architecture: String,
    /// The manifest's path on the target, if the user has given `--target-manifest`.
    pub named_manifest: Option<PathBuf>,
    /// The manifest's path on the source.
    pub manifest_path: Option<PathBuf>,
    pub portable_manifest: Value,
    pub seed: Option<Digest>,
    pub heritage: Heritage,
    pub memory_bytes: u64,
    pub has_huge_pages: bool,
    /// The stock flags that the target is to start the VM with.
    pub flags: Vec<String>,
    pub starts_at_boot: bool,
    pub stays_stopped: bool,
    /// Each base comes before the disks that lie on it.
    pub files: Vec<OfferedFile>,
    /// This is `None` for an offline migration.
    pub live: Option<LiveOffer>,
}

/// What a running guest needs on the target, whatever the target's manifest says.
#[derive(Serialize, Deserialize)]
pub struct LiveOffer {
    pub release: Option<Release>,
    pub runtime_folder: PathBuf,
    /// The kernel, initramfs and firmware, which the VMM opens again when the guest reboots.
    pub boot_files: Vec<PathBuf>,
    pub is_frozen: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OfferedFile {
    /// The id in `storage` of the disk that this file is, or is the base of. A disk from a stock
    /// flag has no id.
    pub disk_id: Option<String>,
    pub role: FileRole,
    pub path: PathBuf,
    pub is_device: bool,
    /// About how many bytes of data it has.
    pub bytes: u64,
    pub mark: Mark,
    /// Whether `rm --disks` would delete it on the source.
    pub is_created: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileRole {
    WritableDisk,
    ReadOnlyDisk,
    Base,
}

/// What the target has in the place of an offered file.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    /// Nothing need be sent or compared. The two hosts share the file, or it is a base that was
    /// offered earlier in the list, or one that the target fetches by itself.
    Same,
    /// A separate file, with this digest. It is only reported for a file that nothing writes, and
    /// it serves if the source's file has the same digest.
    Copy(Digest),
    /// There is no file to use, so the source must send its own.
    Nothing,
}
