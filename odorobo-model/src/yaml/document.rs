//! The options and the results of the parser.

use super::node::Node;
use crate::diagnostic::Position;

/// Which rules a text is read by, and how much of it is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// YAML 1.2, for manifests.
    Manifest,
    /// For files that cloud-init reads: what its parser, PyYAML, refuses is refused too.
    Guest,
    /// As `Guest`, but the tree is only an *outline*: long scalars are cut short, and so are long
    /// lists at the top level. A large payload then costs little memory.
    GuestOutline,
}

/// How many bytes of a scalar an outline keeps, at least. The longest SSH key fits.
pub const OUTLINE_SCALAR_BYTES: usize = 8192;

/// How many items of a top-level list an outline keeps.
pub const OUTLINE_ITEMS: usize = 1000;

/// A function that is called with each item that an outline leaves out of a top-level list. Its
/// first argument is the list's key.
pub type OnDroppedItem<'a> = &'a mut dyn FnMut(&str, &Node);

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
