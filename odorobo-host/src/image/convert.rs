//! Flattens, converts and rebases images, through `qemu-img`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::manifest::DiskFormat;

use super::sparse::{Advance, Image};
use crate::env::Environment;
use crate::resources::disk_creation::{check_qemu_img, run_qemu_img};
use crate::resources::disk_header::Header;
use crate::resources::qemu_img;
use crate::{files, sys};

/// An image's absolute path, and its format.
pub type Typed<'a> = (&'a Path, DiskFormat);

/// Writes all that a guest sees in `source` to `target`, which then has no base.
pub fn flatten(
    source: Typed<'_>,
    target: Typed<'_>,
    advance: Advance<'_>,
    env: &Environment,
) -> Result<()> {
    let mut command = Command::new(qemu_img(env)?);
    command.args(["convert", "-f", source.1.name(), "-O", target.1.name()]);
    command.args([source.0, target.0]).stderr(Stdio::piped());
    let mut child = sys::ending_with_this_thread(&mut command)
        .spawn()
        .cannot("run qemu-img")?;

    let mut written = 0;
    while child.try_wait().cannot("wait for qemu-img")?.is_none() {
        std::thread::sleep(Duration::from_millis(20));
        let now = target.0.metadata().map_or(0, |file| file.blocks() * 512);
        if let Err(error) = advance(now.saturating_sub(written)) {
            let _ = child.kill();
            let _ = child.wait();
            return Err(error);
        }
        written = written.max(now);
    }
    check_qemu_img(&child.wait_with_output().cannot("wait for qemu-img")?)
}

/// Has an overlay name `base` unless it does already. That must hold what its earlier base held.
pub fn point_at_base(overlay: &Path, base: &Path, env: &Environment) -> Result<()> {
    let named = Header::of_disk(overlay, DiskFormat::Qcow2)?.backing_file;
    if named.is_none_or(|named| files::is_same_path(&named, base)) {
        return Ok(());
    }
    let format = Header::of_base(base)?.format;
    let mut command = Command::new(qemu_img(env)?);
    command.args(["rebase", "-u", "-f", "qcow2", "-F", format.name(), "-b"]);
    command.args([base, overlay]);
    run_qemu_img(command)
}

/// About how many bytes [`flatten`] writes for this image.
pub fn flattened_bytes(image: Typed<'_>) -> Result<u64> {
    let header = Header::of_disk(image.0, image.1)?;
    let mut bytes = Image::open(image.0)?.data_bytes();
    if let Some(base) = &header.backing_file {
        bytes += Image::open(base)?.data_bytes();
    }
    Ok(bytes.min(header.size))
}
