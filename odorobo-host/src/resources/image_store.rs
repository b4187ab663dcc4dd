//! The store of base images that have been fetched by URL.
//!
//! ```text
//! images/<sha256>         an image, read-only
//! images/<sha256>.part    a download that is under way or was broken off; locked while it is written
//! ```
//!
//! An image whose digest has been verified is given a fixed modification time. Any write changes
//! that time, so an image is hashed again only if something has touched it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::Download;
use odorobo_model::spec::{images_folder, stored_image};
use odorobo_model::values::{Digest, Url};

use super::blocks;
use super::curl::{self, Failure};
use crate::env::Environment;
use crate::files;

/// How often one command resumes a download that has broken off. A try that adds no bytes is not
/// repeated.
const MAX_RESUMES: usize = 10;

fn time_of_verified_images() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1)
}

/// Whether the image has been verified, and has not been written since.
pub(crate) fn is_verified(image: &Path) -> bool {
    files::modified(image) == Some(time_of_verified_images())
}

/// Makes sure that the store has the image, and returns a note if it had to be fetched. If another
/// process is fetching the same image, this waits for that process.
pub fn fetch(download: &Download, env: &Environment) -> Result<Option<Diagnostic>> {
    let Download { url, sha256 } = download;
    let image = stored_image(&env.dirs()?.state, sha256.0);
    if is_verified(&image) {
        return Ok(None);
    }
    let partial = PartialDownload::lock(sha256.0, env)?;
    // It may have been fetched meanwhile, or have been copied here by hand.
    if is_verified(&image) || (image.exists() && digest_of(&image)? == sha256.0) {
        partial.discard()?;
        seal(&image)?;
        return Ok(None);
    }

    let is_resumed = partial.length()? > 0;
    let mut digest = digest_of(&partial.path)?;
    if digest != sha256.0 {
        digest = partial.complete(url, MAX_RESUMES, env)?;
    }
    if digest != sha256.0 && is_resumed {
        // The fault may lie in the earlier part, which another server may have sent.
        partial.clear()?;
        digest = partial.complete(url, MAX_RESUMES, env)?;
    }
    if digest != sha256.0 {
        partial.discard()?;
        let message = format!("{url} has the digest {}, and not {sha256}", digest.hex());
        let fix = "correct `url` or `sha256`; if the publisher has replaced the image, \
            take the new digest from them. Nothing was kept";
        return Err(Error::invalid(message).fix(fix));
    }
    partial.store_as(&image)?;
    Ok(Some(Diagnostic::note(format!("fetched {url}"))))
}

/// Fetches an image whose digest is not known yet. Returns the digest, and the image's path in the
/// store.
///
/// Such a download is never resumed, because without a digest nothing shows that both parts belong
/// to the same image.
pub fn fetch_unpinned(url: &Url, env: &Environment) -> Result<(Digest, PathBuf)> {
    let partial = PartialDownload::lock(Digest::of_parts(["url", url.in_full()]), env)?;
    partial.clear()?;
    match partial.complete(url, 0, env) {
        Ok(digest) => {
            let image = stored_image(&env.dirs()?.state, digest);
            if is_verified(&image) {
                partial.discard()?;
            } else {
                partial.store_as(&image)?;
            }
            Ok((digest, image))
        }
        Err(error) => {
            partial.discard()?;
            Err(Error::host(error.cause()).fix("correct the URL, or try again"))
        }
    }
}

/// The locked file of a download. No other process or thread writes it until this is dropped.
struct PartialDownload {
    path: PathBuf,
    file: File,
}

impl PartialDownload {
    fn lock(key: Digest, env: &Environment) -> Result<Self> {
        let folder = images_folder(&env.dirs()?.state);
        files::private_folder(&folder)?;
        let path = folder.join(format!("{}.part", key.hex()));
        loop {
            let file = files::private_file()
                .append(true)
                .open(&path)
                .cannot_at("create", &path)?;
            file.lock().cannot_at("lock", &path)?;
            // Whoever had the lock may have stored the file, or removed it.
            if files::is_still_at(&file, &path)? {
                return Ok(Self { path, file });
            }
        }
    }

    fn length(&self) -> Result<u64> {
        Ok(self.file.metadata().cannot_at("inspect", &self.path)?.len())
    }

    fn clear(&self) -> Result<()> {
        self.file.set_len(0).cannot_at("write", &self.path)
    }

    /// Fetches the rest of the image, and returns the digest of the whole file. After a failure,
    /// the bytes that have arrived are kept for the next try.
    fn complete(&self, url: &Url, max_resumes: usize, env: &Environment) -> Result<Digest> {
        let mut resumes = 0;
        loop {
            let offset = self.length()?;
            let cause = match curl::append(url, &self.file, offset, env)? {
                Ok(()) => return digest_of(&self.path),
                Err(Failure::CannotResume) if offset > 0 => {
                    self.clear()?;
                    continue;
                }
                Err(Failure::CannotWrite(said)) => {
                    // The download is removed, because a full state folder would keep other VMs
                    // from writing their disks.
                    self.discard()?;
                    let folder = self.path.with_file_name("");
                    return Err(Error::host(format!("cannot store {url}: {said}"))
                        .fix(format!("make room in {}", folder.display())));
                }
                Err(Failure::CannotResume) => "the server's answer is not a whole file".to_owned(),
                Err(Failure::Other(said)) => said,
            };
            let length = self.length()?;
            if length > offset && resumes < max_resumes {
                resumes += 1;
                continue;
            }
            let fix = if length == 0 {
                self.discard()?;
                "correct `url`, or try again when this host can reach it"
            } else {
                "try again, and the download goes on from there"
            };
            return Err(Error::host(format!("cannot fetch {url}: {cause}")).fix(fix));
        }
    }

    fn discard(&self) -> Result<()> {
        // If this file has been removed already, its name may now belong to another command's
        // download.
        if files::is_still_at(&self.file, &self.path)? {
            files::remove(&self.path)?;
        }
        Ok(())
    }

    fn store_as(self, image: &Path) -> Result<()> {
        self.file.sync_all().cannot_at("sync", &self.path)?;
        fs::rename(&self.path, image).cannot_at("create", image)?;
        seal(image)?;
        files::sync_folder(&image.with_file_name("."))
    }
}

/// Makes an image read-only, and marks it as verified.
fn seal(image: &Path) -> Result<()> {
    if is_verified(image) {
        return Ok(());
    }
    let mark = || {
        let file = File::open(image)?;
        file.set_permissions(Permissions::from_mode(0o400))?;
        file.set_modified(time_of_verified_images())
    };
    mark().cannot_at("protect", image)
}

fn digest_of(path: &Path) -> Result<Digest> {
    let file = File::open(path).cannot_at("read", path)?;
    blocks::sha256(&file, path, &mut |_| Ok(()))
}
