//! The file `snapshot.json`, which says what a snapshot or a backup holds. Its types are stored as they
//! are, so the names of their fields must not change.

use std::path::{Component, Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::history::Timestamp;
use odorobo_model::manifest::DiskFormat;
use odorobo_model::spec::EffectiveManifest;
use odorobo_model::values::{Digest, SnapshotName};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::registry::{BaseContent, Heritage};

const MAX_BYTES: usize = 16 << 20;

/// What a snapshot or a backup holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Catalogue {
    /// Always [`Self::FORMAT`].
    pub version: u32,
    /// The snapshot's name.
    pub name: SnapshotName,
    /// When the snapshot was taken.
    pub taken_at: Timestamp,
    /// What the guest was doing then.
    pub consistency: Consistency,
    /// Whether it is a backup, whose disks are all qcow2 images without a base.
    pub is_backup: bool,
    /// The VM's manifest, with a digest in the place of each payload.
    pub manifest: EffectiveManifest,
    /// Where that manifest was.
    pub manifest_path: Option<PathBuf>,
    /// The digest of the VM's seed.
    pub seed: Option<Digest>,
    /// What the VM's record held besides, which a restore hands on to the restored VM.
    pub heritage: Heritage,
    /// The disks that were copied.
    pub disks: Vec<KeptDisk>,
    /// The block devices that were not copied, because the user's `--exec` command takes their
    /// snapshots.
    pub devices: Vec<PathBuf>,
    /// The files of the VMM's own snapshot. The list is empty unless the guest's memory was saved.
    pub memory: Vec<KeptFile>,
}

/// What the guest was doing when its disks were copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consistency {
    /// It was not running.
    Stopped,
    /// Its filesystems were frozen.
    Frozen,
    /// It was only paused, so its disks are as after a power cut.
    Paused,
}

/// The copy of one disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptDisk {
    /// The disk's id in `storage`. A disk that a stock flag adds has none.
    pub id: Option<String>,
    /// The path of the original disk.
    pub path: PathBuf,
    /// The format of the original disk.
    pub format: DiskFormat,
    /// The base image, if the copy is an overlay.
    pub base: Option<KeptBase>,
    /// The copy.
    pub copy: KeptFile,
}

/// A base image, of which a snapshot has no copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptBase {
    /// The base's path when the snapshot was taken.
    pub path: PathBuf,
    /// The base's content at that time, by which a restore detects a change.
    pub content: BaseContent,
}

/// A file in the snapshot's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptFile {
    /// Its path within the folder.
    pub file: PathBuf,
    /// About how many bytes of data it has.
    pub bytes: u64,
    /// In a backup this is what `sha256sum` prints. In a snapshot it is the faster digest that
    /// skips holes.
    pub digest: Digest,
}

/// The one field that the catalogue has in every format, including future ones.
#[derive(Deserialize)]
struct AnyFormat {
    version: u32,
}

impl Catalogue {
    /// The format that this release reads and writes.
    pub const FORMAT: u32 = 1;

    /// Every file that the catalogue lists.
    pub fn files(&self) -> impl Iterator<Item = &KeptFile> {
        self.disks.iter().map(|disk| &disk.copy).chain(&self.memory)
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let bytes = files::read_regular(path, MAX_BYTES).cannot_at("read", path)?;
        check_format(&bytes, path)?;
        let damaged = |cause: String| {
            Error::stored(format!("{} is damaged: {cause}", path.display()))
                .fix("use another snapshot, or copy the files of `disks/` into place by hand")
        };
        let catalogue: Self =
            serde_json::from_slice(&bytes).map_err(|cause| damaged(cause.to_string()))?;
        for KeptFile { file, .. } in catalogue.files() {
            let mut parts = file.components();
            if !parts.all(|part| matches!(part, Component::Normal(_))) {
                return Err(damaged(format!("{} is outside its folder", file.display())));
            }
        }
        Ok(catalogue)
    }

    /// Fails if the file is of a newer format, and so must be left as it is.
    pub(super) fn check_not_newer(path: &Path) -> Result<()> {
        let bytes = files::read_regular(path, MAX_BYTES).unwrap_or_default();
        check_format(&bytes, path)
    }
}

/// Fails only for a newer format. Reporting a damaged file is left to the caller.
fn check_format(bytes: &[u8], path: &Path) -> Result<()> {
    match serde_json::from_slice(bytes) {
        Ok(AnyFormat { version }) if version > Catalogue::FORMAT => {
            let message = format!(
                "{} has format {version}, and this release reads format {}",
                path.display(),
                Catalogue::FORMAT
            );
            Err(Error::stored(message).fix("upgrade odorobo-ext; nothing was changed"))
        }
        Ok(_) | Err(_) => Ok(()),
    }
}
