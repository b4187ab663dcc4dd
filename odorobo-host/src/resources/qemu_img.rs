//! Runs `qemu-img`, which creates, grows and converts disk images.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::values::Size;

use crate::env::Environment;

/// An image with its format, so that `qemu-img` never guesses the format from a guest's bytes.
#[derive(Clone, Copy)]
pub struct ImageFile<'a> {
    /// The image's absolute path.
    pub path: &'a Path,
    /// The image's format.
    pub format: DiskFormat,
}

impl<'a> ImageFile<'a> {
    /// `path` must be absolute, or `qemu-img` could take it for an option or a protocol.
    pub fn new(path: &'a Path, format: DiskFormat) -> Self {
        Self { path, format }
    }
}

/// An image that is to be created, with no data of its own.
pub(crate) struct NewImage<'a> {
    pub format: DiskFormat,
    /// The backing file, if the new image is an overlay.
    pub backing: Option<ImageFile<'a>>,
    /// The default is the size of the backing file.
    pub size: Option<Size>,
}

impl NewImage<'_> {
    pub fn write(&self, path: &Path, env: &Environment) -> Result<()> {
        let mut command = Command::new(program(env)?);
        command.args(["create", "-q", "-f", self.format.name()]);
        if let Some(backing) = self.backing {
            command.args(["-F", backing.format.name()]);
            command.arg("-b").arg(backing.path);
        }
        command.arg(path);
        if let Some(size) = self.size {
            command.arg(size.bytes().to_string());
        }
        run(command)
    }
}

/// Finds `qemu-img` on `PATH`.
pub fn program(env: &Environment) -> Result<PathBuf> {
    env.programs("qemu-img").next().ok_or_else(|| {
        Error::host("creating or growing a disk needs qemu-img, which is not on PATH")
            .fix("install qemu-utils (Debian) or qemu-img (Fedora)")
    })
}

/// Runs a command of `qemu-img` to its end.
pub(crate) fn run(mut command: Command) -> Result<()> {
    let output = command.output().cannot("run qemu-img")?;
    check_success(output.status, &output.stderr)
}

/// If `qemu-img` has failed, returns an error that quotes what it printed.
pub(crate) fn check_success(status: ExitStatus, stderr: &[u8]) -> Result<()> {
    if !status.success() {
        let said = String::from_utf8_lossy(stderr);
        return Err(Error::host(format!("qemu-img failed: {}", said.trim())));
    }
    Ok(())
}
