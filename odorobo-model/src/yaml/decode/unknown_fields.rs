//! Reports the keys of a mapping that its struct has no field for.

use super::error::suggest;
use super::log::FaultLog;
use crate::text::closest;
use crate::values::Invalid;
use crate::yaml::node::{Node, Style, Value, field_path};

/// Says why a field that users may know from elsewhere is not supported, given its parent's path
/// and its key. For any other field it returns `None`.
pub type UnsupportedFields = fn(parent: &str, key: &str) -> Option<Invalid>;

/// Logs each key of `mapping` that is not among `fields`. `path` is the mapping's own.
pub fn log_unknown_fields(
    mapping: &Node,
    path: &str,
    fields: &'static [&'static str],
    unsupported: UnsupportedFields,
    log: &FaultLog<'_>,
) {
    // If an unknown key was meant as one of the fields, that field is not also reported as missing.
    let excuse_if_absent = |field: &str| {
        if mapping.get(field).is_none() {
            log.skip(field_path(path, field));
        }
    };

    let mut follows_block_text = false;
    for (key, value) in mapping.entries().unwrap_or_default() {
        let name = key.text().unwrap_or_default();
        if fields.contains(&name) {
            follows_block_text = may_end_in_block_text(value);
            continue;
        }
        let key_path = field_path(path, name);

        if let Some(Invalid { cause, fix }) = unsupported(path, name) {
            // A null asks for nothing, so there is nothing to refuse.
            if !value.is_null() {
                log.add(&key_path, key.spot(), cause.into(), Some(fix.into()));
                for field in fields {
                    excuse_if_absent(field);
                }
            }
            continue;
        }

        let meant = closest(name, fields.iter().copied());
        let fix = suggest(name, fields);
        if follows_block_text && meant.is_none() {
            // The key may be a badly indented line of a secret payload, so it is not named.
            let fix = format!("indent it if it belongs to the text above; or {fix}");
            log.add(path, key.spot(), "unknown field".into(), Some(fix));
        } else {
            log.add(&key_path, key.spot(), "unknown field".into(), Some(fix));
        }
        if let Some(field) = meant {
            excuse_if_absent(field);
        }
    }
}

/// Whether the last thing written in `node` may be text after `|` or `>`. Merges change the order
/// of a mapping's entries, so any of its values may be the last.
fn may_end_in_block_text(node: &Node) -> bool {
    match &node.value {
        Value::Scalar(_, style) => matches!(style, Style::Literal | Style::Folded),
        Value::Removed => false,
        Value::List(items) => items.last().is_some_and(may_end_in_block_text),
        Value::Map(entries) => entries
            .iter()
            .any(|(_, value)| may_end_in_block_text(value)),
    }
}
