//! The OEM strings that tell the guest, and any client of the VMM's API, which VM this is.

use super::types::Platform;
use crate::text::percent_encode;

const PREFIX: &str = "odorobo.";

/// What one of our OEM strings says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityKey {
    /// The VM's id.
    Id,
    /// The VM's name.
    Name,
    /// The instance-id of the seed that the VM was launched with.
    InstanceId,
    /// The names of that seed's files.
    SeedFiles,
    /// That seed's digest.
    SeedDigest,
}

impl IdentityKey {
    /// The start of this key's OEM string, up to its value.
    fn start(self) -> String {
        let name = match self {
            Self::Id => "id",
            Self::Name => "name",
            Self::InstanceId => "instance-id",
            Self::SeedFiles => "seed-files",
            Self::SeedDigest => "seed-digest",
        };
        format!("{PREFIX}{name}=")
    }
}

impl Platform {
    /// Adds one of our OEM strings.
    ///
    /// The value is percent-encoded, because the VMM does not remove quotes from these strings and
    /// `ch-remote` mishandles text that is not ASCII.
    pub(crate) fn add_identity(&mut self, key: IdentityKey, value: &str) {
        self.oem_strings
            .push(format!("{}{}", key.start(), percent_encode(value)));
    }

    /// The value of one of our OEM strings, still percent-encoded.
    pub fn identity(&self, key: IdentityKey) -> Option<&str> {
        let start = key.start();
        self.oem_strings
            .iter()
            .find_map(|string| string.strip_prefix(&start))
    }

    /// Whether any OEM string starts as ours do.
    pub(crate) fn has_identity(&self) -> bool {
        self.oem_strings
            .iter()
            .any(|string| string.starts_with(PREFIX))
    }
}
