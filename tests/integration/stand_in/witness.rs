//! Notices two guests that run at once, in any of the stand-ins that are given the same file.

use std::fs::File;
use std::io::Write;

use super::error::Result;

/// A running guest's lock on the file that `ODOROBO_STAND_IN_WITNESS` names.
pub struct Witness {
    _file: File,
}

impl Witness {
    /// Writes to the file if another guest runs, and otherwise leaves it empty.
    pub fn of_running_guest() -> Result<Option<Self>> {
        let Some(path) = std::env::var_os("ODOROBO_STAND_IN_WITNESS") else {
            return Ok(None);
        };
        let mut file = File::options().append(true).create(true).open(path)?;
        if file.try_lock().is_err() {
            writeln!(file, "two guests have run at once")?;
        }
        Ok(Some(Self { _file: file }))
    }
}
