//! What the parser is asked for, and what it returns.

use super::node::Node;
use crate::diagnostic::Position;

/// Which rules a text is read by, and how much of it is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// YAML 1.2, for manifests.
    Manifest,
    /// For files that cloud-init reads: what its parser, PyYAML, refuses is refused too.
    Guest,
    /// As `Guest`, but lists are left empty and long scalars are cut short, so that a large
    /// payload costs little memory.
    GuestOutline,
}

/// A parsed text.
pub struct Document {
    /// The top node. It is null if the text is empty.
    pub root: Node,
    /// Keys that repeat an earlier one in their mapping.
    pub duplicates: Vec<Position>,
    /// Unquoted MAC addresses that YAML 1.1 reads as base-60 numbers.
    pub numeric_macs: Vec<Position>,
}

/// Says that a text is not YAML, or is past a limit.
#[derive(Debug)]
pub struct ParseError {
    /// Where parsing stopped.
    pub at: Position,
    /// What is wrong.
    pub cause: String,
    /// What the user can do about it.
    pub fix: &'static str,
}
