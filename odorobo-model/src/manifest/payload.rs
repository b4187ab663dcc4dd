//! A payload as the manifest gives it: text, a file, a credential, or a list of those.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

#[cfg(feature = "schema")]
use crate::values::schema;

/// A payload's bytes. They are shared rather than copied, and `Debug` does not show them.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<Vec<u8>>);

impl Secret {
    /// Copies the bytes only if they are still shared.
    pub fn into_bytes(self) -> Vec<u8> {
        Arc::unwrap_or_clone(self.0)
    }
}

impl From<Vec<u8>> for Secret {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(bytes))
    }
}

impl std::ops::Deref for Secret {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({} bytes)", self.len())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Text(Secret),
    File(PathBuf),
    /// A file in systemd's `$CREDENTIALS_DIRECTORY`.
    Credential(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    One(Source),
    Parts(Vec<Source>),
}

const FORMS: &str = "write text after `|`, or {file: PATH}, or {credential: NAME}";

struct PayloadVisitor;

impl<'de> Visitor<'de> for PayloadVisitor {
    type Value = Payload;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a payload")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Payload, E> {
        Ok(Payload::One(Source::Text(
            text.trim_start_matches('\u{feff}')
                .as_bytes()
                .to_vec()
                .into(),
        )))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Payload, A::Error> {
        // The keys are not named: a cloud-config that lacks its `|` ends up here.
        let not_a_payload =
            || A::Error::custom(format_args!("this mapping is not a payload\n{FORMS}"));
        let source = match map.next_key::<String>()?.as_deref() {
            Some("file") => Source::File(map.next_value()?),
            Some("credential") => Source::Credential(map.next_value()?),
            _ => return Err(not_a_payload()),
        };
        map.next_key::<String>()?
            .map_or(Ok(Payload::One(source)), |_| Err(not_a_payload()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Payload, A::Error> {
        let mut parts = Vec::new();
        while let Some(part) = list.next_element()? {
            match part {
                Payload::One(source) => parts.push(source),
                Payload::Parts(_) => {
                    return Err(A::Error::custom(format_args!(
                        "a list within a list of parts\n{FORMS}"
                    )));
                }
            }
        }
        Ok(Payload::Parts(parts))
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => str::from_utf8(text)
                .map_err(serde::ser::Error::custom)?
                .serialize(serializer),
            Self::File(path) => serializer.collect_map([("file", path)]),
            Self::Credential(name) => serializer.collect_map([("credential", name)]),
        }
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::One(source) => source.serialize(serializer),
            Self::Parts(sources) => sources.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PayloadVisitor)
    }
}

#[cfg(feature = "schema")]
schema!(Source, {
    "oneOf": [
        {"type": "string", "minLength": 1},
        {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"], "additionalProperties": false},
        {
            "type": "object",
            "properties": {"credential": {"type": "string"}},
            "required": ["credential"],
            "additionalProperties": false
        }
    ]
});

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Payload {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Payload".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let source = generator.subschema_for::<Source>();
        schemars::json_schema!({
            "description": "Text, {file: PATH}, {credential: NAME}, or a list of those, joined as MIME parts.",
            "anyOf": [source, {"type": "array", "items": source, "minItems": 1}]
        })
    }
}
