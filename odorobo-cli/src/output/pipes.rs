//! Standard input and output for a hidden command that talks to another `ch-odorobo` process.

use std::fs::File;

use odorobo_model::diagnostic::{Context, Result};
use rustix::stdio::{stdin, stdout};

/// Standard input and standard output, with no buffer.
pub fn pipes() -> Result<(File, File)> {
    let input = stdin().try_clone_to_owned().cannot("open standard input")?;
    let output = stdout()
        .try_clone_to_owned()
        .cannot("open standard output")?;
    Ok((input.into(), output.into()))
}
