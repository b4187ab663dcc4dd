//! Turns a manifest's bytes into its types.

use super::fragments::{self, FragmentReader};
use super::merge::merge_over;
use super::origin::Origin;
use super::root::Manifest;
use super::text_file::parse_tree;
use super::volumes::{self, Volumes};
use crate::diagnostic::{Error, Place, Result};
use crate::values::Invalid;
use crate::yaml::{self, Node};

/// Parses YAML or JSON, merges it with its fragments, and records in `origin` where each field
/// stands.
pub fn parse(bytes: Vec<u8>, origin: &mut Origin, reader: FragmentReader<'_>) -> Result<Manifest> {
    let root = merged_tree(bytes, origin, reader)?;
    decode(&root, origin)
}

/// As [`parse`], for a caller that knows where the disks with a `volume_id` are.
pub fn parse_with_volumes(
    bytes: Vec<u8>,
    origin: &mut Origin,
    reader: FragmentReader<'_>,
    volumes: &Volumes,
) -> Result<Manifest> {
    let root = merged_tree(bytes, origin, reader)?;
    let root = volumes::resolve(&root, volumes, origin)?;
    decode(&root, origin)
}

fn merged_tree(bytes: Vec<u8>, origin: &mut Origin, reader: FragmentReader<'_>) -> Result<Node> {
    let root = parse_tree(bytes, &origin.name)?;
    if let Err(invalid) = check_version(&root) {
        let version = root.get("api_version");
        return Err(Error::from(invalid).at(Place {
            field: "api_version".into(),
            ..origin.place_at(version.map(|node| node.at))
        }));
    }
    let fragments = fragments::read_all(&root, origin, reader)?;
    if fragments.is_empty() {
        return Ok(root);
    }
    Ok(merge_over(&fragments, &root))
}

fn decode(root: &Node, origin: &mut Origin) -> Result<Manifest> {
    let manifest = yaml::decode(root, &origin.file_names(), unsupported_field)?;
    // This stores a path for each node. It comes after decoding, which has refused unknown keys. So
    // only the last key of a path can be long, and the paths take about as much memory as the text.
    origin.record_positions(root, String::new());
    Ok(manifest)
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
            fix: "set the address in `ip.addresses`",
        }),
        ("desired.networks", "ports") => Some(Invalid {
            cause: "Odorobo's routed networks are not supported",
            fix: "use `user: true` with `forward`",
        }),
        _ => None,
    }
}
