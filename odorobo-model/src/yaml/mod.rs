//! YAML and JSON as a tree that remembers the position of each node, within fixed limits.
//!
//! [`parse()`] builds the tree, and [`decode()`] turns it into serde types. Scalars stay text in
//! the tree, so its reader decides what `no` or `007` means. No message from this module quotes a
//! value from its input.

mod builder;
mod decode;
mod document;
mod guest_type;
mod limits;
mod node;
mod parse;
mod pyyaml;

pub use decode::{UnsupportedFields, decode};
pub use document::{
    Dialect, Document, OUTLINE_ITEMS, OUTLINE_SCALAR_BYTES, OnDroppedItem, ParseError,
};
pub use guest_type::GuestType;
pub use node::{FileIndex, Node, Spot, Style, Value, field_path, item_path};
pub use parse::{parse, parse_every_item};
