//! Copies from one tree to another, as `cp` does.
//!
//! The source may be a hostile guest. Each name that it lists must be a single component, and no
//! link in the target is followed below the path that the user gave.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use rustix::fs::FileType;
use serde::Serialize;

use super::tree::{Entry, MAX_NAMES, Tree, too_many_names};
use crate::guest::excerpt::excerpt;
use crate::ops::tally::Meter;

const MAX_DEPTH: usize = 256;

/// How many of the skipped files are named.
const MAX_WARNINGS: u64 = 20;

/// What a copy has done. `cp --json` prints it.
#[derive(Default, Serialize)]
pub struct Copied {
    pub target: String,
    pub files: u64,
    pub folders: u64,
    pub links: u64,
    pub bytes: u64,
    /// Devices, sockets and named pipes.
    pub skipped: u64,
}

pub struct Walk<'a> {
    pub source: &'a mut dyn Tree,
    pub target: &'a mut dyn Tree,
    pub is_interrupted: &'a AtomicBool,
    pub meter: Meter<'a>,
    pub warnings: &'a mut Vec<Diagnostic>,
    pub copied: Copied,
    pub bytes_found: u64,
}

/// How many folders lie above an entry, and how many bytes their listings take.
#[derive(Clone, Copy, Default)]
struct Ancestors {
    depth: usize,
    names: usize,
}

/// Puts what could not be done, and where, in front of a tree's error.
fn cannot(verb: &str, place: &str, error: Error) -> Error {
    let message = format!("cannot {verb} {}: {}", excerpt(place), error.cause());
    let mut diagnostics = error.clone().into_diagnostics();
    if let Some(first) = diagnostics.first_mut() {
        first.message = message;
    }
    Error::from_all(error.kind(), diagnostics).caused_by(error)
}

fn interrupted() -> Error {
    Error::host("the copy was interrupted; the files that it has made are complete")
}

fn is_plain_name(name: &Path) -> bool {
    let bytes = name.as_os_str().as_bytes();
    !matches!(bytes, b"" | b"." | b"..") && !bytes.contains(&b'/') && !bytes.contains(&0)
}

/// The name that a source gets in a target folder. A path that ends in `.` has none, and so stands
/// for the folder's content.
fn own_name(path: &Path) -> Option<&Path> {
    let bytes = path.as_os_str().as_bytes();
    if bytes.ends_with(b"/.") || bytes.ends_with(b"/./") {
        return None;
    }
    path.file_name().map(Path::new)
}

impl Walk<'_> {
    /// Links are followed in the two paths that the user gave.
    pub fn run(mut self, from: &Path, to: &Path, is_recursive: bool) -> Result<Copied> {
        let shown = self.source.describe(from);
        let found = self.source.resolve(from);
        let Some(entry) = found.map_err(|error| cannot("read", &shown, error))? else {
            let error = Error::not_found(format!("{shown} does not exist"));
            if shown.contains(['*', '?']) {
                return Err(
                    error.fix("no wildcard is expanded in a guest; copy the folder with -r")
                );
            }
            return Err(error);
        };
        match entry.kind() {
            FileType::RegularFile => self.bytes_found = entry.size,
            FileType::Directory if is_recursive => {}
            FileType::Directory => {
                return Err(Error::invalid(format!("{shown} is a folder")).fix("add -r"));
            }
            _ => {
                let message = format!("{shown} is neither a file nor a folder");
                return Err(Error::invalid(message).fix("`ch-odorobo exec` can pass a stream"));
            }
        }
        let to = self.choose_target(from, to, entry.kind())?;
        self.copy(&entry, &entry.name, &to, Ancestors::default())?;
        Ok(self.copied)
    }

    /// Chooses the path of the copy. Its last component comes from the user's arguments, and never
    /// from what the source reports.
    fn choose_target(&mut self, from: &Path, to: &Path, kind: FileType) -> Result<PathBuf> {
        let Some(existing) = self.resolve_target(to)? else {
            let names_folder = to.as_os_str().as_bytes().ends_with(b"/");
            if names_folder && kind != FileType::Directory {
                let message = format!("there is no folder {}", self.target.describe(to));
                return Err(Error::not_found(message).fix("make it first"));
            }
            let to: PathBuf = to.components().collect();
            self.copied.target = self.target.describe(&to);
            return Ok(to);
        };
        if !matches!(existing.kind(), FileType::RegularFile | FileType::Directory) {
            return Err(self.cannot_write(to, Error::conflict("it exists, and is not a file")));
        }
        if existing.kind() == FileType::Directory
            && let Some(name) = own_name(from)
        {
            self.copied.target = self.target.describe(&to.join(name));
            return Ok(existing.name.join(name));
        }
        self.copied.target = self.target.describe(to);
        Ok(existing.name)
    }

    fn resolve_target(&mut self, to: &Path) -> Result<Option<Entry>> {
        let found = self.target.resolve(to);
        found.map_err(|error| self.cannot_write(to, error))
    }

    fn copy(&mut self, entry: &Entry, from: &Path, to: &Path, above: Ancestors) -> Result<()> {
        if self.is_interrupted.load(Ordering::Relaxed) {
            return Err(interrupted());
        }
        match entry.kind() {
            FileType::RegularFile => self.copy_file(entry, from, to),
            FileType::Directory => self.copy_folder(entry, from, to, above),
            FileType::Symlink => self.copy_link(from, to),
            _ => {
                self.skip(from);
                Ok(())
            }
        }
    }

    fn copy_file(&mut self, entry: &Entry, from: &Path, to: &Path) -> Result<()> {
        let shown = self.source.describe(from);
        let opened = self.source.read(from);
        let mut chunks = opened.map_err(|error| cannot("read", &shown, error))?;

        // An error in reading comes back through the target's `write`, and must not be reported as
        // an error in writing.
        let mut is_sources_fault = false;
        let next_chunk = || {
            is_sources_fault = true;
            if self.is_interrupted.load(Ordering::Relaxed) {
                return Err(interrupted());
            }
            let chunk = chunks().map_err(|error| cannot("read", &shown, error))?;
            is_sources_fault = false;
            self.copied.bytes += chunk.bytes.len() as u64;
            (self.meter)(self.copied.bytes, self.bytes_found.max(self.copied.bytes));
            Ok(chunk)
        };
        match self
            .target
            .write(to, entry.permissions(), Box::new(next_chunk))
        {
            Ok(()) => {
                self.copied.files += 1;
                Ok(())
            }
            Err(error) if is_sources_fault => Err(error),
            Err(error) => Err(cannot("write", &self.target.describe(to), error)),
        }
    }

    fn copy_folder(
        &mut self,
        folder: &Entry,
        from: &Path,
        to: &Path,
        above: Ancestors,
    ) -> Result<()> {
        let (entries, here) = self
            .list(from, above)
            .map_err(|error| cannot("read", &self.source.describe(from), error))?;
        let made = self.target.make_folder(to);
        let is_new = made.map_err(|error| self.cannot_write(to, error))?;

        let mut outcome = Ok(());
        for entry in &entries {
            outcome = self.copy(entry, &from.join(&entry.name), &to.join(&entry.name), here);
            if outcome.is_err() {
                break;
            }
        }
        // The mode is set last, since it may forbid writing. It is set after a failure too, because
        // a repeated copy would find the folder there and leave its mode alone.
        if is_new {
            let set = self.target.set_mode(to, folder.permissions());
            outcome = outcome.and(set.map_err(|error| self.cannot_write(to, error)));
        }
        self.copied.folders += 1;
        outcome
    }

    fn list(&mut self, folder: &Path, above: Ancestors) -> Result<(Vec<Entry>, Ancestors)> {
        if above.depth == MAX_DEPTH {
            let message = format!("it is more than {MAX_DEPTH} folders deep");
            return Err(Error::invalid(message).fix("copy it as an archive"));
        }
        let mut entries = self.source.list(folder)?;
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        let mut names = above.names;
        for entry in &entries {
            if !is_plain_name(&entry.name) {
                let name = excerpt(&entry.name.to_string_lossy());
                return Err(Error::guest(format!(
                    "it lists {name:?}, which is no name of a file"
                )));
            }
            if entry.kind() == FileType::RegularFile {
                self.bytes_found = self.bytes_found.saturating_add(entry.size);
            }
            names += entry.weight();
        }
        if names > MAX_NAMES {
            return Err(too_many_names());
        }
        let depth = above.depth + 1;
        Ok((entries, Ancestors { depth, names }))
    }

    fn copy_link(&mut self, from: &Path, to: &Path) -> Result<()> {
        let read = self.source.read_link(from);
        let target = read.map_err(|error| cannot("read", &self.source.describe(from), error))?;
        let made = self.target.make_link(to, &target);
        made.map_err(|error| self.cannot_write(to, error))?;
        self.copied.links += 1;
        Ok(())
    }

    fn skip(&mut self, from: &Path) {
        self.copied.skipped += 1;
        if self.copied.skipped <= MAX_WARNINGS {
            self.warnings.push(Diagnostic::warning(format!(
                "{} is skipped: it is a device, a socket or a named pipe",
                excerpt(&self.source.describe(from))
            )));
        }
    }

    fn cannot_write(&self, path: &Path, error: Error) -> Error {
        cannot("write", &self.target.describe(path), error)
    }
}
