//! Parses a payload as the guest would, with the checks that hold for YAML in any seed file.

use super::findings::{PAYLOAD_START, PartFindings};
use super::ignored::explain_encoding;
use crate::diagnostic::Position;
use crate::seed::{Kind, classify};
use crate::text::{is_utf16, line_of};
use crate::yaml::{self, Dialect, Node};

/// Returns the payload's root node, or `None` after reporting why it does not parse.
pub fn parse(bytes: &[u8], dialect: Dialect, findings: &mut PartFindings<'_, '_>) -> Option<Node> {
    parse_every_item(bytes, dialect, findings, |_, _, _| {})
}

/// As [`parse`]. `check_item` is given each item that an outline leaves out, with its list's key.
pub fn parse_every_item<'a>(
    bytes: &[u8],
    dialect: Dialect,
    findings: &mut PartFindings<'a, '_>,
    check_item: impl Fn(&str, &Node, &mut PartFindings<'a, '_>),
) -> Option<Node> {
    let text = as_utf8(bytes, findings)?;
    let mut on_dropped_item = |key: &str, item: &Node| check_item(key, item, findings);
    let document = match yaml::parse_every_item(text, dialect, &mut on_dropped_item) {
        Ok(document) => document,
        Err(error) => {
            findings.error(error.at, &error.cause, error.fix);
            return None;
        }
    };
    for at in document.duplicates {
        findings.warning(
            at,
            "this key is repeated, and the guest keeps only the last",
            "merge the two",
        );
    }
    for at in document.numeric_macs {
        findings.warning(
            at,
            "the guest reads this MAC address as a base-60 number",
            "put it in quotes",
        );
    }
    Some(document.root)
}

/// As [`parse`], for meta-data and network-config, which cannot be templates.
pub fn parse_refusing_templates(
    bytes: &[u8],
    dialect: Dialect,
    findings: &mut PartFindings<'_, '_>,
) -> Option<Node> {
    if classify(bytes) == Some(Kind::Jinja) {
        findings.error(
            PAYLOAD_START,
            "cloud-init renders templates only in user-data and vendor-data",
            "write plain YAML",
        );
        return None;
    }
    parse(bytes, dialect, findings)
}

fn as_utf8<'a>(bytes: &'a [u8], findings: &mut PartFindings<'_, '_>) -> Option<&'a str> {
    let line = match str::from_utf8(bytes) {
        // ASCII text in UTF-16 is valid UTF-8 too, with a NUL beside each character.
        Ok(_) if is_utf16(bytes) => 1,
        Ok(text) => return Some(text),
        Err(error) => line_of(bytes, error.valid_up_to()),
    };
    findings.add_error(Position { line, column: 1 }, explain_encoding(bytes));
    None
}
