//! An item of `ssh_authorized_keys` as the manifest gives it: a key, or a file of keys.

use std::fmt;
use std::path::PathBuf;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::values::Invalid;

/// A public key, or a file that has one on each line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, deny_unknown_fields)]
pub enum KeySource {
    /// The key itself.
    Text(String),
    /// A file in the form of `authorized_keys`.
    File {
        /// Its path.
        file: PathBuf,
    },
}

impl<'de> Deserialize<'de> for KeySource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeyVisitor)
    }
}

struct KeyVisitor;

impl<'de> Visitor<'de> for KeyVisitor {
    type Value = KeySource;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key as text, or {file: PATH}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<KeySource, E> {
        if text.contains('\0') {
            return Err(E::custom(Invalid::HOLDS_NUL));
        }
        Ok(KeySource::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<KeySource, A::Error> {
        if map.next_key::<String>()?.as_deref() == Some("file") {
            let file = map.next_value()?;
            if map.next_key::<String>()?.is_none() {
                return Ok(KeySource::File { file });
            }
        }
        Err(de::Error::custom(Invalid {
            cause: "this mapping is not a key",
            fix: "write the key as text, in quotes if it holds \": \"; or write {file: PATH}",
        }))
    }
}
