//! Finds the manifests in a folder.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Place, Result};
use odorobo_model::manifest::is_manifest;
use walkdir::{DirEntry, WalkDir};

use crate::file_cache::FileCache;

/// The extensions that a manifest in a folder may have.
pub const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The fix for a folder in which no manifest was found.
pub const WHAT_COUNTS: &str =
    "a manifest ends in .yaml, .yml or .json, and has a top-level `api_version`";

/// A folder's files that have one of the [`EXTENSIONS`], in the order of their paths. A file that
/// links give several names is listed once.
#[derive(Default)]
pub struct FolderFiles {
    /// The files that have a top-level `api_version`.
    pub manifests: Vec<PathBuf>,
    /// The other files, which may be fragments or payloads.
    pub others: Vec<PathBuf>,
}

impl FolderFiles {
    /// Searches the folder at any depth. It follows links, and skips hidden folders. It fails if a
    /// file that could be a manifest cannot be read.
    pub fn find(folder: &Path, cache: &FileCache) -> Result<Self> {
        let mut found = Self::default();
        let mut seen = HashSet::new();
        let mut walk = WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if is_harmless(&error) => continue,
                Err(error) => return Err(unreadable(folder, error)),
            };
            if entry.file_type().is_dir() {
                let is_hidden = entry.depth() > 0 && is_hidden(entry.path());
                if is_hidden || !seen.insert(cache.real_path(entry.path())) {
                    walk.skip_current_dir();
                }
            } else if has_extension(entry.path()) && seen.insert(cache.real_path(entry.path())) {
                found.add(entry, cache)?;
            }
        }
        Ok(found)
    }

    fn add(&mut self, file: DirEntry, cache: &FileCache) -> Result<()> {
        let is_manifest = cache
            .inspect(file.path(), is_manifest)
            .cannot_at("read", file.path())
            .map_err(|error| error.fix(FIX_UNREADABLE))?;
        if is_manifest {
            self.manifests.push(file.into_path());
        } else {
            self.others.push(file.into_path());
        }
        Ok(())
    }

    /// A warning for each other file that no manifest uses. All the manifests must have been loaded
    /// through `cache`. Hidden files are taken to belong to other tools.
    pub fn unused(&self, cache: &FileCache) -> Vec<(PathBuf, Diagnostic)> {
        let mut warnings = Vec::new();
        for path in &self.others {
            if is_hidden(path) || cache.is_used(path) {
                continue;
            }
            let warning = Diagnostic::warning("this is no manifest, and no manifest here uses it")
                .fix("add `api_version: 1` if it describes a VM; otherwise move it elsewhere, or into a hidden folder")
                .at(Place::of_file(path));
            warnings.push((path.clone(), warning));
        }
        warnings
    }
}

const FIX_UNREADABLE: &str =
    "put that right, or move it out of the folder; it may be a manifest, or hold some";

fn has_extension(path: &Path) -> bool {
    let extension = path.extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| EXTENSIONS.contains(&extension.to_lowercase().as_str()))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether an error of the search cannot hide a manifest. That is so for a link to a folder above
/// it, for a hidden entry such as an editor's lock, and for a broken link that is not named like a
/// manifest.
fn is_harmless(error: &walkdir::Error) -> bool {
    if error.loop_ancestor().is_some() {
        return true;
    }
    let (Some(path), Some(cause)) = (error.path(), error.io_error()) else {
        return false;
    };
    let is_other_file_gone = cause.kind() == ErrorKind::NotFound && !has_extension(path);
    error.depth() > 0 && (is_hidden(path) || is_other_file_gone)
}

fn unreadable(folder: &Path, error: walkdir::Error) -> Error {
    let path = error.path().unwrap_or(folder).display().to_string();
    let cause = error
        .io_error()
        .map_or(error.to_string(), ToString::to_string);
    Error::host(format!("cannot read {path}: {cause}"))
        .fix(FIX_UNREADABLE)
        .caused_by(error)
}
