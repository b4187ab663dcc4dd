//! Where a disk is: a path, or a volume that the host has mapped.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;

use super::invalid::Invalid;
use super::macros::{impl_json_schema, impl_serde_as_text};
use crate::text::{percent_decode, percent_encode, shell_quote};

const DEFAULT_ISCSI_PORT: u16 = 3260;

const BLANK: Invalid = Invalid {
    cause: "is blank",
    fix: "write the disk's path",
};
const NOT_A_FILE_URI: Invalid = Invalid {
    cause: "not a file URI",
    fix: "write file:///absolute/path, with three slashes, or a plain path",
};
const NOT_AN_RBD_IMAGE: Invalid = Invalid {
    cause: "not an RBD image",
    fix: "write rbd://POOL[/NAMESPACE]/IMAGE",
};
const NOT_AN_ISCSI_LUN: Invalid = Invalid {
    cause: "not an iSCSI LUN",
    fix: "write iscsi://HOST[:PORT]/IQN/LUN",
};
const NOT_AN_ISCSI_PORT: Invalid = Invalid {
    cause: "the port is not a number up to 65535",
    fix: "correct the port, or leave it out to use 3260",
};
const UNSUPPORTED_SCHEME: Invalid = Invalid {
    cause: "an unsupported scheme",
    fix: "use a path, file://, rbd:// or iscsi://; an image by URL is a `base`",
};

/// Where a disk is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StorageUri {
    /// An image file or a block device, given as a path or as `file:///PATH`.
    File(PathBuf),
    /// A Ceph image that the host has mapped.
    Rbd {
        /// The pool that holds the image.
        pool: String,
        /// The namespace within the pool.
        namespace: Option<String>,
        /// The image's name.
        image: String,
    },
    /// A unit of an iSCSI target that the host has logged in to.
    Iscsi {
        /// The server, as `HOST:PORT`.
        portal: String,
        /// The target's qualified name (IQN).
        target: String,
        /// The logical unit's number.
        lun: u32,
    },
}

impl StorageUri {
    /// What to do when the disk's path does not exist.
    pub fn how_to_provide(&self) -> String {
        match self {
            Self::File(_) => {
                "correct `uri`, or add `base` or `size` to have the disk created".into()
            }
            Self::Rbd { .. } => {
                let uri = self.to_string();
                let image = uri.trim_start_matches("rbd://");
                format!("map it: rbd device map {image}")
            }
            Self::Iscsi { portal, target, .. } => {
                let node = format!("iscsiadm -m node -T {target} -p {}", shell_quote(portal));
                // The login comes first, because adding a node record that already exists would
                // reset it and lose its credentials.
                format!(
                    "log in: {node} --login; if it finds no record, add one first: {node} -o new"
                )
            }
        }
    }
}

impl FromStr for StorageUri {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            return Err(BLANK);
        }
        // A `://` that follows a slash is part of a path.
        if let Some((scheme, rest)) = text.split_once("://")
            && !scheme.contains('/')
        {
            return match scheme {
                "file" => parse_file(rest).ok_or(NOT_A_FILE_URI),
                "rbd" => parse_rbd(rest).ok_or(NOT_AN_RBD_IMAGE),
                "iscsi" => parse_iscsi(rest),
                _ => Err(UNSUPPORTED_SCHEME),
            };
        }
        Ok(Self::File(text.into()))
    }
}

/// Parses `[localhost]/PATH`.
fn parse_file(text: &str) -> Option<StorageUri> {
    let encoded = text.strip_prefix("localhost").unwrap_or(text);
    let path = String::from_utf8(percent_decode(encoded)).ok()?;
    if !path.starts_with('/') || path.contains('\0') {
        return None;
    }
    Some(StorageUri::File(path.into()))
}

/// Parses `POOL[/NAMESPACE]/IMAGE`.
fn parse_rbd(text: &str) -> Option<StorageUri> {
    let segments: Vec<&str> = text.split('/').collect();
    if !segments.iter().all(|segment| is_segment(segment, "-_.")) {
        return None;
    }
    let (pool, namespace, image) = match segments[..] {
        [pool, image] => (pool, None, image),
        [pool, namespace, image] => (pool, Some(namespace), image),
        _ => return None,
    };
    Some(StorageUri::Rbd {
        pool: pool.to_owned(),
        namespace: namespace.map(str::to_owned),
        image: image.to_owned(),
    })
}

/// Parses `HOST[:PORT]/IQN/LUN`.
fn parse_iscsi(text: &str) -> Result<StorageUri, Invalid> {
    let segments: Vec<&str> = text.split('/').collect();
    let [host, target, lun] = segments[..] else {
        return Err(NOT_AN_ISCSI_LUN);
    };
    if !is_segment(host, "-.:[]") || !is_segment(target, "-_.:") {
        return Err(NOT_AN_ISCSI_LUN);
    }
    let lun_digits = lun.strip_prefix("lun").unwrap_or(lun);
    Ok(StorageUri::Iscsi {
        portal: parse_portal(host)?,
        target: target.to_owned(),
        lun: lun_digits.parse().map_err(|_| NOT_AN_ISCSI_LUN)?,
    })
}

/// Parses `HOST[:PORT]`, and returns it with a port.
fn parse_portal(text: &str) -> Result<String, Invalid> {
    let is_ipv6_address = text.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
    match text.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() => Ok(text.to_owned()),
        Some(_) if !is_ipv6_address => Err(NOT_AN_ISCSI_PORT),
        _ => Ok(format!("{text}:{DEFAULT_ISCSI_PORT}")),
    }
}

/// Whether `text` holds only letters, digits and `punctuation`, and cannot be taken for a
/// command's option or for `..`.
fn is_segment(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && !text.starts_with(['-', '.']) && text.chars().all(is_allowed)
}

impl Display for StorageUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) if path.is_relative() => path.display().fmt(f),
            Self::File(path) => {
                let path = path.to_string_lossy();
                let segments: Vec<String> = path.split('/').map(percent_encode).collect();
                write!(f, "file://{}", segments.join("/"))
            }
            Self::Rbd {
                pool,
                namespace,
                image,
            } => match namespace {
                Some(namespace) => write!(f, "rbd://{pool}/{namespace}/{image}"),
                None => write!(f, "rbd://{pool}/{image}"),
            },
            Self::Iscsi {
                portal,
                target,
                lun,
            } => write!(f, "iscsi://{portal}/{target}/{lun}"),
        }
    }
}

impl_serde_as_text!(StorageUri);
impl_json_schema!(StorageUri, {
    "description": "A path, file:///PATH, rbd://POOL[/NAMESPACE]/IMAGE or iscsi://HOST[:PORT]/IQN/LUN.",
    "type": "string",
    "minLength": 1
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_uri_is_written_in_one_way() {
        for (text, expected) in [
            ("/a b/100%", "file:///a%20b/100%25"),
            ("a/b://c", "a/b://c"),
            ("file:///a%20b", "file:///a%20b"),
            ("file://localhost/a", "file:///a"),
            ("rbd://vms/ns/vm-1", "rbd://vms/ns/vm-1"),
            ("iscsi://san/iqn.x:t/lun2", "iscsi://san:3260/iqn.x:t/2"),
            ("iscsi://[fd00::1]/iqn/0", "iscsi://[fd00::1]:3260/iqn/0"),
            ("iscsi://san:65535/iqn/0", "iscsi://san:65535/iqn/0"),
        ] {
            let uri: StorageUri = text.parse().unwrap();
            assert_eq!(uri.to_string(), expected);
        }
    }

    #[test]
    fn a_wrong_uri_is_refused_with_its_own_cause() {
        for (text, expected) in [
            ("", BLANK),
            ("file://a/b", NOT_A_FILE_URI),
            ("file:///a%00", NOT_A_FILE_URI),
            ("https://a/b", UNSUPPORTED_SCHEME),
            ("rbd://a", NOT_AN_RBD_IMAGE),
            ("rbd://a/b@snap", NOT_AN_RBD_IMAGE),
            ("rbd://../b", NOT_AN_RBD_IMAGE),
            ("iscsi://u:p@h/t/0", NOT_AN_ISCSI_LUN),
            ("iscsi://san:65536/t/0", NOT_AN_ISCSI_PORT),
            ("iscsi://san:326O/t/0", NOT_AN_ISCSI_PORT),
            ("iscsi://san:/t/0", NOT_AN_ISCSI_PORT),
            ("iscsi://[fd00::1]:65536/t/0", NOT_AN_ISCSI_PORT),
        ] {
            assert_eq!(text.parse::<StorageUri>(), Err(expected), "{text}");
        }
    }
}
