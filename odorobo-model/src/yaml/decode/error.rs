//! The error that ends one attempt to decode.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

use crate::text::closest;
use crate::yaml::node::Spot;

/// It is boxed, because serde generates a path for it at every field of every type.
#[derive(Debug)]
pub struct DecodeError(pub Box<Fault>);

#[derive(Debug)]
pub struct Fault {
    pub cause: String,
    pub fix: Option<String>,
    /// The field's name, if the fault is that it is missing.
    pub missing_field: Option<&'static str>,
    /// The path and position of the innermost node that failed. serde does not know them, so the
    /// deserializer fills them in.
    pub place: Option<(String, Spot)>,
}

impl DecodeError {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::of(cause.into(), Some(fix.into()))
    }

    fn of(cause: String, fix: Option<String>) -> Self {
        Self(Box::new(Fault {
            cause,
            fix,
            missing_field: None,
            place: None,
        }))
    }
}

impl Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for DecodeError {}

/// serde's own messages quote the value, which may be a secret, so each is replaced.
impl de::Error for DecodeError {
    /// The message's first line is the cause, and what follows it is the fix.
    fn custom<T: Display>(message: T) -> Self {
        let message = message.to_string();
        if let Some((cause, fix)) = message.split_once('\n') {
            return Self::new(cause, fix);
        }
        Self::of(message, None)
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new("the wrong kind of value", format!("write {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new("out of range", format!("write {expected}"))
    }

    fn unknown_variant(word: &str, expected: &'static [&'static str]) -> Self {
        Self::new("an unknown value", suggest(word, expected))
    }

    fn unknown_field(key: &str, expected: &'static [&'static str]) -> Self {
        Self::new("an unknown field in this mapping", suggest(key, expected))
    }

    fn missing_field(field: &'static str) -> Self {
        let mut error = Self::new(
            format!("`{field}` is missing"),
            format!("add `{field}` here"),
        );
        error.0.missing_field = Some(field);
        error
    }
}

/// The fix for a word that is none of those expected.
pub fn suggest(word: &str, expected: &[&'static str]) -> String {
    match closest(word, expected.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", expected.join(", ")),
    }
}
