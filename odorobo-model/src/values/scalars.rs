//! The manifest's scalar types, none of which can hold an invalid value.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::de;
use ulid::Ulid;

use super::digest::Digest;
use crate::diagnostic::Error;

/// Why a value was refused, and what to write instead. It never quotes the value.
#[derive(Debug, PartialEq, Eq)]
pub struct Invalid(pub &'static str, pub &'static str);

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.0, self.1)
    }
}

impl std::error::Error for Invalid {}

impl From<Invalid> for Error {
    fn from(Invalid(cause, fix): Invalid) -> Self {
        Error::invalid(cause).fix(fix)
    }
}

macro_rules! schema {
    ($type:ident, $schema:tt) => {
        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

/// Reads the type with `FromStr`, and writes it as `$written`.
macro_rules! scalar {
    ($type:ident, $written:expr, $schema:tt) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $written(self).serialize(serializer)
            }
        }

        schema!($type, $schema);
    };
}

/// Text that passes `$valid`.
macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $valid:expr, $invalid:expr, $schema:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $type(String);

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                if $valid(text) { Ok(Self(text.to_owned())) } else { Err($invalid) }
            }
        }

        impl std::ops::Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        scalar!($type, ToString::to_string, $schema);
    };
}

pub(crate) use scalar;
pub(crate) use schema;

fn is_word(text: &str, max: usize, punctuation: &str) -> bool {
    text.len() <= max
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

checked_text!(
    /// The name of a VM, or the id of a disk or network.
    Name,
    |text: &str| !text.trim().is_empty() && text.chars().count() <= 255,
    Invalid("is blank or too long", "write 1 to 255 characters"),
    {"type": ["string", "number"], "pattern": "\\S", "maxLength": 255}
);

checked_text!(
    /// cloud-init makes a folder of it, and `reprovision` appends to it.
    InstanceId,
    |text| is_word(text, 200, "-_.:"),
    Invalid("not a usable instance-id", "write up to 200 letters, digits and -_.:, starting with a letter or digit"),
    {"type": ["string", "number"], "pattern": "^[A-Za-z0-9][-A-Za-z0-9_.:]{0,199}$"}
);

checked_text!(
    InterfaceName,
    |text| is_word(text, 15, "-_."),
    Invalid("not an interface name", "write up to 15 letters, digits and -_., starting with a letter or digit"),
    {"type": "string", "pattern": "^[A-Za-z0-9][-A-Za-z0-9_.]{0,14}$"}
);

/// A ULID. Its one spelling, in upper case, names the VM's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VmId(Ulid);

impl VmId {
    /// The id that `seed` always gives. Stored VMs depend on this never changing.
    pub fn derived(kind: &str, seed: &str) -> Self {
        Self(Ulid::from_bytes(
            Digest::of_parts(["odorobo-vm", kind, seed]).prefix(),
        ))
    }

    pub fn from_parts(milliseconds: u64, random: u128) -> Self {
        Self(Ulid::from_parts(milliseconds, random))
    }
}

impl FromStr for VmId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A first digit above 7 would overflow into another VM's id.
        let id = Ulid::from_string(text)
            .ok()
            .filter(|_| text.starts_with(|c| matches!(c, '0'..='7')));
        id.map(Self).ok_or(Invalid(
            "not a ULID",
            "write 26 characters such as 01J8ZQ4M7T3V9XKD2B6RN5WC0H, or remove `id`",
        ))
    }
}

impl Display for VmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

scalar!(VmId, ToString::to_string, {"type": "string", "pattern": "^[0-7][0-9A-HJKMNP-TV-Za-hjkmnp-tv-z]{25}$"});

/// A guest's vsock address.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(try_from = "i64")]
pub struct Cid(u32);

const RESERVED_CID: Invalid = Invalid(
    "not a guest's CID: 0, 1, 2 and 4294967295 are reserved",
    "use 3 to 4294967294",
);

impl TryFrom<i64> for Cid {
    type Error = Invalid;

    fn try_from(number: i64) -> Result<Self, Invalid> {
        u32::try_from(number)
            .ok()
            .filter(|number| (3..u32::MAX).contains(number))
            .map(Self)
            .ok_or(RESERVED_CID)
    }
}

impl FromStr for Cid {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.parse::<i64>().map_err(|_| RESERVED_CID)?.try_into()
    }
}

impl Display for Cid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

schema!(Cid, {"type": "integer", "minimum": 3, "maximum": 4_294_967_294_u32});

/// A unicast MAC address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mac([u8; 6]);

impl Mac {
    /// A locally administered address.
    pub fn derived(digest: Digest) -> Self {
        let mut bytes: [u8; 6] = digest.prefix();
        bytes[0] = 0x02;
        Self(bytes)
    }
}

impl FromStr for Mac {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let byte = |group: &str| {
            u8::from_str_radix(group, 16)
                .ok()
                .filter(|_| group.len() == 2 && !group.starts_with('+'))
        };
        let bytes: Option<Vec<u8>> = text.split([':', '-']).map(byte).collect();
        match bytes.and_then(|bytes| <[u8; 6]>::try_from(bytes).ok()) {
            None => Err(Invalid(
                "not a MAC address",
                "write six pairs of digits, such as \"02:00:00:00:00:01\"",
            )),
            Some(bytes) if bytes[0] & 1 == 1 || bytes == [0; 6] => Err(Invalid(
                "a multicast or zero MAC address, which no NIC can have",
                "start it with 02",
            )),
            Some(bytes) => Ok(Self(bytes)),
        }
    }
}

impl Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

scalar!(Mac, ToString::to_string, {"type": "string", "pattern": "^[0-9A-Fa-f]{2}([:-][0-9A-Fa-f]{2}){5}$"});

/// A number of bytes above zero. Every unit is binary, as in Cloud Hypervisor and Proxmox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(u64);

impl Size {
    /// The name under which a size asks a deserializer for its value.
    ///
    /// The YAML decoder answers to it with text, so it reports a list or a mapping in a size's
    /// place as it does for any other text.
    pub(crate) const SERDE_NAME: &str = "Size";

    pub fn bytes(&self) -> u64 {
        self.0
    }
}

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        const FIX: &str = "write bytes, or a number with a unit, such as 512MiB or 1.5G";
        let text = text.trim().replace('_', "");
        let (number, unit) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let shift = match unit.trim_start().to_ascii_lowercase().as_str() {
            "" | "b" => 0,
            "k" | "ki" | "kb" | "kib" => 10,
            "m" | "mi" | "mb" | "mib" => 20,
            "g" | "gi" | "gb" | "gib" => 30,
            "t" | "ti" | "tb" | "tib" => 40,
            _ => return Err(Invalid("not a size", FIX)),
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{fraction}")
            .parse()
            .map_err(|_| Invalid("not a size", FIX))?;
        let scaled = u128::from(digits) << shift;
        let divisor = u32::try_from(fraction.len())
            .ok()
            .and_then(|places| 10_u128.checked_pow(places));
        let divisor = divisor.filter(|divisor| scaled % divisor == 0);
        let divisor = divisor.ok_or(Invalid(
            "not a whole number of bytes",
            "use a smaller unit, such as 1300MiB",
        ))?;
        let bytes = u64::try_from(scaled / divisor)
            .ok()
            .filter(|bytes| (1..1 << 63).contains(bytes));
        bytes
            .map(Self)
            .ok_or(Invalid("a size must be above 0 and below 8 EiB", FIX))
    }
}

impl serde::Serialize for Size {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.0)
    }
}

impl<'de> de::Deserialize<'de> for Size {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(Self::SERDE_NAME, SizeVisitor)
    }
}

/// Reads a size from a number of bytes, or from text.
struct SizeVisitor;

impl<'de> de::Visitor<'de> for SizeVisitor {
    type Value = Size;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bytes, or a number with a unit")
    }

    fn visit_newtype_struct<D: de::Deserializer<'de>>(self, inner: D) -> Result<Size, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Size, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Size, E> {
        self.visit_str(&bytes.to_string())
    }

    fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Size, E> {
        self.visit_str(&bytes.to_string())
    }
}

schema!(Size, {
    "description": "Bytes, or a number with a unit. K, M, G and T are binary in every spelling.",
    "type": ["integer", "string"],
    "minimum": 1,
    "pattern": "^[0-9_.]+ *([KkMmGgTt][Ii]?)?[Bb]?$"
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_in_the_usual_spellings() {
        for text in [
            "2147483648",
            "2_147_483_648",
            "2G",
            "2g",
            "2Gi",
            "2GiB",
            "2 GB",
            "2048M",
            "2.0G",
            "2097152KiB",
        ] {
            assert_eq!(text.parse(), Ok(Size(2 << 30)), "{text}");
        }
        assert_eq!("1.5G".parse(), Ok(Size(1536 << 20)));
        for text in [
            "",
            "0",
            "-1",
            "G",
            "1,5G",
            "1.3G",
            "1.2.3G",
            "2X",
            "1e9",
            "99999999999T",
            "18446744073709551616",
        ] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_id_has_one_spelling_and_never_overflows() {
        assert_eq!(
            "01j8zq4m7t3v9xkd2b6rn5wc0h"
                .parse::<VmId>()
                .unwrap()
                .to_string(),
            "01J8ZQ4M7T3V9XKD2B6RN5WC0H"
        );
        assert!("81J8ZQ4M7T3V9XKD2B6RN5WC0H".parse::<VmId>().is_err());
    }

    #[test]
    fn reserved_cids_are_refused() {
        for (number, valid) in [
            (-1, false),
            (2, false),
            (3, true),
            (4_294_967_294, true),
            (4_294_967_295, false),
        ] {
            assert_eq!(Cid::try_from(number).is_ok(), valid, "{number}");
        }
    }

    #[test]
    fn macs_are_unicast_and_lower_case() {
        assert_eq!(
            "BC-24-11-0A-0b-0C".parse::<Mac>().unwrap().to_string(),
            "bc:24:11:0a:0b:0c"
        );
        for text in [
            "01:00:5e:00:00:01",
            "00:00:00:00:00:00",
            "02:00:00:00:00",
            "2:0:0:0:0:1",
            "02:+1:00:00:00:01",
        ] {
            assert!(text.parse::<Mac>().is_err(), "{text}");
        }
    }
}

impl From<Cid> for u64 {
    fn from(cid: Cid) -> Self {
        cid.0.into()
    }
}
