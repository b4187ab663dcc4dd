//! Turns the bytes of a manifest or a fragment into a tree.

use crate::diagnostic::{Diagnostic, Error, Place, Position, Result};
use crate::text;
use crate::yaml::{self, Dialect, Node};

/// Parses one file, which messages call `name`.
pub(super) fn parse_tree(bytes: Vec<u8>, name: &str) -> Result<Node> {
    let place = |position| Place {
        file: name.to_owned(),
        position: Some(position),
        field: String::new(),
    };
    let text = text::decode(bytes).map_err(|line| {
        Error::invalid("this line is neither UTF-8 nor UTF-16")
            .fix("save the file as UTF-8")
            .at(place(Position { line, column: 1 }))
    })?;
    let document = yaml::parse(&text, Dialect::Manifest).map_err(|error| {
        Error::invalid(error.cause)
            .fix(error.fix)
            .at(place(error.at))
    })?;

    let mut errors = Vec::new();
    for &position in &document.duplicates {
        let error = Diagnostic::error("this key is repeated").fix("keep one");
        errors.push(error.at(place(position)));
    }
    Error::check(errors)?;
    Ok(document.root)
}

/// Whether a file is meant as a manifest, which a top-level `api_version` shows. A file that does
/// not parse counts as one if it has that word anywhere, so that a broken manifest is reported and
/// not skipped.
pub fn is_manifest(bytes: &[u8]) -> bool {
    const KEY: &str = "api_version";
    let text = text::decode(bytes.to_vec());
    let text = text.unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned());
    if !text.contains(KEY) {
        return false;
    }
    if text.lines().any(|line| line.starts_with("api_version:")) {
        return true;
    }
    match yaml::parse(&text, Dialect::Manifest) {
        Ok(document) => document.root.get(KEY).is_some(),
        // A template of user-data need not parse, and may well hold the word.
        Err(_) => !text.starts_with("## template:") && !text.starts_with("#cloud-config"),
    }
}
