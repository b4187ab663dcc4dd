//! YAML and JSON as a tree that remembers where each node stood, within fixed limits.
//!
//! Scalars stay text: what `no` or `007` means is for the reader of the tree to say. No message from
//! this module quotes its input.

mod decode;
mod parse;
mod pyyaml;

use std::sync::Arc;

pub use decode::{Refusal, decode};
pub use parse::parse;

use crate::diagnostic::Position;

/// Whose reading of the text counts, and how much of it to keep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Manifest,
    /// What PyYAML refuses is refused too.
    Guest,
    /// As `Guest`, but lists are left empty and long scalars are cut, so a large payload costs little memory.
    GuestOutline,
}

pub struct Document {
    pub root: Node,
    /// Keys that repeat an earlier one in their mapping.
    pub duplicates: Vec<Position>,
    /// Unquoted MAC addresses that YAML 1.1 reads as base-60 numbers.
    pub numeric_macs: Vec<Position>,
}

/// Text that is not YAML, or is past a limit.
#[derive(Debug)]
pub struct Fault {
    pub at: Position,
    pub cause: String,
    pub fix: &'static str,
}

#[derive(Clone)]
pub struct Node {
    pub at: Position,
    pub value: Value,
}

/// Cheap to clone, which is all that an alias does.
#[derive(Clone)]
pub enum Value {
    Scalar(Arc<String>, Style),
    List(Arc<Vec<Node>>),
    /// Every key is a scalar.
    Map(Arc<Vec<(Node, Node)>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Quoted,
    /// `|`: its lines are the file's lines.
    Literal,
    Folded,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    /// The text of an unquoted scalar.
    pub fn plain(&self) -> Option<&str> {
        self.text().filter(|_| self.style() == Some(Style::Plain))
    }

    pub fn style(&self) -> Option<Style> {
        match self.value {
            Value::Scalar(_, style) => Some(style),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// The value by YAML 1.1's words for true and false.
    pub fn boolean(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn entries(&self) -> Option<&[(Node, Node)]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The value of the last entry with this key, which is the one that PyYAML keeps.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()?
            .iter()
            .rev()
            .find(|(name, _)| name.text() == Some(key))
            .map(|(_, value)| value)
    }
}

/// The path of a mapping's field.
pub fn field_path(parent: &str, key: &str) -> String {
    if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}
