//! Turns a manifest's bytes into its types.

use super::model::Manifest;
use super::origin::Origin;
use super::rules;
use crate::diagnostic::{Diagnostic, Error, Position, Result};
use crate::text;
use crate::yaml::{self, Dialect};

/// Parses YAML or JSON, and notes in `origin` where each field stands.
pub fn parse(bytes: Vec<u8>, origin: &mut Origin) -> Result<Manifest> {
    let text = text::decode(bytes).map_err(|line| {
        let place = origin.place_at(Some(Position { line, column: 1 }));
        Error::invalid("this line is neither UTF-8 nor UTF-16")
            .fix("save the file as UTF-8")
            .at(place)
    })?;
    let document = yaml::parse(&text, Dialect::Manifest).map_err(|fault| {
        Error::invalid(fault.cause)
            .fix(fault.fix)
            .at(origin.place_at(Some(fault.at)))
    })?;
    drop(text);
    let repeated = |at| {
        Diagnostic::error("this key is repeated")
            .fix("keep one")
            .at(origin.place_at(Some(at)))
    };
    Error::check(document.duplicates.into_iter().map(repeated).collect())?;
    origin.index(&document.root, String::new());
    rules::check_version(&document.root, origin)?;
    yaml::decode(&document.root, &origin.name, rules::refusal)
}
