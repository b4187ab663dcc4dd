//! Flattens, converts and rebases images, through `qemu-img`.

use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::manifest::DiskFormat;

use super::sparse::{Advance, Image};
use crate::env::Environment;
use crate::resources::disk_header::Header;
use crate::resources::qemu_img::{self, ImageFile};
use crate::{files, sys};

/// Writes all that a guest sees in `source` to `target`, as one image that needs no base.
pub fn flatten(
    source: ImageFile<'_>,
    target: ImageFile<'_>,
    advance: Advance<'_>,
    env: &Environment,
) -> Result<()> {
    let mut command = Command::new(qemu_img::program(env)?);
    command.args(["convert", "-f", source.format.name()]);
    command.args(["-O", target.format.name()]);
    command.args([source.path, target.path]);
    // Nothing reads the errors until the end, so a pipe could fill and stop `qemu-img`.
    let mut errors = files::in_memory("qemu-img-errors")?;
    command.stderr(errors.try_clone().cannot("run qemu-img")?);
    let mut child = sys::ending_with_this_thread(&mut command)
        .spawn()
        .cannot("run qemu-img")?;

    let mut written = 0;
    while child.try_wait().cannot("wait for qemu-img")?.is_none() {
        std::thread::sleep(Duration::from_millis(20));
        let now = target.path.metadata().map_or(0, |file| file.blocks() * 512);
        if let Err(error) = advance(now.saturating_sub(written)) {
            let _ = child.kill();
            let _ = child.wait();
            return Err(error);
        }
        written = written.max(now);
    }
    let status = child.wait().cannot("wait for qemu-img")?;
    let mut said = Vec::new();
    errors.rewind().cannot("read qemu-img's errors")?;
    errors
        .read_to_end(&mut said)
        .cannot("read qemu-img's errors")?;
    qemu_img::check_success(status, &said)
}

/// Makes an overlay name `base` as its backing file. No data is copied, so `base` must hold the
/// same bytes as the earlier base. An image without a backing file is left alone.
pub fn point_at_base(overlay: &Path, base: &Path, env: &Environment) -> Result<()> {
    let named = Header::of_disk(overlay, DiskFormat::Qcow2)?.backing_file;
    if named.is_none_or(|named| files::is_same_path(&named, base)) {
        return Ok(());
    }
    let format = Header::of_base(base)?.format;
    let mut command = Command::new(qemu_img::program(env)?);
    command.args(["rebase", "-u", "-f", "qcow2", "-F", format.name(), "-b"]);
    command.args([base, overlay]);
    qemu_img::run(command)
}

/// About how many bytes [`flatten`] writes for this image.
pub fn flattened_bytes(image: ImageFile<'_>) -> Result<u64> {
    let header = Header::of_disk(image.path, image.format)?;
    let mut bytes = Image::open(image.path)?.data_bytes();
    if let Some(base) = &header.backing_file {
        bytes += Image::open(base)?.data_bytes();
    }
    Ok(bytes.min(header.size))
}
