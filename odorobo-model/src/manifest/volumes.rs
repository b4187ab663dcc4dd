//! Gives each disk that has a `volume_id` the path that Odorobo has resolved the volume to.
//!
//! This happens in the tree, before it is decoded. So the rest of the code, and the registry, see an
//! ordinary disk with a `uri`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::origin::Origin;
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::yaml::{Node, Style, Value, field_path, item_path};

/// The path on this host of each volume, by its id.
pub type Volumes = BTreeMap<String, PathBuf>;

const VOLUME_ID: &str = "volume_id";

/// The fields that say where a disk is or how to create it, which a volume has settled already.
const NOT_BESIDE_A_VOLUME: [&str; 3] = ["uri", "base", "size"];

/// Returns the manifest's tree with a `uri` in the place of each `volume_id`.
pub(super) fn resolve(root: &Node, volumes: &Volumes, origin: &Origin) -> Result<Node> {
    let Some(desired) = root.get("desired") else {
        return Ok(root.clone());
    };
    let Some(storage) = desired.get("storage") else {
        return Ok(root.clone());
    };
    let Some(disks) = storage.items() else {
        return Ok(root.clone());
    };

    let mut resolved = Vec::new();
    let mut errors = Vec::new();
    for (index, disk) in disks.iter().enumerate() {
        let Some(id) = written_field(disk, VOLUME_ID) else {
            resolved.push(disk.clone());
            continue;
        };
        match path_of(disk, id, volumes) {
            Ok(path) => resolved.push(with_uri(disk, id, path)),
            Err(error) => {
                let field = field_path(&item_path("desired.storage", index), VOLUME_ID);
                errors.push(error.at(origin.place_of_spot(id.spot(), &field)));
            }
        }
    }
    Error::check(errors)?;

    let storage = storage.with_value(Value::List(Arc::new(resolved)));
    let desired = with_field(desired, "storage", storage);
    Ok(with_field(root, "desired", desired))
}

/// Odorobo writes `null` for a field that is absent.
fn written_field<'a>(disk: &'a Node, key: &str) -> Option<&'a Node> {
    disk.get(key).filter(|value| !value.is_null())
}

fn path_of<'a>(disk: &Node, id: &Node, volumes: &'a Volumes) -> Result<&'a str, Diagnostic> {
    for key in NOT_BESIDE_A_VOLUME {
        if written_field(disk, key).is_some() {
            let message = format!("cannot stand beside `{key}`");
            return Err(Diagnostic::error(message).fix("keep one of them"));
        }
    }
    let Some(id) = id.text() else {
        return Err(Diagnostic::error("is not text").fix("write the volume's id"));
    };
    let Some(path) = volumes.get(id) else {
        let message = format!("no path has been supplied for the volume {id}");
        return Err(Diagnostic::error(message).fix("supply one with `Inputs::volume`"));
    };
    match path.to_str() {
        Some(text) if path.is_absolute() && !text.contains('\0') => Ok(text),
        _ => {
            let message = format!("{} cannot be the path of the volume {id}", path.display());
            Err(Diagnostic::error(message).fix("supply an absolute path in UTF-8"))
        }
    }
}

/// The `uri` stands where the volume's `id` does, so that errors about the disk point there.
fn with_uri(disk: &Node, id: &Node, path: &str) -> Node {
    let text = |text: &str| id.with_value(Value::Scalar(Arc::new(text.to_owned()), Style::Quoted));
    let mut entries = disk.entries().unwrap_or_default().to_vec();
    entries.retain(|(key, _)| !matches!(key.text(), Some(VOLUME_ID | "uri")));
    entries.push((text("uri"), text(path)));
    disk.with_value(Value::Map(Arc::new(entries)))
}

/// The same mapping, with another value for one of its keys.
fn with_field(mapping: &Node, field: &str, new_value: Node) -> Node {
    let mut entries = mapping.entries().unwrap_or_default().to_vec();
    for (key, value) in &mut entries {
        if key.text() == Some(field) {
            *value = new_value.clone();
        }
    }
    mapping.with_value(Value::Map(Arc::new(entries)))
}
