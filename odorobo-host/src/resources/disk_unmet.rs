//! Finds a `base` or a `size` that an existing disk does not have, and will not be given.

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::manifest::Storage;
use odorobo_model::plan::DiskImage;
use odorobo_model::text::shell_quote;

use super::disk::is_same_file;
use super::disk_growth;
use super::disk_header::Header;
use crate::files;
use crate::registry::Record;

/// A warning for each of the two fields that the disk does not meet. `record` is the VM's, if it
/// has one.
///
/// A disk that has been grown or flattened by hand draws none, until the field is edited.
pub fn unmet_fields(disk: &DiskImage, record: Option<&Record>) -> Vec<Diagnostic> {
    let storage = &disk.storage;
    if storage.base.is_none() && storage.size.is_none() {
        return Vec::new();
    }
    // A disk that cannot be read is a matter for the checks of a start.
    let Ok(header) = Header::of_disk(&disk.path, storage.format()) else {
        return Vec::new();
    };
    let earlier = record.and_then(|record| {
        let mut launched = record.launched.manifest.desired.storage.iter();
        launched.find(|earlier| earlier.id == storage.id)
    });
    let findings = [
        unmet_size(disk, &header, record),
        unmet_base(disk, &header, earlier),
    ];
    let findings = findings.into_iter().flatten();
    findings
        .map(|finding| finding.at(disk.place.clone()))
        .collect()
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
    } else if disk_growth::is_block_device(disk) {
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
    let mut fix =
        "put `base` back; or, to start afresh on the new one, stop the VM and move the disk away";
    if disk.storage.base != disk.wanted_base {
        fix = "the VM goes on with the image that it has. Give it that `base` in its own manifest; \
            or, to start afresh on the new one, `stop` it and `rm --disks` it, which deletes its data disks too";
    }
    Some(Diagnostic::warning(message).fix(fix))
}
