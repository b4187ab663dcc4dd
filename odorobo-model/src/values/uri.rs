//! Where a disk is: a path, or a volume that the host has mapped.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use super::scalars::{Invalid, scalar, schema};
use crate::text::{percent_decode, percent_encode, shell_quote};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StorageUri {
    File(PathBuf),
    Rbd {
        pool: String,
        namespace: Option<String>,
        image: String,
    },
    Iscsi {
        portal: String,
        target: String,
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
            Self::Rbd { .. } => format!(
                "map it: rbd device map {}",
                self.to_string().trim_start_matches("rbd://")
            ),
            Self::Iscsi { portal, target, .. } => {
                format!(
                    "log in: iscsiadm -m node -T {target} -p {} --login",
                    shell_quote(portal)
                )
            }
        }
    }
}

fn is_segment(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && !text.starts_with(['-', '.'])
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn file(rest: &str) -> Result<StorageUri, Invalid> {
    let path = rest.strip_prefix("localhost").unwrap_or(rest);
    match String::from_utf8(percent_decode(path)) {
        Ok(path) if path.starts_with('/') && !path.contains('\0') => {
            Ok(StorageUri::File(path.into()))
        }
        _ => Err(Invalid(
            "not a file URI",
            "write file:///absolute/path, with three slashes, or a plain path",
        )),
    }
}

fn rbd(rest: &str) -> Option<StorageUri> {
    let segments: Vec<_> = rest
        .split('/')
        .map(|s| is_segment(s, "-_.").then(|| s.to_owned()))
        .collect::<Option<_>>()?;
    match segments.as_slice() {
        [pool, namespace @ .., image] if namespace.len() <= 1 => Some(StorageUri::Rbd {
            pool: pool.clone(),
            namespace: namespace.first().cloned(),
            image: image.clone(),
        }),
        _ => None,
    }
}

fn iscsi(rest: &str) -> Option<StorageUri> {
    let [host, target, lun] = rest.split('/').collect::<Vec<_>>().try_into().ok()?;
    let has_port = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let portal = if has_port {
        host.to_owned()
    } else {
        format!("{host}:3260")
    };
    let lun = lun.strip_prefix("lun").unwrap_or(lun).parse().ok()?;
    let valid = is_segment(host, "-.:[]") && is_segment(target, "-_.:");
    valid.then(|| StorageUri::Iscsi {
        portal,
        target: target.to_owned(),
        lun,
    })
}

impl FromStr for StorageUri {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once("://") {
            Some(("file", rest)) => file(rest),
            Some(("rbd", rest)) => rbd(rest).ok_or(Invalid(
                "not an RBD image",
                "write rbd://POOL[/NAMESPACE]/IMAGE",
            )),
            Some(("iscsi", rest)) => iscsi(rest).ok_or(Invalid(
                "not an iSCSI LUN",
                "write iscsi://HOST[:PORT]/IQN/LUN",
            )),
            Some((scheme, _)) if !scheme.contains('/') => Err(Invalid(
                "an unsupported scheme",
                "use a path, file://, rbd:// or iscsi://; download an image first",
            )),
            _ if text.trim().is_empty() => Err(Invalid("is blank", "write the disk's path")),
            _ => Ok(Self::File(text.into())),
        }
    }
}

impl Display for StorageUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) if path.is_relative() => path.display().fmt(f),
            Self::File(path) => write!(
                f,
                "file://{}",
                percent_encode(&path.to_string_lossy()).replace("%2F", "/")
            ),
            Self::Rbd {
                pool,
                namespace: None,
                image,
            } => write!(f, "rbd://{pool}/{image}"),
            Self::Rbd {
                pool,
                namespace: Some(namespace),
                image,
            } => write!(f, "rbd://{pool}/{namespace}/{image}"),
            Self::Iscsi {
                portal,
                target,
                lun,
            } => write!(f, "iscsi://{portal}/{target}/{lun}"),
        }
    }
}

scalar!(StorageUri, ToString::to_string, {
    "description": "A path, file:///PATH, rbd://POOL[/NAMESPACE]/IMAGE or iscsi://HOST[:PORT]/IQN/LUN.",
    "type": "string",
    "minLength": 1
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uris_have_one_spelling() {
        for (text, expected) in [
            ("/a b/100%", "file:///a%20b/100%25"),
            ("file:///a%20b", "file:///a%20b"),
            ("file://localhost/a", "file:///a"),
            ("rbd://vms/ns/vm-1", "rbd://vms/ns/vm-1"),
            (
                "iscsi://san/iqn.2026-01.example:t/lun2",
                "iscsi://san:3260/iqn.2026-01.example:t/2",
            ),
            (
                "iscsi://[fd00::1]/iqn.x/0",
                "iscsi://[fd00::1]:3260/iqn.x/0",
            ),
        ] {
            assert_eq!(text.parse::<StorageUri>().unwrap().to_string(), expected);
        }
        for text in [
            "",
            "file://a/b",
            "https://a/b",
            "rbd://a",
            "rbd://a/b@snap",
            "rbd://../b",
            "iscsi://u:p@h/t/0",
        ] {
            assert!(text.parse::<StorageUri>().is_err(), "{text}");
        }
    }
}
