//! Runs `curl` to append a download to a file.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::Url;

use crate::env::Environment;
use crate::{files, sys};

/// A transfer that stays below one byte a second for this long counts as broken.
const STALL_SECONDS: &str = "60";

/// curl's exit codes for a file that it cannot write, and for a server that cannot resume.
const WRITE_ERROR: i32 = 23;
const RANGE_ERROR: i32 = 33;

/// Why a run of curl did not reach the end of the download.
pub(super) enum Failure {
    /// The server sends only whole files.
    CannotResume,
    /// The file cannot be written, as when its filesystem is full.
    CannotWrite(String),
    /// Anything else, in curl's words.
    Other(String),
}

pub(super) fn program(env: &Environment) -> Result<PathBuf> {
    env.programs("curl").next().ok_or_else(|| {
        Error::host("fetching an image needs curl, which is not on PATH").fix("install curl")
    })
}

/// Appends the bytes of `url` from `offset` on to `file`. curl inherits the file, and so holds its
/// lock for as long as it may write. At a terminal, curl draws its own progress bar. The outer
/// error means that curl could not be run.
pub(super) fn append(
    url: &Url,
    file: &File,
    offset: u64,
    env: &Environment,
) -> Result<Result<(), Failure>> {
    let mut command = Command::new(program(env)?);
    // `--disable` must come first. It keeps a .curlrc from changing what is written.
    command.args([
        "--disable",
        "--config",
        "-",
        "--globoff",
        "--fail",
        "--location",
    ]);
    command.args(["--proto", "=http,https", "--connect-timeout", "30"]);
    command.args(["--speed-limit", "1", "--speed-time", STALL_SECONDS]);
    if offset > 0 {
        command.arg("--continue-at").arg(offset.to_string());
    }
    if env.shows_progress {
        command.arg("--progress-bar").stderr(Stdio::inherit());
    } else {
        command.args(["--silent", "--show-error"]);
    }
    command.stdin(config_with(url)?);
    command.stdout(file.try_clone().cannot("pass a file to curl")?);
    let output = sys::ending_with_this_thread(&mut command)
        .output()
        .cannot("run curl")?;

    let said = String::from_utf8_lossy(&output.stderr);
    let said = match said.trim().lines().next() {
        Some(line) => line.to_owned(),
        None => format!("curl ended with {}", output.status),
    };
    Ok(match output.status.code() {
        Some(0) => Ok(()),
        Some(RANGE_ERROR) => Err(Failure::CannotResume),
        Some(WRITE_ERROR) => Err(Failure::CannotWrite(said)),
        _ => Err(Failure::Other(said)),
    })
}

/// A configuration for curl's standard input that names the URL. A URL may hold a secret, so it is
/// kept out of the arguments, which any user can read.
fn config_with(url: &Url) -> Result<File> {
    let escaped = url.in_full().replace('\\', "\\\\").replace('"', "\\\"");
    let mut config = files::in_memory("curl")?;
    writeln!(config, "url = \"{escaped}\"")
        .and_then(|()| config.rewind())
        .cannot("pass the URL to curl")?;
    Ok(config)
}
