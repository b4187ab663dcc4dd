//! Prints one field of a command's JSON, for scripts that have no JSON parser.

use odorobo_model::diagnostic::{Context, Error, Result};
use serde::Serialize;
use serde_json::Value;

use crate::output;

/// Prints the field at `path`, which is keys and list indexes with dots between them.
///
/// Text is printed without quotes, null as an empty line, and any other value as JSON.
pub fn print(report: &impl Serialize, path: &str) -> Result<()> {
    let json = serde_json::to_value(report).cannot("write JSON")?;
    match find(&json, path)? {
        Value::Null => output::line(""),
        Value::String(text) => output::line(text),
        other => output::json(other),
    }
}

fn find<'a>(json: &'a Value, path: &str) -> Result<&'a Value> {
    let mut value = json;
    for step in path.split('.') {
        let child = match value {
            // The fields of a section that is null are null too.
            Value::Null => return Ok(value),
            Value::Array(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
            _ => value.get(step),
        };
        let Some(child) = child else {
            let message = format!("there is no field `{path}`");
            return Err(Error::not_found(message).fix(fix_for_missing(step, value)));
        };
        value = child;
    }
    Ok(value)
}

/// The fix for a `step` that `parent` lacks, which lists what `parent` has instead.
fn fix_for_missing(step: &str, parent: &Value) -> String {
    match parent {
        Value::Object(fields) => {
            let keys: Vec<&str> = fields.keys().map(String::as_str).collect();
            format!("in place of `{step}`, write one of: {}", keys.join(", "))
        }
        Value::Array(items) => {
            let length = items.len();
            format!("in place of `{step}`, write an index below the list's length, {length}")
        }
        _ => format!("end the path before `{step}`"),
    }
}
