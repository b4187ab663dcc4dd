//! Reads each file once, for a command that loads many manifests.
//!
//! So all of them see a shared fragment or payload in the same state, and a later step of the
//! command sees what an earlier one has checked.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use odorobo_model::values::Digest;

use crate::files;

/// The limit on a manifest, which leaves room for a payload of the largest size written inline. No
/// file that a manifest names may be larger.
pub const MAX_FILE: usize = 40 << 20;

/// The regular files that have been read so far. Threads may share it.
#[derive(Default)]
pub struct FileCache {
    real_paths: Mutex<HashMap<PathBuf, PathBuf>>,
    by_real_path: Mutex<HashMap<PathBuf, Arc<Slot>>>,
}

#[derive(Default)]
struct Slot {
    content: OnceLock<io::Result<Content>>,
    /// Whether the loading of a manifest has asked for it.
    is_used: AtomicBool,
}

struct Content {
    bytes: Vec<u8>,
    /// The file's stamp from just before it was read.
    stamp: Digest,
}

impl FileCache {
    /// As [`files::real_path`].
    pub fn real_path(&self, path: &Path) -> PathBuf {
        if let Some(real) = lock(&self.real_paths).get(path) {
            return real.clone();
        }
        let real = files::real_path(path);
        lock(&self.real_paths).insert(path.to_owned(), real.clone());
        real
    }

    /// Reads a file for a manifest, and returns its bytes and its stamp.
    pub(crate) fn read(&self, path: &Path, limit: usize) -> io::Result<(Vec<u8>, Digest)> {
        let slot = self.slot(path);
        slot.is_used.store(true, Ordering::Relaxed);
        let content = slot.content_of(path)?;
        if content.bytes.len() > limit {
            return Err(files::too_large(limit));
        }
        Ok((content.bytes.clone(), content.stamp))
    }

    /// Shows a file's bytes to `judge`. That does not count as a use of the file.
    pub fn inspect<T>(&self, path: &Path, judge: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
        Ok(judge(&self.slot(path).content_of(path)?.bytes))
    }

    /// Whether a manifest has been loaded from this file, or has named it.
    pub fn is_used(&self, path: &Path) -> bool {
        self.slot(path).is_used.load(Ordering::Relaxed)
    }

    fn slot(&self, path: &Path) -> Arc<Slot> {
        let real = self.real_path(path);
        Arc::clone(lock(&self.by_real_path).entry(real).or_default())
    }
}

impl Slot {
    fn content_of(&self, path: &Path) -> io::Result<&Content> {
        let read = || {
            let stamp = files::stamp(&path.metadata()?);
            let bytes = files::read_regular(path, MAX_FILE)?;
            Ok(Content { bytes, stamp })
        };
        let content = self.content.get_or_init(read).as_ref();
        content.map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
