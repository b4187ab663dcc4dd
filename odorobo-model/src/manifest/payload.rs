//! A payload as the manifest gives it: text, a file, a credential, or a list of those.

use std::fmt;
use std::path::PathBuf;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::secret::Secret;
use crate::text::BYTE_ORDER_MARK;
use crate::values::{Invalid, impl_json_schema};

const HOW_TO_WRITE: &str = "write text after `|`, or {file: PATH}, or {credential: NAME}";

/// This message does not quote the key. A cloud-config whose `|` was forgotten parses as such a
/// mapping, and its keys are secret.
const NOT_A_PAYLOAD: Invalid = Invalid {
    cause: "this mapping is not a payload",
    fix: HOW_TO_WRITE,
};
const NESTED_LIST: Invalid = Invalid {
    cause: "a list within a list of parts",
    fix: HOW_TO_WRITE,
};

/// Where a payload's bytes come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Text in the manifest itself.
    Text(Secret),
    /// A file.
    File(PathBuf),
    /// A file in systemd's `$CREDENTIALS_DIRECTORY`.
    Credential(String),
}

/// What the manifest gives for one of the seed's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// One source, whose bytes become the file.
    One(Source),
    /// A list of sources, which are joined as the parts of a MIME message.
    Parts(Vec<Source>),
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(bytes) => {
                let text = str::from_utf8(bytes).map_err(ser::Error::custom)?;
                serializer.serialize_str(text)
            }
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

struct PayloadVisitor;

impl<'de> Visitor<'de> for PayloadVisitor {
    type Value = Payload;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a payload")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Payload, E> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let bytes = Secret::from(text.as_bytes().to_vec());
        Ok(Payload::One(Source::Text(bytes)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Payload, A::Error> {
        let source = match map.next_key::<String>()?.as_deref() {
            Some("file") => Source::File(map.next_value()?),
            Some("credential") => Source::Credential(map.next_value()?),
            _ => return Err(de::Error::custom(NOT_A_PAYLOAD)),
        };
        let has_second_key = map.next_key::<String>()?.is_some();
        if has_second_key {
            return Err(de::Error::custom(NOT_A_PAYLOAD));
        }
        Ok(Payload::One(source))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Payload, A::Error> {
        let mut sources = Vec::new();
        while let Some(item) = list.next_element()? {
            match item {
                Payload::One(source) => sources.push(source),
                Payload::Parts(_) => return Err(de::Error::custom(NESTED_LIST)),
            }
        }
        Ok(Payload::Parts(sources))
    }
}

impl_json_schema!(Source, {
    "oneOf": [
        {"type": "string"},
        {
            "type": "object",
            "properties": {"file": {"type": "string"}},
            "required": ["file"],
            "additionalProperties": false
        },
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
