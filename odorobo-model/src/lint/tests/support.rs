//! Checks one payload, and judges what is found in it.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::seed::PayloadReader;
use crate::testing::findings_with;

/// A whole public key.
pub const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHslZ7a0QWEZei9jYQ0IxfES3KuIrbdRTDRcFhAUubbB";

/// What is found in `payload`, when it is the file `/F`. `other_field` goes into `cloud_init` too.
pub fn found_in(field: &str, payload: impl AsRef<[u8]>, other_field: &str) -> String {
    let payload = payload.as_ref();
    let reader = PayloadReader {
        read_file: &|_, _| Ok(payload.to_vec()),
        credentials: None,
    };
    let lines = format!(
        "networks:
  - {{id: a, mac_address: '52:54:00:12:34:56'}}
  - {{id: b, mac_address: '02:00:00:00:00:aa'}}
cloud_init:
  {field}: {{file: /F}}
  {other_field}"
    );
    findings_with(&lines, &reader)
}

#[track_caller]
pub fn assert_clean(field: &str, payload: impl AsRef<[u8]>) {
    assert_eq!(found_in(field, payload, ""), "");
}

#[track_caller]
pub fn assert_error(field: &str, payload: impl AsRef<[u8]>, expected: &str) {
    assert_one_finding(&found_in(field, payload, ""), "error: ", expected);
}

#[track_caller]
pub fn assert_warning(field: &str, payload: impl AsRef<[u8]>, expected: &str) {
    assert_one_finding(&found_in(field, payload, ""), "warning: ", expected);
}

/// Asserts that user-data which is a cloud-config with this body draws exactly one warning.
#[track_caller]
pub fn assert_warns(body: &str, expected: &str) {
    assert_warning("user_data", config(body), expected);
}

#[track_caller]
pub fn assert_one_finding(found: &str, severity: &str, expected: &str) {
    assert!(found.starts_with(severity), "{found}");
    assert!(found.contains(expected), "{found}");
    // One finding takes a line for its cause and a line for its fix.
    assert_eq!(found.lines().count(), 2, "{found}");
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A cloud-config with this body.
pub fn config(body: &str) -> String {
    format!("#cloud-config\n{body}\n")
}
