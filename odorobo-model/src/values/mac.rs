//! The hardware address of a NIC.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::digest::Digest;
use super::invalid::Invalid;
use super::macros::{impl_json_schema, impl_serde_as_text};

/// In an address's first byte, this bit marks a multicast address.
const MULTICAST: u8 = 0x01;
/// In an address's first byte, this bit marks an address that no vendor has assigned.
const LOCALLY_ADMINISTERED: u8 = 0x02;

const MALFORMED: Invalid = Invalid {
    cause: "not a MAC address",
    fix: "write six pairs of digits, such as \"02:00:00:00:00:01\"",
};
const NOT_UNICAST: Invalid = Invalid {
    cause: "a multicast or zero MAC address, which no NIC can have",
    fix: "start it with 02",
};

/// A unicast MAC address. It is written in lower case, with colons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mac([u8; 6]);

impl Mac {
    /// Derives a locally administered address from a digest.
    pub fn derived(digest: Digest) -> Self {
        let mut bytes: [u8; 6] = digest.prefix();
        bytes[0] = LOCALLY_ADMINISTERED;
        Self(bytes)
    }
}

impl FromStr for Mac {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let pairs: Vec<&str> = text.split([':', '-']).collect();
        if pairs.iter().any(|pair| pair.len() != 2) {
            return Err(MALFORMED);
        }
        let mut bytes = [0; 6];
        hex::decode_to_slice(pairs.concat(), &mut bytes).map_err(|_| MALFORMED)?;
        if bytes[0] & MULTICAST != 0 || bytes == [0; 6] {
            return Err(NOT_UNICAST);
        }
        Ok(Self(bytes))
    }
}

impl Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.0.map(|byte| hex::encode([byte]));
        f.write_str(&pairs.join(":"))
    }
}

impl_serde_as_text!(Mac);
impl_json_schema!(Mac, {"type": "string", "pattern": "^[0-9A-Fa-f]{2}([:-][0-9A-Fa-f]{2}){5}$"});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_written_in_lower_case_with_colons() {
        let mac: Mac = "BC-24-11-0A-0b-0C".parse().unwrap();
        assert_eq!(mac.to_string(), "bc:24:11:0a:0b:0c");
    }

    #[test]
    fn what_no_nic_can_have_is_refused() {
        for (text, expected) in [
            ("01:00:5e:00:00:01", NOT_UNICAST),
            ("00:00:00:00:00:00", NOT_UNICAST),
            ("02:00:00:00:00", MALFORMED),
            ("02:00:00:00:00:01:02", MALFORMED),
            ("2:0:0:0:0:1", MALFORMED),
            ("0200:0000:0001", MALFORMED),
            ("02:+1:00:00:00:01", MALFORMED),
        ] {
            assert_eq!(text.parse::<Mac>(), Err(expected), "{text}");
        }
    }
}
