//! The temporary folder of the throwaway copy of a VM that `try` boots. It holds the copy's
//! overlays, and also a registry of its own unless the copy is to be kept.
//!
//! `try` holds a lock on the folder. A folder that has a registry and is not locked was left by a
//! `try` that was killed, so the next `try` removes it.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::spec::Spec;
use odorobo_model::values::VmId;

use crate::env::{Dirs, Environment};
use crate::files;
use crate::registry::{Record, Registry};

const PREFIX: &str = "odorobo-try-";

/// The annotation by which the record of a kept copy names its folder.
const FOLDER_ANNOTATION: &str = "try-folder";

/// A copy's folder. Dropping this releases the lock, and does not remove the folder.
pub struct TrialFolder {
    path: PathBuf,
    id: VmId,
    _lock: Option<File>,
}

impl TrialFolder {
    /// Makes the folder for the copy with this id, and locks it.
    pub fn create(id: VmId, env: &Environment) -> Result<Self> {
        let path = env.temp_folder()?.join(format!("{PREFIX}{id}"));
        let lock = DirBuilder::new()
            .mode(0o700)
            .create(&path)
            .and_then(|()| File::open(&path))
            .cannot_at("create", &path)
            .map_err(|error| {
                error.fix("set TMPDIR to a folder with room for what the guest writes")
            })?;
        // On a filesystem without locks, another `try` fails to lock the folder too, and so leaves
        // it alone.
        let _ = lock.lock();
        Ok(Self {
            path,
            id,
            _lock: Some(lock),
        })
    }

    /// Records this folder in the spec of a copy that is to be kept, so that `rm` finds the folder.
    pub(super) fn record_in_spec(&self, copy: &mut Spec) {
        let path = self.path.display().to_string();
        let annotations = &mut copy.desired.metadata.annotations;
        annotations.insert(FOLDER_ANNOTATION.to_owned(), path);
    }

    /// The folder of a VM that `try --keep` has left. Any other VM has none.
    pub fn of_kept(record: &Record) -> Option<Self> {
        let annotations = &record.launched.manifest.desired.metadata.annotations;
        let path = PathBuf::from(annotations.get(FOLDER_ANNOTATION)?);
        let id = id_of(&path).filter(|id| *id == record.id)?;
        Some(Self {
            path,
            id,
            _lock: None,
        })
    }

    /// This user's folders that a killed `try` has left.
    pub fn abandoned(env: &Environment) -> Result<Vec<Self>> {
        let parent = env.temp_folder()?;
        let names = files::names_in(&parent)?;
        let paths = names.into_iter().map(|name| parent.join(name));
        Ok(paths.filter_map(Self::if_abandoned).collect())
    }

    fn if_abandoned(path: PathBuf) -> Option<Self> {
        let id = id_of(&path)?;
        let entry = path.symlink_metadata().ok()?;
        let is_ours = entry.is_dir() && entry.uid() == rustix::process::geteuid().as_raw();
        // The registry is created only once the folder is locked. So a folder that another `try`
        // has just created, and not yet locked, is not taken for an abandoned one.
        if !is_ours || !state_folder(&path).exists() {
            return None;
        }
        let lock = File::open(&path).ok()?;
        lock.try_lock().ok()?;
        Some(Self {
            path,
            id,
            _lock: Some(lock),
        })
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The id of its copy.
    pub fn id(&self) -> VmId {
        self.id
    }

    /// Opens the copy's own registry, and creates its state folder if that is absent.
    pub fn own_registry(&self, env: &Environment) -> Result<Registry> {
        let state = state_folder(&self.path);
        files::private_folder(&state)?;
        Registry::open(&Dirs::new(state, env.dirs()?.runtime))
    }

    /// Removes the folder with all that is in it.
    pub fn remove(&self) -> Result<()> {
        files::if_present(fs::remove_dir_all(&self.path)).cannot_at("remove", &self.path)?;
        Ok(())
    }
}

fn id_of(folder: &Path) -> Option<VmId> {
    let name = folder.file_name()?.to_str()?;
    name.strip_prefix(PREFIX)?.parse().ok()
}

fn state_folder(folder: &Path) -> PathBuf {
    folder.join("state")
}
