//! Finds the SSH public keys that a seed gives to its guest.
//!
//! cloud-init adds keys and never removes one, so a key that leaves the manifest must be revoked or
//! reported.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};

use super::gzip::unpack;
use super::limit::MAX_PAYLOAD;
use super::parts::Part;
use crate::diagnostic::Diagnostic;
use crate::values::Digest;

/// The most keys that are taken from the payloads of one seed.
const MAX_KEYS: usize = 1000;

/// The name of every type of key holds one of these.
const KEY_TYPES: [&str; 2] = ["ssh-", "ecdsa-"];

/// A key's base64 starts like this, because its first bytes are the high bytes of a small length.
const DATA_START: &str = " AAAA";

/// A set of public keys, by their fingerprints as `ssh-keygen -l` prints them. The comment of a key
/// from `ssh_authorized_keys` is kept too. That of a key from a payload is not, because payloads
/// are secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKeys(BTreeMap<String, String>);

impl PublicKeys {
    /// The keys of `ssh_authorized_keys`.
    pub fn of_lines(lines: &[String]) -> Self {
        let mut keys = Self::default();
        for line in lines {
            // The options before a key may also hold " AAAA", so data that follows a key type is
            // preferred.
            let typed = starts_of_keys(line).next();
            if let Some(start) = typed.or_else(|| line.find(DATA_START)) {
                let (data, comment) = split_data(&line[start + 1..]);
                keys.0.insert(fingerprint(data), comment.trim().to_owned());
            }
        }
        keys
    }

    /// Adds the keys that stand in the payloads' text.
    pub(crate) fn add_from(&mut self, parts: &[Part<'_>]) {
        let mut bytes_left = 2 * MAX_PAYLOAD;
        for part in parts {
            let limit = bytes_left.min(MAX_PAYLOAD);
            let Ok(bytes) = unpack(&part.bytes, limit) else {
                // It may have been unpacked up to the limit. Later payloads can still hold keys.
                bytes_left -= limit;
                continue;
            };
            bytes_left = bytes_left.saturating_sub(bytes.len());
            let text = str::from_utf8(&bytes).unwrap_or_default();
            if text.contains(DATA_START) {
                for line in text.lines() {
                    self.add_from_line(line);
                }
            }
        }
    }

    fn add_from_line(&mut self, line: &str) {
        // `ed25519_public` and its like are the guest's own host keys.
        if line.trim_start().starts_with('#') || line.contains("_public:") {
            return;
        }
        for start in starts_of_keys(line) {
            if self.0.len() < MAX_KEYS {
                let (data, _) = split_data(&line[start + 1..]);
                self.0.entry(fingerprint(data)).or_default();
            }
        }
    }

    /// Adds the keys that `other` has.
    pub fn add(&mut self, other: &Self) {
        for (fingerprint, comment) in &other.0 {
            let known = self.0.entry(fingerprint.clone()).or_default();
            if !comment.is_empty() {
                known.clone_from(comment);
            }
        }
    }

    /// Drops the keys that `other` lacks.
    pub fn keep_only(&mut self, other: &Self) {
        self.0
            .retain(|fingerprint, _| other.0.contains_key(fingerprint));
    }

    /// The keys that `other` lacks.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.0
            .retain(|fingerprint, _| !other.0.contains_key(fingerprint));
        rest
    }

    /// The keys that have a comment, and so come from `ssh_authorized_keys`.
    #[must_use]
    pub fn with_comments(&self) -> Self {
        let mut keys = self.clone();
        keys.0.retain(|_, comment| !comment.is_empty());
        keys
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fingerprint of each key.
    pub fn fingerprints(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// Warns of the keys that a guest was given, and that its manifest no longer has.
    pub fn warning_if_removed(&self, in_manifest: &Self) -> Option<Diagnostic> {
        let removed = self.without(in_manifest);
        if removed.is_empty() {
            return None;
        }
        let message = format!(
            "an SSH key that was removed from the manifest still has access, \
             since cloud-init only adds keys: {removed}"
        );
        let fix = "`ch-odorobo apply --live` has the agent revoke a key of `ssh_authorized_keys`; \
            or delete it from authorized_keys in the guest, and then run `ch-odorobo apply --forget-removed-keys`";
        Some(Diagnostic::warning(message).fix(fix))
    }
}

impl Display for PublicKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = Vec::new();
        for (fingerprint, comment) in &self.0 {
            if comment.is_empty() {
                names.push(fingerprint.clone());
            } else {
                names.push(format!("{fingerprint} ({comment})"));
            }
        }
        f.write_str(&names.join(", "))
    }
}

/// The offset of each space that stands between a key's type and its data.
fn starts_of_keys(line: &str) -> impl Iterator<Item = usize> {
    let follows_type = |start: &usize| {
        let word = line[..*start].rsplit(' ').next().unwrap_or_default();
        KEY_TYPES.iter().any(|name| word.contains(name))
    };
    line.match_indices(DATA_START)
        .map(|(start, _)| start)
        .filter(follows_type)
}

/// Splits text into the base64 at its start, without any padding, and what follows that.
fn split_data(text: &str) -> (&str, &str) {
    let is_past_end = |c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/';
    let (data, rest) = text.split_at(text.find(is_past_end).unwrap_or(text.len()));
    (data, rest.trim_start_matches('='))
}

fn fingerprint(data: &str) -> String {
    // Data that does not decode is hashed as text, so that different broken keys still get
    // different fingerprints.
    let bytes = BASE64.decode(data).unwrap_or_else(|_| data.into());
    format!(
        "SHA256:{}",
        BASE64.encode(Digest::of(&bytes).prefix::<32>())
    )
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::manifest::Origin;
    use crate::seed::PayloadReader;
    use crate::spec::{Checks, Spec};

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHslZ7a0QWEZei9jYQ0IxfES3KuIrbdRTDRcFhAUubbB";

    #[test]
    fn a_damaged_payload_does_not_hide_the_keys_of_a_later_one() {
        let manifest = format!(
            "api_version: 1
desired:
  metadata: {{name: a}}
  compute: {{vcpus: 1, memory_bytes: 1GiB}}
  cloud_init:
    user_data: {{file: damaged.gz}}
    unchecked: [user_data]
    vendor_data: |
      #cloud-config
      ssh_authorized_keys: [{KEY}]
"
        );
        let reader = PayloadReader {
            read_file: &|_: &Path, _| Ok(b"\x1f\x8b damaged".to_vec()),
            credentials: None,
        };
        let origin = Origin::new("a.yaml".into(), None, "/".into());
        let spec = Spec::from_bytes(manifest.into(), origin, Checks::All, &reader).unwrap();
        assert_eq!(spec.public_keys, PublicKeys::of_lines(&[KEY.to_owned()]));
    }
}
