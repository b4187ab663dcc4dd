//! Turns a manifest's bytes into its types.

use super::origin::Origin;
use super::root::Manifest;
use crate::diagnostic::{Diagnostic, Error, Place, Position, Result};
use crate::text;
use crate::values::Invalid;
use crate::yaml::{self, Dialect, Document, Node};

/// Parses YAML or JSON, and records in `origin` where each field stands.
pub fn parse(bytes: Vec<u8>, origin: &mut Origin) -> Result<Manifest> {
    let document = parse_document(bytes, origin)?;
    check_no_repeated_keys(&document, origin)?;
    if let Err(invalid) = check_version(&document.root) {
        let version = document.root.get("api_version");
        return Err(Error::from(invalid).at(Place {
            field: "api_version".into(),
            ..origin.place_at(version.map(|node| node.at))
        }));
    }
    let manifest = yaml::decode(&document.root, &origin.name, unsupported_field)?;
    // This stores a path for each node. In a manifest that has decoded, no path is long but by its
    // last key, so the paths take about as much memory as the text.
    origin.record_positions(&document.root, String::new());
    Ok(manifest)
}

fn parse_document(bytes: Vec<u8>, origin: &Origin) -> Result<Document> {
    let text = text::decode(bytes).map_err(|line| {
        Error::invalid("this line is neither UTF-8 nor UTF-16")
            .fix("save the file as UTF-8")
            .at(origin.place_at(Some(Position { line, column: 1 })))
    })?;
    yaml::parse(&text, Dialect::Manifest).map_err(|error| {
        Error::invalid(error.cause)
            .fix(error.fix)
            .at(origin.place_at(Some(error.at)))
    })
}

fn check_no_repeated_keys(document: &Document, origin: &Origin) -> Result<()> {
    let mut errors = Vec::new();
    for &position in &document.duplicates {
        let error = Diagnostic::error("this key is repeated").fix("keep one");
        errors.push(error.at(origin.place_at(Some(position))));
    }
    Error::check(errors)?;
    Ok(())
}

/// The version is checked before the fields, whose errors would mislead in another version.
fn check_version(root: &Node) -> Result<(), Invalid> {
    if let Some(version) = root.get("api_version") {
        if version.text() == Some("1") {
            return Ok(());
        }
        return Err(Invalid {
            cause: "this release reads only api_version 1",
            fix: "write `api_version: 1`, or upgrade odorobo-ext",
        });
    }
    if root.get("desired").is_some() {
        // The decoder reports the missing `api_version`, along with any other faults.
        return Ok(());
    }
    if root.is_null() {
        return Err(Invalid {
            cause: "the manifest is empty",
            fix: "`ch-odorobo init` writes one",
        });
    }
    Err(Invalid {
        cause: "not a manifest of api_version 1; Odorobo's older shapes are not read",
        fix: "a manifest has `api_version: 1` and `desired`; `ch-odorobo init` writes one",
    })
}

/// Explains the fields of Odorobo's that a launcher on one host cannot carry out.
fn unsupported_field(parent: &str, key: &str) -> Option<Invalid> {
    let parent_without_index = parent.split('[').next()?;
    match (parent_without_index, key) {
        ("desired.storage", "volume_id") => Some(Invalid {
            cause: "volumes are resolved by an Odorobo cluster, and not here",
            fix: "give the disk a `uri` instead",
        }),
        ("desired", "rootfs") => Some(Invalid {
            cause: "OCI root filesystems are not supported",
            fix: "boot from a disk in `storage`",
        }),
        ("desired.networks", "address") => Some(Invalid {
            cause: "Odorobo's routed networks are not supported",
            fix: "set the address in `cloud_init.network_config`",
        }),
        ("desired.networks", "ports") => Some(Invalid {
            cause: "Odorobo's routed networks are not supported",
            fix: "use `user: true` with `forward`",
        }),
        _ => None,
    }
}
