//! Settles what a manifest leaves to its files and to the host: paths, disks without a `uri`, images
//! by URL, key files, and defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::key_files::read_keys;
use super::reading::Reading;
use crate::config::VmConfig;
use crate::diagnostic::Diagnostic;
use crate::manifest::{
    Base, Desired, DiskFormat, Download, Origin, Storage, WrittenDesired, WrittenStorage, nic_keys,
};
use crate::text::percent_encode;
use crate::values::{Digest, Mac, StorageUri, VmId};
use crate::yaml::item_path;

/// The most bytes that Linux allows in a file's name.
const MAX_FILE_NAME: usize = 255;

/// The folder for those disks of a VM that have no `uri`.
pub fn disks_folder(state_folder: &Path, id: VmId) -> PathBuf {
    state_folder.join("disks").join(id.to_string())
}

/// Where the image with this digest is kept once it has been fetched.
pub fn stored_image(state_folder: &Path, digest: Digest) -> PathBuf {
    images_folder(state_folder).join(digest.hex())
}

/// The store of fetched images.
pub fn images_folder(state_folder: &Path) -> PathBuf {
    state_folder.join("images")
}

/// A manifest's resolved `desired`, with the facts that resolving it would otherwise lose.
pub(super) struct Resolved {
    pub desired: Desired,
    pub declared_raw: BTreeSet<String>,
    pub downloads: BTreeMap<String, Download>,
    /// The fields whose key file was passed over.
    pub missing: Vec<String>,
}

/// Faults are added to `findings`. The result is then good only for finding further ones.
pub(super) fn resolve(
    mut written: WrittenDesired,
    id: VmId,
    origin: &mut Origin,
    reading: Reading<'_>,
    findings: &mut Vec<Diagnostic>,
) -> Resolved {
    let mut missing = Vec::new();
    let mut cloud_init = None;
    if let Some(section) = written.cloud_init.take() {
        let keys = read_keys(&section.ssh_authorized_keys, origin, reading, findings);
        origin.key_places = keys.places;
        missing = keys.missing;
        cloud_init = Some(section.with_keys(keys.lines));
    }

    let mut storage = Vec::new();
    let mut declared_raw = BTreeSet::new();
    let mut downloads = BTreeMap::new();
    for (index, disk) in written.storage.iter().enumerate() {
        if disk.format == Some(DiskFormat::Raw) {
            declared_raw.insert(disk.id.to_string());
        }
        if let Some(Base::Download(download)) = &disk.base {
            downloads.insert(disk.id.to_string(), download.clone());
        }
        let field = item_path("desired.storage", index);
        if let Some(fault) = fault_without_uri(disk) {
            findings.push(fault.at(origin.place(&field)));
        }
        storage.push(resolve_disk(disk, &field, id, origin, reading.state_folder));
    }

    let mut desired = written.with_sections(storage, cloud_init);
    desired.vmm_args = resolve_vmm_args(&desired.vmm_args, origin, findings);
    resolve_other_paths(&mut desired, origin);
    fill_in_defaults(&mut desired, id);
    Resolved {
        desired,
        declared_raw,
        downloads,
        missing,
    }
}

/// The file name of a disk without a `uri`. It does not depend on the format, so that the disk is
/// still found after an edit of `format` or `base`.
fn file_name_of(disk: &WrittenStorage) -> String {
    format!("{}.img", percent_encode(&disk.id))
}

fn fault_without_uri(disk: &WrittenStorage) -> Option<Diagnostic> {
    if disk.uri.is_some() {
        return None;
    }
    if disk.base.is_none() && disk.size.is_none() {
        let fix =
            "add `uri` here, or `base` or `size` to have the disk created in the state folder";
        return Some(Diagnostic::error("`uri` is missing").fix(fix));
    }
    if file_name_of(disk).len() > MAX_FILE_NAME {
        let error = Diagnostic::error("this disk's id is too long to name its file");
        return Some(error.fix("shorten it, or add `uri`"));
    }
    None
}

fn resolve_disk(
    disk: &WrittenStorage,
    field: &str,
    id: VmId,
    origin: &Origin,
    state_folder: &Path,
) -> Storage {
    let uri = match &disk.uri {
        Some(StorageUri::File(path)) => {
            StorageUri::File(origin.resolve(&format!("{field}.uri"), path))
        }
        Some(volume) => volume.clone(),
        None => StorageUri::File(disks_folder(state_folder, id).join(file_name_of(disk))),
    };
    let base = disk.base.as_ref().map(|base| match base {
        Base::File(path) => origin.resolve(&format!("{field}.base"), path),
        Base::Download(download) => stored_image(state_folder, download.sha256.0),
    });
    Storage {
        id: disk.id.clone(),
        uri,
        read_only: disk.read_only,
        format: disk.format,
        base,
        size: disk.size,
    }
}

/// Makes the paths in a fragment's flags absolute. The manifest's own words stay as they are, and are
/// parsed when the VM is planned.
fn resolve_vmm_args(
    words: &[String],
    origin: &Origin,
    findings: &mut Vec<Diagnostic>,
) -> Vec<String> {
    let field_of = |index| item_path("desired.vmm_args", index);
    let indices: Vec<usize> = (0..words.len()).collect();
    let fragment_of = |index: &usize| origin.fragment_with(&field_of(*index));

    let mut resolved = Vec::new();
    for run in indices.chunk_by(|one, next| fragment_of(one) == fragment_of(next)) {
        let own_words = &words[run[0]..run[0] + run.len()];
        let Some(fragment) = fragment_of(&run[0]) else {
            resolved.extend_from_slice(own_words);
            continue;
        };
        match VmConfig::from_arguments(own_words, &fragment.folder) {
            Ok(flags) => resolved.extend(flags.to_arguments()),
            Err(error) => {
                findings.extend(error.at(origin.place(&field_of(run[0]))).into_diagnostics())
            }
        }
    }
    resolved
}

fn resolve_other_paths(desired: &mut Desired, origin: &Origin) {
    let boot = &mut desired.boot;
    let mut paths = vec![
        ("desired.boot.firmware", &mut boot.firmware),
        ("desired.boot.kernel", &mut boot.kernel),
        ("desired.boot.initramfs", &mut boot.initramfs),
    ];
    if let Some(vsock) = &mut desired.vsock {
        paths.push(("desired.vsock.socket", &mut vsock.socket));
    }
    for (field, path) in paths {
        if let Some(path) = path {
            *path = origin.resolve(field, path);
        }
    }
}

fn fill_in_defaults(desired: &mut Desired, id: VmId) {
    if desired.boot.start.is_none() {
        desired.boot.start = Some(true);
    }
    for disk in &mut desired.storage {
        disk.format = Some(disk.format());
    }
    let keys = nic_keys(&desired.networks);
    for (nic, key) in desired.networks.iter_mut().zip(keys) {
        if nic.mac_address.is_none() {
            let digest = Digest::of_parts(["mac", &id.to_string(), &key]);
            nic.mac_address = Some(Mac::derived(digest));
        }
    }
}
