//! Reads what the commands print and leave behind, and fails where it is absent.

use serde_json::Value;

/// A field that must hold a digest. Two absent fields would compare as equal.
#[track_caller]
pub fn digest(field: &Value) -> &str {
    match field.as_str() {
        Some(text) if text.starts_with("sha256:") => text,
        _ => panic!("{field} is not a digest"),
    }
}
