//! How the VMM spells each type of value in a flag's options.

use std::os::fd::RawFd;
use std::path::PathBuf;

use super::options::Options;
use super::types::{Access, HotplugMethod, ImageType};
use crate::values::Mac;

/// A type that can be the value of an option.
pub(super) trait OptionValue: PartialEq + Sized {
    fn from_text(text: &str) -> Option<Self>;
    fn to_text(&self) -> String;
}

/// The option's value, unless it is absent or of another type.
pub(super) fn read<T: OptionValue>(options: &Options, key: &str) -> Option<T> {
    T::from_text(&options.get(key)?)
}

/// Gives the option this value. One that has it already keeps its place and its spelling.
pub(super) fn write<T: OptionValue>(options: &mut Options, key: &str, value: &Option<T>) {
    if read(options, key) == *value {
        return;
    }
    match value {
        Some(value) => options.set(key, &value.to_text()),
        None => options.remove(key),
    }
}

/// Gives the option this value unless it has one, even one that is not of its type.
pub(super) fn write_default<T: OptionValue>(options: &mut Options, key: &str, value: T) {
    if options.get(key).is_none() {
        options.set(key, &value.to_text());
    }
}

/// The types that the VMM spells as Rust does.
trait PlainValue: PartialEq + std::str::FromStr + ToString {}

impl PlainValue for String {}
impl PlainValue for u8 {}
impl PlainValue for u32 {}
impl PlainValue for u64 {}
impl PlainValue for RawFd {}
impl PlainValue for Mac {}

impl<T: PlainValue> OptionValue for T {
    fn from_text(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

impl OptionValue for PathBuf {
    fn from_text(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn to_text(&self) -> String {
        self.display().to_string()
    }
}

impl OptionValue for bool {
    fn from_text(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "on" | "true" => Some(true),
            "off" | "false" => Some(false),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        String::from(if *self { "on" } else { "off" })
    }
}

impl OptionValue for HotplugMethod {
    fn from_text(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "acpi" => Some(Self::Acpi),
            "virtio-mem" => Some(Self::VirtioMem),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        String::from(match self {
            Self::Acpi => "acpi",
            Self::VirtioMem => "virtio-mem",
        })
    }
}

/// A number of bytes, which may be written with `K`, `M` or `G`.
#[derive(PartialEq)]
pub(super) struct Bytes(pub u64);

impl OptionValue for Bytes {
    fn from_text(text: &str) -> Option<Self> {
        for (unit, factor) in [('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)] {
            if let Some(number) = text.strip_suffix(unit) {
                return number.parse::<u64>().ok()?.checked_mul(factor).map(Self);
            }
        }
        text.parse().ok().map(Self)
    }

    fn to_text(&self) -> String {
        self.0.to_string()
    }
}

impl OptionValue for ImageType {
    fn from_text(text: &str) -> Option<Self> {
        match text.to_lowercase().as_str() {
            "raw" => Some(Self::Raw),
            "qcow2" => Some(Self::Qcow2),
            "vhd" => Some(Self::FixedVhd),
            "vhdx" => Some(Self::Vhdx),
            "vmdk" => Some(Self::FlatVmdk),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        String::from(match self {
            Self::Raw => "raw",
            Self::Qcow2 => "qcow2",
            Self::FixedVhd => "vhd",
            Self::Vhdx => "vhdx",
            Self::FlatVmdk => "vmdk",
        })
    }
}

impl OptionValue for Access {
    fn from_text(text: &str) -> Option<Self> {
        match text {
            "r" => Some(Self::Read),
            "w" => Some(Self::Write),
            "rw" => Some(Self::ReadWrite),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        String::from(match self {
            Self::Read => "r",
            Self::Write => "w",
            Self::ReadWrite => "rw",
        })
    }
}
