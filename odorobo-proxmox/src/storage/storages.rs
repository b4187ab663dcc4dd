//! Parses `storage.cfg`, and looks volumes up in the storages that it defines.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use odorobo_model::manifest::DiskFormat;
use odorobo_model::values::StorageUri;

use super::backend::Storage;
use super::volume::{Volume, VolumeError};

/// The storages of a Proxmox node, as its `storage.cfg` defines them.
pub struct Storages {
    /// The name by which messages refer to the file.
    file_name: String,
    file_exists: bool,
    by_id: HashMap<String, Storage>,
}

impl Storages {
    /// Parses a `storage.cfg`. Messages call it `name`, and `text` is `None` if it does not exist.
    ///
    /// The error is the number of a line that is neither a header nor an option below one.
    pub fn parse(name: String, text: Option<&str>) -> Result<Self, usize> {
        // Every node has `local`, whether or not the file defines it.
        let mut local = Storage::new("dir", "local");
        local.set_option("path", "/var/lib/vz");

        let mut by_id = HashMap::from([(local.id.clone(), local)]);
        for storage in parse_definitions(text.unwrap_or_default())? {
            by_id.insert(storage.id.clone(), storage);
        }
        Ok(Self {
            file_name: name,
            file_exists: text.is_some(),
            by_id,
        })
    }

    /// Finds the volume of a disk. `declared_format` is the drive's `format` option.
    pub(crate) fn find_disk(
        &self,
        volume_id: &str,
        declared_format: Option<&str>,
    ) -> Result<Volume, VolumeError> {
        if volume_id.starts_with('/') {
            return Ok(Volume {
                uri: StorageUri::File(volume_id.into()),
                format: parse_format(declared_format.unwrap_or("raw"))?,
                base: None,
                has_snapshot_chain: false,
            });
        }

        let (storage, name_parts) = self.split_volume_id(volume_id)?;
        let location = storage.locate(&name_parts)?;
        if let Some(declared) = declared_format
            && declared != location.format
        {
            return Err(VolumeError::invalid(format!(
                "has a `format` other than its volume's, which is {}",
                location.format
            )));
        }
        let format = parse_format(location.format)?;
        Ok(Volume {
            uri: location.uri,
            format,
            base: location.base,
            has_snapshot_chain: format == DiskFormat::Qcow2 && storage.chains_snapshots(),
        })
    }

    /// Finds the file of a cloud-init snippet. If `folder` is given, the storage is not consulted.
    pub(crate) fn find_snippet(
        &self,
        volume_id: &str,
        folder: Option<&Path>,
    ) -> Result<PathBuf, VolumeError> {
        let file_name = match volume_id.split_once(":snippets/") {
            Some((_, file_name)) if !file_name.contains('/') => file_name,
            _ => return Err(VolumeError::invalid("is not STORAGE:snippets/FILE")),
        };
        if let Some(folder) = folder {
            return Ok(folder.join(file_name));
        }
        let (storage, _) = self.split_volume_id(volume_id)?;
        Ok(storage.snippets_folder()?.join(file_name))
    }

    /// Splits `STORAGE:NAME` into the storage, and the parts of the name between its slashes.
    fn split_volume_id<'a>(
        &self,
        volume_id: &'a str,
    ) -> Result<(&Storage, Vec<&'a str>), VolumeError> {
        let Some((storage_id, name)) = volume_id.split_once(':') else {
            return Err(VolumeError::malformed_name());
        };
        let name_parts: Vec<&str> = name.split('/').collect();
        for part in &name_parts {
            if matches!(*part, "" | "." | "..") || part.contains(char::is_control) {
                return Err(VolumeError::malformed_name());
            }
        }
        let Some(storage) = self.by_id.get(storage_id) else {
            let problem = if self.file_exists {
                "does not have it"
            } else {
                "does not exist"
            };
            return Err(VolumeError::not_in_storage_cfg(format!(
                "is on the storage `{storage_id}`, and {} {problem}",
                self.file_name
            )));
        };
        Ok((storage, name_parts))
    }
}

/// Reads the `type: id` headers, each with the `option value` lines below it.
fn parse_definitions(text: &str) -> Result<Vec<Storage>, usize> {
    let mut storages: Vec<Storage> = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let line_number = index + 1;
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // A colon marks a header only in the first word, since an option's value may have one too.
        if let Some((kind, id)) = line.split_once(':')
            && !kind.contains(char::is_whitespace)
        {
            let id = id.trim();
            if id.is_empty() {
                return Err(line_number);
            }
            storages.push(Storage::new(kind, id));
        } else {
            let storage = storages.last_mut().ok_or(line_number)?;
            // An option without a value is a flag that is on.
            let (name, value) = line.split_once(char::is_whitespace).unwrap_or((line, "1"));
            storage.set_option(name, value.trim());
        }
    }
    Ok(storages)
}

fn parse_format(name: &str) -> Result<DiskFormat, VolumeError> {
    match name {
        "raw" => Ok(DiskFormat::Raw),
        "qcow2" => Ok(DiskFormat::Qcow2),
        _ => Err(VolumeError::unsupported(format!(
            "is in the format {name}, which the VMM cannot use"
        ))),
    }
}
