//! Sizes of memory and disks, with or without a unit.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::invalid::Invalid;
use super::macros::impl_json_schema;

/// One byte less than 8 EiB, which is the most that a file offset can hold.
const MAX_BYTES: u64 = (1 << 63) - 1;

const HOW_TO_WRITE: &str = "write bytes, or a number with a unit, such as 512MiB or 1.5G";
const NOT_A_SIZE: Invalid = Invalid {
    cause: "not a size",
    fix: HOW_TO_WRITE,
};
const OUT_OF_RANGE: Invalid = Invalid {
    cause: "a size must be above 0 and below 8 EiB",
    fix: HOW_TO_WRITE,
};
const NOT_WHOLE_BYTES: Invalid = Invalid {
    cause: "not a whole number of bytes",
    fix: "use a smaller unit, such as 1300MiB",
};

/// A number of bytes above zero. Every unit is binary, as in Cloud Hypervisor and Proxmox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(u64);

impl Size {
    /// The newtype name that a size passes to a deserializer.
    ///
    /// The YAML decoder recognises this name and reads the value as text. A list or a mapping in
    /// the place of a size then gets the same error as in any other text field.
    pub(crate) const SERDE_NAME: &str = "Size";

    /// The size in bytes.
    pub fn bytes(&self) -> u64 {
        self.0
    }

    fn from_bytes(bytes: u128) -> Result<Self, Invalid> {
        match u64::try_from(bytes) {
            Ok(bytes @ 1..=MAX_BYTES) => Ok(Self(bytes)),
            _ => Err(OUT_OF_RANGE),
        }
    }
}

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim().replace('_', "");
        let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, unit) = text.split_at(unit_start.unwrap_or(text.len()));
        let unit_bytes = bytes_in_unit(unit.trim_start()).ok_or(NOT_A_SIZE)?;

        // 1.5G is worked out as 15G / 10, so that nothing is rounded.
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{fraction}");
        let digits: u64 = digits.parse().map_err(|_| NOT_A_SIZE)?;
        let numerator = u128::from(digits) * unit_bytes;
        let denominator = power_of_ten(fraction.len()).ok_or(NOT_WHOLE_BYTES)?;
        if numerator % denominator != 0 {
            return Err(NOT_WHOLE_BYTES);
        }
        Self::from_bytes(numerator / denominator)
    }
}

fn bytes_in_unit(unit: &str) -> Option<u128> {
    match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "ki" | "kb" | "kib" => Some(1 << 10),
        "m" | "mi" | "mb" | "mib" => Some(1 << 20),
        "g" | "gi" | "gb" | "gib" => Some(1 << 30),
        "t" | "ti" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    }
}

fn power_of_ten(exponent: usize) -> Option<u128> {
    let exponent = u32::try_from(exponent).ok()?;
    10_u128.checked_pow(exponent)
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.0)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(Self::SERDE_NAME, SizeVisitor)
    }
}

/// Reads a size from a number of bytes, or from text.
struct SizeVisitor;

impl<'de> Visitor<'de> for SizeVisitor {
    type Value = Size;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bytes, or a number with a unit")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Size, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Size, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Size, E> {
        Size::from_bytes(bytes.into()).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Size, E> {
        let bytes = u64::try_from(bytes).map_err(|_| E::custom(OUT_OF_RANGE))?;
        self.visit_u64(bytes)
    }
}

impl_json_schema!(Size, {
    "description": "Bytes, or a number with a unit. K, M, G and T are binary in every spelling.",
    "type": ["integer", "string"],
    "minimum": 1,
    "pattern": "^[0-9_.]+ *([KkMmGgTt][Ii]?)?[Bb]?$"
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_are_read() {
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
    }

    #[test]
    fn a_wrong_size_is_refused_with_its_own_cause() {
        for (text, expected) in [
            ("", NOT_A_SIZE),
            ("-1", NOT_A_SIZE),
            ("G", NOT_A_SIZE),
            ("1,5G", NOT_A_SIZE),
            ("1.2.3G", NOT_A_SIZE),
            ("2X", NOT_A_SIZE),
            ("1e9", NOT_A_SIZE),
            ("18446744073709551616", NOT_A_SIZE),
            ("1.3G", NOT_WHOLE_BYTES),
            ("0", OUT_OF_RANGE),
            ("8388608T", OUT_OF_RANGE),
            ("99999999999T", OUT_OF_RANGE),
        ] {
            assert_eq!(text.parse::<Size>(), Err(expected), "{text}");
        }
    }

    #[test]
    fn json_gives_a_size_as_a_number_or_as_text() {
        let read = |json| serde_json::from_str::<Size>(json).ok();
        assert_eq!(read("1024"), Some(Size(1024)));
        assert_eq!(read("\"1K\""), Some(Size(1024)));
        for json in ["0", "-1", "9223372036854775808"] {
            assert_eq!(read(json), None, "{json}");
        }
    }
}
