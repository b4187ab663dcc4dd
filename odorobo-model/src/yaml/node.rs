//! The tree that a YAML text is parsed into.

use std::sync::Arc;

use crate::diagnostic::Position;

/// A value, and where it stands in the text.
#[derive(Clone)]
pub struct Node {
    /// Where the value starts.
    pub at: Position,
    /// The value itself.
    pub value: Value,
    /// A checksum of the whole value, including any part that an outline leaves out. Comments and
    /// layout do not affect it.
    pub checksum: u32,
    /// The file that the value is written in, for a tree that is merged from several files.
    pub file: FileIndex,
}

/// One of the files that a tree is merged from. A tree that has just been parsed is in file 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileIndex(pub u32);

/// A position in one of the files that a tree is merged from.
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    /// The file.
    pub file: FileIndex,
    /// The line and column.
    pub at: Position,
}

/// What a node holds. Clones share their contents, so an alias costs no copy.
#[derive(Clone)]
pub enum Value {
    /// Text, and how it was written.
    Scalar(Arc<String>, Style),
    /// A list of items.
    List(Arc<Vec<Node>>),
    /// Keys with their values. Every key is a scalar.
    Map(Arc<Vec<(Node, Node)>>),
    /// A key's value that `null` has removed in a merge. The key stays, so that a misspelt one is
    /// still reported.
    Removed,
}

/// How a scalar was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Without quotes or a tag.
    Plain,
    /// In quotes, or after a tag.
    Quoted,
    /// As a block after `|`, whose lines are the file's lines.
    Literal,
    /// As a block after `>`, whose lines are joined.
    Folded,
}

impl Node {
    /// The text of a scalar.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    /// The text of an unquoted scalar.
    pub fn plain(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, Style::Plain) => Some(text),
            _ => None,
        }
    }

    /// Whether the value is written as null, or not written at all.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Removed)
            || matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Whether nothing at all is written after the key, as in `vsock:`.
    pub(crate) fn is_bare_key(&self) -> bool {
        self.plain() == Some("")
    }

    /// The value of a scalar that is one of YAML 1.1's words for true and false.
    pub fn boolean(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    /// The items of a list.
    pub fn items(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// The items of a list. Any other value counts as a list of one item.
    pub(crate) fn items_or_self(&self) -> &[Node] {
        self.items().unwrap_or(std::slice::from_ref(self))
    }

    /// The keys and values of a mapping.
    pub fn entries(&self) -> Option<&[(Node, Node)]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The value of `key` in a mapping. If the key is repeated, the last counts, as in PyYAML.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let entries = self.entries()?;
        let (_, value) = entries.iter().rfind(|(name, _)| name.text() == Some(key))?;
        Some(value)
    }

    /// The file and the position at which it starts.
    pub(crate) fn spot(&self) -> Spot {
        Spot {
            file: self.file,
            at: self.at,
        }
    }

    /// A node that stands in the same place, and has another value.
    pub(crate) fn with_value(&self, value: Value) -> Self {
        Self { value, ..*self }
    }

    /// The same tree, with each node marked as written in `file`.
    pub(crate) fn in_file(&self, file: FileIndex) -> Self {
        let value = match &self.value {
            Value::Scalar(..) | Value::Removed => self.value.clone(),
            Value::List(items) => Value::List(Arc::new(
                items.iter().map(|item| item.in_file(file)).collect(),
            )),
            Value::Map(entries) => {
                let mark = |(key, value): &(Node, Node)| (key.in_file(file), value.in_file(file));
                Value::Map(Arc::new(entries.iter().map(mark).collect()))
            }
        };
        Self {
            value,
            file,
            ..*self
        }
    }

    /// How many nodes the tree has, and how many bytes of text, with its aliases expanded.
    pub(crate) fn expanded_size(&self) -> (usize, usize) {
        let mut nodes = 1;
        let mut bytes = self.text().map_or(0, str::len);
        let entries = self.entries().unwrap_or_default().iter();
        let keys_and_values = entries.flat_map(|(key, value)| [key, value]);
        for child in keys_and_values.chain(self.items().unwrap_or_default()) {
            let (child_nodes, child_bytes) = child.expanded_size();
            nodes += child_nodes;
            bytes += child_bytes;
        }
        (nodes, bytes)
    }
}

/// The path of a mapping's field, such as `desired.storage`. The root's own path is empty.
pub fn field_path(parent: &str, key: &str) -> String {
    if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}

/// The path of a list's item, such as `desired.storage[0]`.
pub fn item_path(list: &str, index: usize) -> String {
    format!("{list}[{index}]")
}
