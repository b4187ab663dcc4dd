//! The folder of one snapshot or backup.
//!
//! ```text
//! unfinished       exists from before the first copy until after the catalogue
//! disks/           the copies, or links to those that are kept beside their disks
//! memory/          the VMM's own snapshot
//! SHA256SUMS       in a backup
//! snapshot.json    the catalogue, which is written last
//! ```

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::Digest;

use super::catalogue::{Catalogue, KeptFile};
use crate::files;
use crate::image::sparse::{Advance, Image};

const UNFINISHED: &str = "unfinished";
const DISKS_FOLDER: &str = "disks";
/// The folder that has the VMM's own snapshot.
pub const MEMORY_FOLDER: &str = "memory";
const CHECKSUMS: &str = "SHA256SUMS";
const CATALOGUE: &str = "snapshot.json";

/// The name of the folder beside a disk that holds the disk's copies, when the state folder is on
/// another filesystem.
pub(super) const BESIDE_DISKS: &str = ".odorobo-snapshots";

/// The folder of a snapshot or a backup, which need not exist.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    /// Whether the folder has a catalogue, which is written last.
    pub fn is_finished(&self) -> bool {
        !files::is_gone(&self.0.join(CATALOGUE))
    }

    /// Whether a command has begun to write the folder, and has not finished.
    pub fn is_unfinished(&self) -> bool {
        self.0.join(UNFINISHED).exists() && !self.is_finished()
    }

    /// Reads the folder's catalogue.
    pub fn catalogue(&self) -> Result<Catalogue> {
        let folder = self.0.display();
        if self.is_unfinished() {
            let message = format!("{folder} was never finished");
            return Err(Error::stored(message).fix("use another snapshot or backup"));
        }
        if !self.is_finished() {
            let message = format!("{folder} is no backup, since it has no {CATALOGUE}");
            return Err(Error::not_found(message).fix("name the folder that `--to` was given"));
        }
        Catalogue::read(&self.0.join(CATALOGUE))
    }

    /// Fails unless the folder is absent, is empty, or holds only what was never finished.
    pub fn check_unused(&self) -> Result<()> {
        let mut names = files::names_in(&self.0)?;
        names.retain(|name| name != "lost+found");
        if names.is_empty() || self.is_unfinished() {
            return Ok(());
        }
        let content = if self.is_finished() {
            "a backup"
        } else {
            "other files"
        };
        let message = format!("{} holds {content} already", self.0.display());
        Err(Error::conflict(message)
            .fix("name a new folder for each backup, such as one with the date"))
    }

    /// Prepares the folder for copies, and locks it. No other command can begin it while the
    /// returned file is open.
    pub fn begin(&self) -> Result<File> {
        if !self.0.is_dir() {
            files::private_folder(&self.0)?;
        }
        self.check_unused()?;
        let path = self.0.join(UNFINISHED);
        let marker = files::private_file()
            .open(&path)
            .cannot_at("create", &path)?;
        if let Err(fs::TryLockError::WouldBlock) = marker.try_lock() {
            let message = format!("another command is writing to {}", self.0.display());
            return Err(Error::conflict(message).fix("name another folder"));
        }
        self.remove_copies()?;
        // Some network filesystems give a new folder another owner, so that is not checked here.
        fs::create_dir(self.0.join(DISKS_FOLDER)).cannot_at("create a folder in", &self.0)?;
        Ok(marker)
    }

    /// The path within the folder for the copy of a disk.
    pub fn disk_file(name: &str) -> PathBuf {
        Path::new(DISKS_FOLDER).join(name)
    }

    /// Creates an empty file for a copy, at the path `file` within the folder. If `elsewhere` is
    /// given, the file is created at that path, and `file` is a link to it.
    pub fn create_file(&self, file: &Path, elsewhere: Option<&Path>) -> Result<File> {
        let mut path = self.0.join(file);
        if let Some(elsewhere) = elsewhere {
            // The link comes first, so that no copy exists which `remove` would not find.
            symlink(elsewhere, &path).cannot_at("create", &path)?;
            path = elsewhere.to_owned();
            files::private_folder(&path.with_file_name(""))?;
        }
        // An existing file is never overwritten: it may be the copy of another host that shares the
        // storage.
        files::private_file()
            .create_new(true)
            .open(&path)
            .cannot_at("create", &path)
    }

    /// Makes a copy durable, and describes it for the catalogue.
    pub fn seal(&self, file: &Path, is_backup: bool, advance: Advance<'_>) -> Result<KeptFile> {
        let path = files::real_path(&self.0.join(file));
        let image = Image::open(&path)?;
        image.sync()?;
        files::sync_path(&path)?;
        Ok(KeptFile {
            file: file.to_owned(),
            bytes: image.data_bytes(),
            digest: digest_of(&image, is_backup, advance)?,
        })
    }

    /// Fails unless every file is what the catalogue says.
    pub fn verify(&self, catalogue: &Catalogue, advance: Advance<'_>) -> Result<()> {
        let fix = "use another snapshot or backup; nothing has been changed";
        if catalogue.is_backup {
            let listed = fs::read_to_string(self.0.join(CHECKSUMS)).unwrap_or_default();
            if listed != self.checksums(catalogue)? {
                let folder = self.0.display();
                let message = format!("{CATALOGUE} and {CHECKSUMS} in {folder} do not agree");
                return Err(Error::stored(message).fix(fix));
            }
        }
        for kept in catalogue.files() {
            let path = self.0.join(&kept.file);
            let image = Image::open(&files::real_path(&path)).map_err(|error| error.fix(fix))?;
            if digest_of(&image, catalogue.is_backup, advance)? != kept.digest {
                let message = format!("{} is damaged: its checksum has changed", path.display());
                return Err(Error::stored(message).fix(fix));
            }
        }
        Ok(())
    }

    /// Writes the catalogue, and so makes the folder a snapshot or a backup.
    pub fn finish(&self, catalogue: &Catalogue) -> Result<()> {
        if catalogue.is_backup {
            let path = self.0.join(CHECKSUMS);
            let text = checksums_with(catalogue, Digest::of(&files::json_of(catalogue, &path)?));
            files::replace_with(&path, |mut file| {
                file.write_all(text.as_bytes()).cannot_at("write", &path)
            })?;
        }
        files::sync_folder(&self.0.join(DISKS_FOLDER))?;
        files::sync_path(&self.0.join(DISKS_FOLDER))?;
        files::replace_json(&self.0.join(CATALOGUE), catalogue)?;
        files::remove(&self.0.join(UNFINISHED))?;
        files::sync_folder(&self.0)
    }

    fn checksums(&self, catalogue: &Catalogue) -> Result<String> {
        let path = self.0.join(CATALOGUE);
        let bytes = fs::read(&path).cannot_at("read", &path)?;
        Ok(checksums_with(catalogue, Digest::of(&bytes)))
    }

    /// Removes the snapshot's files, and then the folder if nothing else is in it. If this is
    /// interrupted, the folder counts as unfinished.
    pub fn remove(&self) -> Result<()> {
        let catalogue = self.0.join(CATALOGUE);
        Catalogue::check_not_newer(&catalogue)?;
        // The catalogue becomes the marker, because a rename works even on a filesystem that is
        // full.
        files::if_present(fs::rename(&catalogue, self.0.join(UNFINISHED)))
            .cannot_at("remove", &catalogue)?;
        self.remove_copies()?;
        files::remove(&self.0.join(UNFINISHED))?;
        let _ = fs::remove_dir(&self.0);
        Ok(())
    }

    fn remove_copies(&self) -> Result<()> {
        let disks = self.0.join(DISKS_FOLDER);
        for name in files::names_in(&disks)? {
            let Ok(copy) = fs::read_link(disks.join(name)) else {
                continue;
            };
            // Such a copy is at BESIDE_DISKS/<VM id>/<file>. Any other link's target is left alone.
            let grandparent = copy.ancestors().nth(2);
            if grandparent.is_some_and(|folder| folder.ends_with(BESIDE_DISKS)) {
                files::remove(&copy)?;
                for folder in copy.ancestors().skip(1).take(2) {
                    let _ = fs::remove_dir(folder);
                }
            }
        }
        files::remove_folder(&disks)?;
        files::remove_folder(&self.0.join(MEMORY_FOLDER))?;
        for name in [CHECKSUMS, CATALOGUE] {
            files::remove(&files::draft_of(&self.0.join(name)))?;
        }
        files::remove(&self.0.join(CHECKSUMS))
    }
}

fn digest_of(image: &Image, is_backup: bool, advance: Advance<'_>) -> Result<Digest> {
    if is_backup {
        image.sha256(advance)
    } else {
        image.digest(advance)
    }
}

/// The text of `SHA256SUMS`, given the digest of the catalogue's own file.
fn checksums_with(catalogue: &Catalogue, own_digest: Digest) -> String {
    let mut text = format!("{}  {CATALOGUE}\n", own_digest.hex());
    for kept in catalogue.files() {
        text.push_str(&format!("{}  {}\n", kept.digest.hex(), kept.file.display()));
    }
    text
}
