//! Finds the VMs that use a file, an address or a name, without reading every record.
//!
//! The empty file `paths/<key>/<id>` says that a VM may use a file in some way, or have an address or
//! a name. It is only a hint, and the VM's record decides. A hint is made before its record is
//! written, and removed after.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::manifest::BridgedAddress;
use odorobo_model::values::{Digest, VmId};

use super::known_disk::DiskUse;
use super::record::Record;
use super::store::Registry;
use crate::files;

/// How the name of a hint's marker begins. The marker lies in the VM's entry, so that the VM's hints
/// can be found without a search.
const MARKER_PREFIX: &str = "path-";

/// What a VM does with a file.
#[derive(Clone, Copy)]
pub enum Role {
    /// It was last started or applied from it.
    Manifest,
    /// Its guest can write it.
    Writer,
    /// It has it as a read-only disk, or as a base.
    Reader,
}

impl From<DiskUse> for Role {
    fn from(disk_use: DiskUse) -> Self {
        match disk_use {
            DiskUse::Writable => Self::Writer,
            DiskUse::ReadOnly | DiskUse::Base => Self::Reader,
        }
    }
}

impl Role {
    /// The index keys of a path: one for the path as written, and one with its symbolic links
    /// resolved. Both are needed, because a link may later point elsewhere.
    fn keys(self, path: &Path) -> BTreeSet<String> {
        let role: &[u8] = match self {
            Self::Manifest => b"manifest",
            Self::Writer => b"writer",
            Self::Reader => b"reader",
        };
        let key = |path: &Path| Digest::of_parts([role, path.as_os_str().as_bytes()]).hex();
        BTreeSet::from([key(path), key(&files::real_path(path))])
    }
}

/// The keys under which a record must be found.
pub(super) fn keys_of(record: &Record) -> BTreeSet<String> {
    let mut keys = BTreeSet::from([key_of_name(&record.name)]);
    if let Some(path) = &record.applied.manifest_path {
        keys.extend(Role::Manifest.keys(path));
    }
    let mut disks = record.disks();
    if record.applied.desired.is_some() {
        disks.extend(record.applied_disks());
    }
    for disk in disks {
        for (path, disk_use) in disk.files() {
            keys.extend(Role::from(disk_use).keys(path));
        }
    }
    // A guest may have the addresses of its launch until it reboots.
    for desired in [record.desired(), &record.launched.manifest.desired] {
        let addresses = desired.bridged_addresses();
        keys.extend(addresses.iter().map(|(address, _)| key_of_address(address)));
    }
    keys
}

fn key_of_address(address: &BridgedAddress) -> String {
    Digest::of_parts(["address", &address.to_string()]).hex()
}

fn key_of_name(name: &str) -> String {
    Digest::of_parts(["name", name]).hex()
}

impl Registry {
    /// The VMs with this name. A VM whose record cannot be read has no name.
    pub fn ids_named(&self, name: &str) -> Result<Vec<VmId>> {
        let with_name = |ids| {
            let records = self.read_each(ids).filter(|record| record.name == name);
            Vec::from_iter(records.map(|record| record.id))
        };
        if self.has_hints_for_names() {
            let found = with_name(self.hinted_at(BTreeSet::from([key_of_name(name)]))?);
            if !found.is_empty() {
                return Ok(found);
            }
        }
        // A patched VMM of an earlier release may share the registry, and it makes no such hints.
        Ok(with_name(BTreeSet::from_iter(self.ids()?)))
    }

    /// The VMs that may have this role for the file, whether or not their records can be read.
    pub(crate) fn candidate_ids(&self, role: Role, path: &Path) -> Result<BTreeSet<VmId>> {
        self.hinted_at(role.keys(path))
    }

    /// The records of the VMs other than `except` that may have this role for the file.
    pub(crate) fn other_candidates(
        &self,
        role: Role,
        path: &Path,
        except: VmId,
    ) -> Result<impl Iterator<Item = Record>> {
        let mut ids = self.candidate_ids(role, path)?;
        ids.remove(&except);
        Ok(self.read_each(ids))
    }

    /// The records of the VMs that may have this role for the file, read one by one. The caller
    /// checks each.
    pub fn candidates(&self, role: Role, path: &Path) -> Result<impl Iterator<Item = Record>> {
        Ok(self.read_each(self.candidate_ids(role, path)?))
    }

    /// The records of the VMs other than `except` that may have this address.
    pub fn candidates_with_address(
        &self,
        address: &BridgedAddress,
        except: VmId,
    ) -> Result<impl Iterator<Item = Record>> {
        let mut ids = self.hinted_at(BTreeSet::from([key_of_address(address)]))?;
        ids.remove(&except);
        Ok(self.read_each(ids))
    }

    fn hinted_at(&self, keys: BTreeSet<String>) -> Result<BTreeSet<VmId>> {
        if !self.is_indexed() {
            return Ok(BTreeSet::from_iter(self.ids()?));
        }
        let mut ids = BTreeSet::new();
        for key in keys {
            let names = files::names_in(&self.index_folder().join(key))?;
            ids.extend(names.iter().filter_map(|name| name.parse::<VmId>().ok()));
        }
        Ok(ids)
    }

    /// Reads the records lazily. An unreadable record is skipped, so that it does not affect other
    /// VMs.
    fn read_each(&self, ids: BTreeSet<VmId>) -> impl Iterator<Item = Record> {
        ids.into_iter().filter_map(|id| self.readable_record(id))
    }

    /// Whether every record has its hints for files and addresses. The first release made none.
    fn is_indexed(&self) -> bool {
        self.index_folder().join("complete").is_dir()
    }

    /// Whether every record has all its hints. Those for names are the newest kind.
    pub(super) fn has_hints_for_names(&self) -> bool {
        self.index_folder().join("complete/names").is_dir()
    }

    pub(super) fn mark_as_indexed(&self) -> Result<()> {
        files::private_folder(&self.index_folder().join("complete/names"))
    }

    /// Makes the hints that a VM lacks. The caller has locked its entry.
    pub(super) fn add_hints(&self, id: VmId, keys: &BTreeSet<String>) -> Result<()> {
        for key in keys {
            let hint = self.hint(key, id);
            if !hint.exists() {
                let marker = self.marker(key, id);
                files::private_file()
                    .open(&marker)
                    .cannot_at("create", &marker)?;
                create_hint(&hint).cannot_at("create", &hint)?;
            }
        }
        Ok(())
    }

    /// Removes a VM's hints, except those with these keys. The caller has locked its entry.
    pub(super) fn remove_hints_except(&self, id: VmId, kept: &BTreeSet<String>) -> Result<()> {
        for name in files::names_in(&self.entry_folder(id))? {
            if let Some(key) = name.strip_prefix(MARKER_PREFIX)
                && !kept.contains(key)
            {
                files::remove(&self.hint(key, id))?;
                // This fails while another VM has a hint there.
                let _ = fs::remove_dir(self.index_folder().join(key));
                files::remove(&self.marker(key, id))?;
            }
        }
        Ok(())
    }

    fn hint(&self, key: &str, id: VmId) -> PathBuf {
        self.index_folder().join(key).join(id.to_string())
    }

    fn marker(&self, key: &str, id: VmId) -> PathBuf {
        self.entry_folder(id).join(format!("{MARKER_PREFIX}{key}"))
    }
}

fn create_hint(hint: &Path) -> std::io::Result<()> {
    let mut folders = fs::DirBuilder::new();
    folders.recursive(true).mode(0o700);
    // Another VM that drops its own hint may take the folder away before ours is in it.
    let mut tries_left = 10;
    loop {
        let created = folders.create(hint.with_file_name(""));
        match created.and_then(|()| files::private_file().open(hint)) {
            Ok(_) => return Ok(()),
            Err(_) if tries_left > 0 && !hint.with_file_name("").exists() => tries_left -= 1,
            Err(error) => return Err(error),
        }
    }
}
