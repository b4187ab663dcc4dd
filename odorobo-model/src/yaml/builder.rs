//! Builds the tree from the parser's events, resolving aliases and `<<` merges.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crc32fast::Hasher;
use granit_parser::{Event, ScalarStyle, Tag};

use super::document::{
    Dialect, Document, OUTLINE_ITEMS, OUTLINE_SCALAR_BYTES, OnDroppedItem, ParseError,
};
use super::limits::{Extent, Usage};
use super::node::{FileIndex, Node, Style, Value};
use super::pyyaml;
use crate::diagnostic::Position;

/// The most repeated keys that a document records. The same limit holds for numeric MAC addresses.
const MAX_NOTED: usize = 20;
/// The anchor id that the parser gives a node without an anchor.
const NO_ANCHOR: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CollectionKind {
    List,
    Map,
}

/// A list or mapping that has started and not yet ended.
struct OpenCollection {
    kind: CollectionKind,
    at: Position,
    anchor_id: usize,
    /// A list's items, or a mapping's keys and values in turn.
    children: Vec<Node>,
    extent: Extent,
    /// The checksum of its children so far.
    checksum: Hasher,
    /// How many nodes were in memory before its first child.
    stored_at_start: usize,
}

impl OpenCollection {
    fn expects_key(&self) -> bool {
        self.kind == CollectionKind::Map && self.children.len().is_multiple_of(2)
    }
}

/// Takes the parser's events in order, and makes a [`Document`] of them.
pub struct TreeBuilder<'a> {
    dialect: Dialect,
    on_dropped_item: OnDroppedItem<'a>,
    document: Document,
    document_has_started: bool,
    /// The collections around the next node, outermost first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, (Node, Extent)>,
    usage: Usage,
    /// How many nodes were in memory when the last anchor was stored. An anchor keeps its nodes in
    /// memory even if their list is dropped, so the count never falls below this.
    stored_at_last_anchor: usize,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(dialect: Dialect, on_dropped_item: OnDroppedItem<'a>) -> Self {
        let null = Node {
            at: Position { line: 1, column: 1 },
            value: Value::Scalar(Arc::default(), Style::Plain),
            checksum: 0,
            file: FileIndex::default(),
        };
        Self {
            dialect,
            on_dropped_item,
            document: Document {
                root: null,
                duplicates: Vec::new(),
                numeric_macs: Vec::new(),
            },
            document_has_started: false,
            open: Vec::new(),
            anchors: HashMap::new(),
            usage: Usage::default(),
            stored_at_last_anchor: 0,
        }
    }

    pub fn finish(self) -> Document {
        self.document
    }

    pub fn add_event(&mut self, event: Event<'_>, at: Position) -> Result<(), ParseError> {
        match event {
            Event::DocumentStart { .. } => self.start_document(at),
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                self.check_tag(tag.as_deref(), at)?;
                let style = match style {
                    ScalarStyle::Plain { .. } if tag.is_none() => Style::Plain,
                    ScalarStyle::Literal { .. } => Style::Literal,
                    ScalarStyle::Folded { .. } => Style::Folded,
                    _ => Style::Quoted,
                };
                self.add_scalar(value, style, anchor_id, at)
            }
            Event::Alias { anchor_id, .. } => self.add_alias(anchor_id, at),
            Event::SequenceStart { anchor_id, tag, .. } => {
                self.check_tag(tag.as_deref(), at)?;
                self.start_collection(CollectionKind::List, anchor_id, at)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                self.check_tag(tag.as_deref(), at)?;
                self.start_collection(CollectionKind::Map, anchor_id, at)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end_collection(),
            _ => Ok(()),
        }
    }

    fn start_document(&mut self, at: Position) -> Result<(), ParseError> {
        if self.document_has_started {
            return Err(ParseError {
                at,
                cause: "a second YAML document starts here".into(),
                fix: "keep one document in a file: remove this `---`",
            });
        }
        self.document_has_started = true;
        Ok(())
    }

    fn check_tag(&self, tag: Option<&Tag>, at: Position) -> Result<(), ParseError> {
        let Some(tag) = tag else {
            return Ok(());
        };
        let is_known = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
            Some("str" | "int" | "float" | "bool" | "map" | "seq") => true,
            Some("null" | "binary" | "timestamp" | "set" | "omap" | "pairs" | "python/unicode") => {
                self.dialect != Dialect::Manifest
            }
            _ => tag.original() == "!",
        };
        if !is_known {
            return Err(ParseError {
                at,
                cause: "an unknown YAML tag".into(),
                fix: "put a value that starts with ! in quotes",
            });
        }
        Ok(())
    }

    fn add_scalar(
        &mut self,
        text: Cow<'_, str>,
        style: Style,
        anchor_id: usize,
        at: Position,
    ) -> Result<(), ParseError> {
        if style == Style::Plain
            && pyyaml::is_numeric_mac(&text)
            && self.document.numeric_macs.len() < MAX_NOTED
        {
            self.document.numeric_macs.push(at);
        }
        let extent = Extent::of_scalar(&text);
        self.count(extent, at)?;
        // The checksum covers whether the scalar is quoted, because quotes turn a number into text.
        let mut checksum = Hasher::new_with_initial(u32::from(style == Style::Plain));
        checksum.update(text.as_bytes());

        let kept = if self.dialect == Dialect::GuestOutline && text.len() > OUTLINE_SCALAR_BYTES {
            text.chars().take(OUTLINE_SCALAR_BYTES).collect()
        } else {
            text.into_owned()
        };
        let node = Node {
            at,
            value: Value::Scalar(Arc::new(kept), style),
            checksum: checksum.finalize(),
            file: FileIndex::default(),
        };
        self.attach(node, anchor_id, extent)
    }

    fn add_alias(&mut self, anchor_id: usize, at: Position) -> Result<(), ParseError> {
        // The parser has already refused unknown anchors. So if this anchor is not stored, its node
        // is still open, and the alias is inside it.
        let Some((node, extent)) = self.anchors.get(&anchor_id).cloned() else {
            return Err(ParseError {
                at,
                cause: "an alias inside its own anchor".into(),
                fix: "remove the alias",
            });
        };
        self.count(extent, at)?;
        self.attach(node, NO_ANCHOR, extent)
    }

    fn start_collection(
        &mut self,
        kind: CollectionKind,
        anchor_id: usize,
        at: Position,
    ) -> Result<(), ParseError> {
        self.count(Extent::EMPTY_COLLECTION, at)?;
        self.open.push(OpenCollection {
            kind,
            at,
            anchor_id,
            children: Vec::new(),
            extent: Extent::EMPTY_COLLECTION,
            checksum: Hasher::new(),
            stored_at_start: self.usage.stored_nodes,
        });
        Ok(())
    }

    fn end_collection(&mut self) -> Result<(), ParseError> {
        let Some(ended) = self.open.pop() else {
            return Ok(());
        };
        let value = match ended.kind {
            CollectionKind::List => Value::List(Arc::new(ended.children)),
            CollectionKind::Map => Value::Map(Arc::new(self.make_entries(ended.children)?)),
        };
        let node = Node {
            at: ended.at,
            value,
            checksum: ended.checksum.finalize(),
            file: FileIndex::default(),
        };
        self.attach(node, ended.anchor_id, ended.extent)
    }

    fn count(&mut self, extent: Extent, at: Position) -> Result<(), ParseError> {
        self.usage.count(extent, self.open.len(), self.dialect, at)
    }

    /// Puts a finished node into the collection around it, or makes it the root.
    fn attach(&mut self, node: Node, anchor_id: usize, extent: Extent) -> Result<(), ParseError> {
        if anchor_id != NO_ANCHOR {
            self.anchors.insert(anchor_id, (node.clone(), extent));
            self.stored_at_last_anchor = self.usage.stored_nodes;
        }
        let Some(parent) = self.open.last_mut() else {
            self.document.root = node;
            return Ok(());
        };
        if parent.expects_key() && node.text().is_none() {
            return Err(ParseError {
                at: node.at,
                cause: "a list or mapping is used as a key".into(),
                fix: "put a value that starts with {{ or [ in quotes",
            });
        }
        parent.extent.add_child(extent);
        // A CRC over CRCs in their own byte order would let an edit in one child cancel another's.
        parent.checksum.update(&node.checksum.to_be_bytes());
        if parent.kind == CollectionKind::Map || self.dialect != Dialect::GuestOutline {
            parent.children.push(node);
            return Ok(());
        }
        // In an outline, the items of lists do not count as stored nodes. They count only towards
        // the larger limit on all nodes.
        self.usage.stored_nodes = parent.stored_at_start.max(self.stored_at_last_anchor);
        self.add_item_to_outline(node);
        Ok(())
    }

    /// Adds an item to the open list, unless that is a top-level list which is already full.
    fn add_item_to_outline(&mut self, item: Node) {
        match self.open.as_mut_slice() {
            [root, list]
                if root.kind == CollectionKind::Map && list.children.len() >= OUTLINE_ITEMS =>
            {
                let key = root.children.last().and_then(Node::text);
                (self.on_dropped_item)(key.unwrap_or_default(), &item);
            }
            [.., list] => list.children.push(item),
            [] => {}
        }
    }

    /// Pairs keys with values, notes repeated keys, and carries out `<<` merges.
    ///
    /// A mapping's own keys win over merged ones, and an earlier merge wins over a later one.
    fn make_entries(&mut self, children: Vec<Node>) -> Result<Vec<(Node, Node)>, ParseError> {
        let (pairs, _) = children.as_chunks::<2>();
        let mut seen_keys = HashSet::with_capacity(pairs.len());
        let mut entries = Vec::with_capacity(pairs.len());
        let mut merges = Vec::new();
        for [key, value] in pairs {
            if key.plain() == Some("<<") {
                merges.push((key.at, value));
                continue;
            }
            let is_repeated = !seen_keys.insert(key.text());
            if is_repeated && self.document.duplicates.len() < MAX_NOTED {
                self.document.duplicates.push(key.at);
            }
            entries.push((key.clone(), value.clone()));
        }

        if entries.len() > seen_keys.len() && self.dialect != Dialect::Manifest {
            drop_shadowed(&mut entries);
        }

        for (at, merged) in merges {
            // `<<` takes one mapping, or a list of them.
            for mapping in merged.items_or_self() {
                let Some(merged_entries) = mapping.entries() else {
                    return Err(ParseError {
                        at,
                        cause: "`<<` merges only mappings".into(),
                        fix: "give it a mapping",
                    });
                };
                for (key, value) in merged_entries {
                    if seen_keys.insert(key.text()) {
                        entries.push((key.clone(), value.clone()));
                    }
                }
            }
        }
        Ok(entries)
    }
}

/// Keeps only the last entry for each key, as the guest does.
fn drop_shadowed(entries: &mut Vec<(Node, Node)>) {
    let mut later_keys = HashSet::new();
    entries.reverse();
    entries.retain(|(key, _)| later_keys.insert(key.text().map(str::to_owned)));
    entries.reverse();
}
