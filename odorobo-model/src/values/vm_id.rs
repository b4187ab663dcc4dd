//! A VM's identity.

use std::fmt::{self, Display};
use std::str::FromStr;

use ulid::Ulid;

use super::digest::Digest;
use super::invalid::Invalid;
use super::macros::{impl_json_schema, impl_serde_as_text};

const NOT_A_ULID: Invalid = Invalid {
    cause: "not a ULID",
    fix: "write 26 characters such as 01J8ZQ4M7T3V9XKD2B6RN5WC0H, or remove `id`",
};

/// A VM's id, which is a ULID. It is always written in upper case, because it names the VM's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VmId(Ulid);

impl VmId {
    /// Derives an id from `seed`, such as a VM's name. `kind` says what sort of text that is.
    ///
    /// Stored VMs depend on the result never changing.
    pub fn derived(kind: &str, seed: &str) -> Self {
        let digest = Digest::of_parts(["odorobo-vm", kind, seed]);
        Self(Ulid::from_bytes(digest.prefix()))
    }

    /// Makes a new id from the milliseconds since the Unix epoch, and random bits.
    pub fn from_parts(milliseconds: u64, random: u128) -> Self {
        Self(Ulid::from_parts(milliseconds, random))
    }
}

impl FromStr for VmId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // The ulid crate lets a first digit above 7 overflow, which would give another VM's id.
        if !text.starts_with(|first| matches!(first, '0'..='7')) {
            return Err(NOT_A_ULID);
        }
        let ulid = Ulid::from_string(text).map_err(|_| NOT_A_ULID)?;
        Ok(Self(ulid))
    }
}

impl Display for VmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl_serde_as_text!(VmId);
impl_json_schema!(VmId, {
    "type": "string",
    "pattern": "^[0-7][0-9A-HJKMNP-TV-Za-hjkmnp-tv-z]{25}$"
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_written_in_upper_case() {
        let id: VmId = "01j8zq4m7t3v9xkd2b6rn5wc0h".parse().unwrap();
        assert_eq!(id.to_string(), "01J8ZQ4M7T3V9XKD2B6RN5WC0H");
    }

    #[test]
    fn an_id_that_would_overflow_is_refused() {
        assert!("71J8ZQ4M7T3V9XKD2B6RN5WC0H".parse::<VmId>().is_ok());
        assert!("81J8ZQ4M7T3V9XKD2B6RN5WC0H".parse::<VmId>().is_err());
    }
}
