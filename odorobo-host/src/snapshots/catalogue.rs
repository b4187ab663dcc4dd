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
    /// Its name.
    pub name: SnapshotName,
    /// When it was taken.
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
    /// What else the host knew of the VM.
    pub heritage: Heritage,
    /// The disks that it has copies of.
    pub disks: Vec<KeptDisk>,
    /// The block devices that were left to `--exec`.
    pub devices: Vec<PathBuf>,
    /// The files of the VMM's own snapshot, if it has the guest's memory.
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
    /// Its id in `storage`. A stock flag's disk has none.
    pub id: Option<String>,
    /// Where the VM had it.
    pub path: PathBuf,
    /// The format that it had there.
    pub format: DiskFormat,
    /// The image that the copy lies on.
    pub base: Option<KeptBase>,
    /// The copy.
    pub copy: KeptFile,
}

/// A base image, of which a snapshot has no copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptBase {
    /// Where it was.
    pub path: PathBuf,
    /// What it held.
    pub content: BaseContent,
}

/// A file in the snapshot's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptFile {
    /// Its path within the folder.
    pub file: PathBuf,
    /// About how many bytes of data it has.
    pub bytes: u64,
    /// In a backup this is what `sha256sum` gives. Otherwise it is the digest that passes over holes.
    pub digest: Digest,
}

/// The one field that every format has.
#[derive(Deserialize)]
struct AnyFormat {
    version: u32,
}

impl Catalogue {
    /// The format that this release reads and writes.
    pub const FORMAT: u32 = 1;

    /// Every file that it names.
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
            if !file
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
            {
                return Err(damaged(format!("{} is outside its folder", file.display())));
            }
        }
        Ok(catalogue)
    }

    /// Fails if the file is of a newer format, and so must be left as it is.
    pub(super) fn check_not_newer(path: &Path) -> Result<()> {
        check_format(
            &files::read_regular(path, MAX_BYTES).unwrap_or_default(),
            path,
        )
    }
}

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
