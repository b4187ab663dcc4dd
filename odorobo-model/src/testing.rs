//! What the unit tests share.

use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::diagnostic::Result;
use crate::manifest::Origin;
use crate::seed::PayloadReader;
use crate::spec::{Checks, Spec};
use crate::yaml::{self, Dialect};

/// The id of the VM that [`vm_with`] describes.
pub const ID: &str = "01J8ZQ4M7T3V9XKD2B6RN5WC0H";

/// Settings under which a property test tries the same cases on every run, and writes no file.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x0d02_0b00),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Text without NUL, rich in the characters that some syntax gives a meaning to.
pub fn any_text() -> impl Strategy<Value = String> {
    r#"([\x01-\x7f]|[",\[\]='\\ \n%]|[é🦀\u{85}\u{2028}\u{202e}\u{feff}]){1,24}"#
}

/// `text` in little-endian UTF-16.
pub fn utf16_le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// `text` in big-endian UTF-16.
pub fn utf16_be(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// A MIME message. Each part is its headers, a blank line, and its content.
pub fn mime_message(parts: &[&str]) -> String {
    let mut text = "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n".to_owned();
    for part in parts {
        text.push_str(&format!("\n--b\n{part}"));
    }
    text + "\n--b--\n"
}

/// Decodes well-formed YAML with our own decoder.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    let document = yaml::parse(text, Dialect::Manifest).unwrap();
    yaml::decode(&document.root, &["vm.yaml"], |_, _| None)
}

/// Asserts that serde_json and our YAML decoder both read back the JSON that `value` writes.
#[track_caller]
pub fn assert_round_trips<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    let json = serde_json::to_string(value).unwrap();
    assert_eq!(&serde_json::from_str::<T>(&json).unwrap(), value);
    assert_eq!(&from_yaml::<T>(&json).unwrap(), value);
}

/// A manifest whose `desired` holds `lines` beside a name and a size. `lines` starts on line 6.
pub fn manifest_with(lines: &str) -> String {
    let mut text = format!("api_version: 1\nid: {ID}\ndesired:\n");
    text.push_str("  metadata: {name: web01}\n  compute: {vcpus: 2, memory_bytes: 1G}\n");
    for line in lines.lines() {
        text.push_str(&format!("  {line}\n"));
    }
    text
}

fn read(text: &str, reader: &PayloadReader<'_>) -> Result<Spec> {
    let origin = Origin::new("vm.yaml".into(), None, "/vms".into());
    Spec::from_bytes(text.into(), origin, Checks::All, reader)
}

/// The spec of a whole manifest, which lies in `/vms`.
pub fn vm_from(text: &str) -> Result<Spec> {
    read(text, &PayloadReader::NO_FILES)
}

/// The spec of a small manifest with `lines` in its `desired`.
pub fn vm_with(lines: &str) -> Result<Spec> {
    vm_from(&manifest_with(lines))
}

/// Every error and warning that `vm_with(lines)` gives.
pub fn findings(lines: &str) -> String {
    findings_with(lines, &PayloadReader::NO_FILES)
}

/// As `findings`, for a manifest that names payload files.
pub fn findings_with(lines: &str, reader: &PayloadReader<'_>) -> String {
    match read(&manifest_with(lines), reader) {
        Ok(spec) => {
            let warnings: Vec<_> = spec.warnings.iter().map(ToString::to_string).collect();
            warnings.join("\n")
        }
        Err(error) => error.to_string(),
    }
}
