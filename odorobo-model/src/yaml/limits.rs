//! The limits that keep a text from taking too much memory, time or stack.
//!
//! A few aliases can stand for a huge tree, so each counts as all that it would expand to.

use super::document::{Dialect, ParseError};
use crate::diagnostic::Position;
use crate::text::MIB;

const MAX_DEPTH: usize = 64;
/// The most nodes in a document. In an outline, nodes within lists do not count towards this.
pub const MAX_STORED_NODES: usize = 100_000;
/// The most nodes in an outline, with the items of its lists.
const MAX_OUTLINE_NODES: usize = 1_500_000;
/// The most text in all scalars together.
const MAX_TEXT_BYTES: usize = 64 * MIB;

/// How large a node is, with its aliases expanded.
#[derive(Clone, Copy)]
pub struct Extent {
    pub nodes: usize,
    pub text_bytes: usize,
    /// The levels of lists and mappings. A scalar has none.
    pub depth: usize,
}

impl Extent {
    pub const EMPTY_COLLECTION: Self = Self {
        nodes: 1,
        text_bytes: 0,
        depth: 1,
    };

    pub fn of_scalar(text: &str) -> Self {
        Self {
            nodes: 1,
            text_bytes: text.len(),
            depth: 0,
        }
    }

    /// Grows the extent of a list or mapping by one of its children.
    pub fn add_child(&mut self, child: Self) {
        self.nodes += child.nodes;
        self.text_bytes += child.text_bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// How much of each limit a document has used so far.
#[derive(Default)]
pub struct Usage {
    nodes: usize,
    text_bytes: usize,
    /// The nodes that count towards [`MAX_STORED_NODES`]. An alias counts as one.
    pub stored_nodes: usize,
}

impl Usage {
    /// Counts a node that stands inside `nesting` lists and mappings, and fails past any limit.
    pub fn count(
        &mut self,
        extent: Extent,
        nesting: usize,
        dialect: Dialect,
        at: Position,
    ) -> Result<(), ParseError> {
        self.nodes += extent.nodes;
        self.text_bytes += extent.text_bytes;
        self.stored_nodes += 1;

        if nesting + extent.depth > MAX_DEPTH {
            return Err(too_deep(at));
        }
        let max_nodes = match dialect {
            Dialect::GuestOutline => MAX_OUTLINE_NODES,
            Dialect::Manifest | Dialect::Guest => MAX_STORED_NODES,
        };
        if self.nodes > max_nodes {
            let limit = format!("{max_nodes} YAML nodes, with aliases expanded");
            return Err(too_large(at, &limit));
        }
        if self.stored_nodes > MAX_STORED_NODES {
            let limit = format!("{MAX_STORED_NODES} YAML nodes outside lists");
            return Err(too_large(at, &limit));
        }
        if self.text_bytes > MAX_TEXT_BYTES {
            let mebibytes = MAX_TEXT_BYTES / MIB;
            let limit = format!("{mebibytes} MiB of text, with aliases expanded");
            return Err(too_large(at, &limit));
        }
        Ok(())
    }
}

pub fn too_deep(at: Position) -> ParseError {
    ParseError {
        at,
        cause: format!("nested deeper than the limit of {MAX_DEPTH} levels"),
        fix: "flatten the structure",
    }
}

fn too_large(at: Position, limit: &str) -> ParseError {
    ParseError {
        at,
        cause: format!("past the limit of {limit}"),
        fix: "use fewer nodes or aliases",
    }
}
