//! What every new manifest needs: an id, and a file of its own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::VmId;
use rustix::io::Errno;
use rustix::rand::{GetRandomFlags, getrandom};

const NAME_A_NEW_FILE: &str = "name a new file";

/// Fails as [`save`] would, if the path is taken.
pub fn check_is_new(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    let taken = Err(io::Error::from(Errno::EXIST));
    taken
        .cannot_at("create", path)
        .map_err(|error| error.fix(NAME_A_NEW_FILE))
}

/// Writes the manifest to a file that must not exist yet.
pub fn save(text: &str, path: &Path) -> Result<()> {
    let mut file = File::create_new(path)
        .cannot_at("create", path)
        .map_err(|error| error.fix(NAME_A_NEW_FILE))?;
    let written = file.write_all(text.as_bytes());
    if written.is_err() {
        let _ = fs::remove_file(path);
    }
    written.cannot_at("write", path)
}

pub fn new_id() -> Result<VmId> {
    let mut random = [0; 16];
    getrandom(&mut random, GetRandomFlags::empty()).cannot("draw a random id")?;
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let milliseconds = u64::try_from(since_epoch.as_millis()).unwrap_or_default();
    Ok(VmId::from_parts(milliseconds, u128::from_ne_bytes(random)))
}
