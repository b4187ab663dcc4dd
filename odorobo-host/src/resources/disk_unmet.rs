//! Warns when an existing disk does not match its `base` or `size`, and nothing will make it match.

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::manifest::Storage;
use odorobo_model::plan::DiskImage;
use odorobo_model::text::shell_quote;

use super::disk::is_same_file;
use super::disk_growth;
use super::disk_header::Header;
use crate::registry::Record;
use crate::{files, volume};

/// A warning each for `size` and `base`, if the disk does not match the field. `record` is the
/// VM's, if it has one.
///
/// A disk that has been grown or flattened by hand gets no warning until the field is edited.
pub fn unmet_fields(disk: &DiskImage, record: Option<&Record>) -> Vec<Diagnostic> {
    let storage = &disk.storage;
    if storage.base.is_none() && storage.size.is_none() {
        return Vec::new();
    }
    // If the disk cannot be read, the checks of a start report that.
    let Ok(header) = Header::of_disk(&disk.path, storage.format()) else {
        return Vec::new();
    };
    let earlier = record.and_then(|record| {
        let mut launched = record.launched.manifest.desired.storage.iter();
        launched.find(|earlier| earlier.id == storage.id)
    });
    let mut warnings = Vec::new();
    if let Some(warning) = unmet_size(disk, &header, record) {
        warnings.push(warning.at(disk.place.clone()));
    }
    if let Some(warning) = unmet_base(disk, &header, earlier) {
        warnings.push(warning.at(disk.place.clone()));
    }
    warnings
}

fn unmet_size(disk: &DiskImage, header: &Header, record: Option<&Record>) -> Option<Diagnostic> {
    let storage = &disk.storage;
    let wanted = disk_growth::wanted_bytes(storage)?;
    let has = header.size;
    if has == wanted || disk_growth::wanted(disk, record).is_some() {
        return None;
    }
    let fix = if has > wanted {
        if !disk_growth::is_size_edited(disk, record) {
            return None;
        }
        format!("write `size: {has}`, since making it smaller would lose data")
    } else if volume::is_block_device(&disk.path) {
        "grow the volume with its own tools, and then `apply --live` tells the guest".to_owned()
    } else {
        format!(
            "only an edit of `size` grows a disk, and only a writable one; or stop the VM, and \
            grow it: qemu-img resize -f {} {} {wanted}",
            storage.format().name(),
            shell_quote(&disk.path.to_string_lossy())
        )
    };
    let message = format!(
        "`size` is {wanted} bytes, and the disk {} exists with {has}",
        disk.path.display()
    );
    Some(Diagnostic::warning(message).fix(fix))
}

/// `earlier` is the disk as the manifest gave it at the VM's last start.
fn unmet_base(disk: &DiskImage, header: &Header, earlier: Option<&Storage>) -> Option<Diagnostic> {
    let wanted = disk.wanted_base.as_ref()?;
    let is_edited = earlier.is_some_and(|earlier| {
        earlier
            .base
            .as_ref()
            .is_none_or(|base| !files::is_same_path(base, wanted))
    });
    let has = match &header.backing_file {
        Some(backing) if files::is_same_path(backing, wanted) || is_same_file(backing, wanted) => {
            return None;
        }
        Some(backing) => format!("on {}", backing.display()),
        None if is_edited => "without a base".to_owned(),
        None => return None,
    };
    let message = format!(
        "`base` is {}, and the disk {} exists {has}",
        wanted.display(),
        disk.path.display()
    );
    let fix = if disk.storage.base == disk.wanted_base {
        "put `base` back; or, to start afresh on the new one, stop the VM and move the disk away"
    } else {
        "the VM goes on with the image that it has. Give it that `base` in its own manifest; \
        or, to start afresh on the new one, `stop` it and `rm --disks` it, which deletes its data disks too"
    };
    Some(Diagnostic::warning(message).fix(fix))
}
