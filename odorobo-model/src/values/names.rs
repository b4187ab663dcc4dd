//! Names: text with a limit on its length and on the characters that it may hold.

use std::str::FromStr;

use super::invalid::Invalid;
use super::macros::{impl_deref_and_display, impl_json_schema, impl_serde_as_text};

const MAX_NAME_CHARS: usize = 255;
const MAX_SNAPSHOT_NAME_BYTES: usize = 64;
const MAX_INSTANCE_ID_BYTES: usize = 200;

/// The name of a VM, or the id of a disk or network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl FromStr for Name {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().is_empty() || text.chars().count() > MAX_NAME_CHARS {
            return Err(Invalid {
                cause: "is blank or too long",
                fix: "write 1 to 255 characters",
            });
        }
        Ok(Self(text.to_owned()))
    }
}

impl_deref_and_display!(Name);
impl_serde_as_text!(Name);
impl_json_schema!(Name, {"type": ["string", "number"], "pattern": "\\S", "maxLength": 255});

/// The id by which cloud-init tells a first boot from a later one.
///
/// cloud-init names a folder after it, and `on_change: reprovision` appends a digest to it, so it
/// is well short of the longest file name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceId(String);

impl FromStr for InstanceId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_INSTANCE_ID_BYTES || !is_word(text, "-_.:") {
            return Err(Invalid {
                cause: "not a usable instance-id",
                fix: "write up to 200 letters, digits and -_.:, starting with a letter or digit",
            });
        }
        Ok(Self(text.to_owned()))
    }
}

impl_deref_and_display!(InstanceId);
impl_serde_as_text!(InstanceId);
impl_json_schema!(InstanceId, {
    "type": ["string", "number"],
    "pattern": "^[A-Za-z0-9][-A-Za-z0-9_.:]{0,199}$"
});

/// The name of a network interface on the host, such as a bridge or a tap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterfaceName(String);

impl InterfaceName {
    /// The longest name that Linux allows: `IFNAMSIZ`, less the closing NUL.
    pub(crate) const MAX_BYTES: usize = 15;
}

impl FromStr for InterfaceName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > Self::MAX_BYTES || !is_word(text, "-_.") {
            return Err(Invalid {
                cause: "not an interface name",
                fix: "write up to 15 letters, digits and -_., starting with a letter or digit",
            });
        }
        Ok(Self(text.to_owned()))
    }
}

impl_deref_and_display!(InterfaceName);
impl_serde_as_text!(InterfaceName);
impl_json_schema!(InterfaceName, {
    "type": "string",
    "pattern": "^[A-Za-z0-9][-A-Za-z0-9_.]{0,14}$"
});

/// The name of a snapshot, which is also that of its folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotName(String);

impl FromStr for SnapshotName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_SNAPSHOT_NAME_BYTES || !is_word(text, "-_.:") {
            return Err(Invalid {
                cause: "not a name for a snapshot",
                fix: "write up to 64 letters, digits and -_.: that begin with a letter or a digit",
            });
        }
        Ok(Self(text.to_owned()))
    }
}

impl_deref_and_display!(SnapshotName);
impl_serde_as_text!(SnapshotName);

/// Whether `text` starts with a letter or digit, and holds only letters, digits and `punctuation`.
fn is_word(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed)
}
