//! Builds the tree from granit-parser's events, counting what aliases would expand to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Tag};

use super::{Dialect, Document, Fault, Node, Style, Value, pyyaml};
use crate::diagnostic::Position;

const MAX_DEPTH: usize = 64;
/// Nodes in the tree at one time.
const MAX_HELD: usize = 100_000;
/// Nodes in a payload, with its aliases expanded. A manifest has `MAX_HELD`.
const MAX_PAYLOAD_NODES: usize = 1_500_000;
/// Text in all scalars, with aliases expanded.
const MAX_TEXT: usize = 64 << 20;
/// How many findings of one kind are worth reporting.
const MAX_FINDINGS: usize = 20;

pub fn parse(text: &str, dialect: Dialect) -> Result<Document, Fault> {
    let mut builder = Builder::new(dialect);
    let mut tabs = (dialect != Dialect::Manifest).then(|| pyyaml::Tabs::new(text));
    if dialect != Dialect::Manifest {
        pyyaml::check_characters(text)?;
    }
    for event in Parser::new_from_str(text) {
        let (mut event, span) = event.map_err(|error| syntax_fault(&error, text))?;
        // The parser makes up a `~` where nothing was written.
        if let Event::Scalar {
            value,
            style: ScalarStyle::Plain { .. },
            ..
        } = &mut event
            && value == "~"
            && !text
                .get(span.start.byte_offset().unwrap_or(0)..)
                .is_some_and(|rest| rest.starts_with('~'))
        {
            *value = "".into();
        }
        if let (Some(tabs), Event::Scalar { style, .. }) = (&mut tabs, &event)
            && !matches!(style, ScalarStyle::Plain { .. })
        {
            tabs.allow(span.start.byte_offset().unwrap_or(0)..span.end.byte_offset().unwrap_or(0))?;
        }
        builder.take(event, position(&span.start))?;
    }
    tabs.map(|mut tabs| tabs.allow(text.len()..text.len()))
        .transpose()?;
    Ok(builder.document)
}

fn position(marker: &Marker) -> Position {
    Position {
        line: marker.line(),
        column: marker.col() + 1,
    }
}

fn syntax_fault(error: &ScanError, text: &str) -> Fault {
    let at = position(error.marker());
    // What comes along when text is copied from a web page. The parser stumbles on that line or the next.
    let near = |test: fn(&str) -> bool| {
        text.lines()
            .skip(at.line.saturating_sub(2))
            .take(2)
            .any(test)
    };
    let (cause, fix) = match error.kind() {
        _ if near(|line| line.starts_with("```")) => {
            ("a Markdown fence".into(), "remove the lines of backticks")
        }
        _ if near(|line| line.contains('\u{a0}')) => (
            "a no-break space".into(),
            "replace it with an ordinary space",
        ),
        ErrorKind::RecursionLimitExceeded => return too_deep(at),
        // The parser's own text would quote the character.
        ErrorKind::UnexpectedCharacter { .. } => (
            "a character that cannot stand here".into(),
            "put the value in quotes",
        ),
        ErrorKind::UnknownAnchor => (
            "an alias with no anchor".into(),
            "put a value that starts with * in quotes",
        ),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation => (error.info(), "indent with spaces"),
        _ => (
            error.info(),
            "check the indentation and the quotes here; a value that holds \": \" needs quotes",
        ),
    };
    Fault {
        at,
        cause: format!("not valid YAML: {cause}"),
        fix,
    }
}

fn too_deep(at: Position) -> Fault {
    Fault {
        at,
        cause: format!("nested deeper than the limit of {MAX_DEPTH} levels"),
        fix: "flatten the structure",
    }
}

/// What a node would take with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    text: usize,
    depth: usize,
}

/// A list or mapping that has not ended yet.
struct Open {
    at: Position,
    is_map: bool,
    anchor: usize,
    children: Vec<Node>,
    total_before: Weight,
    depth: usize,
    held_before: usize,
}

struct Builder {
    dialect: Dialect,
    document: Document,
    documents: usize,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Weight)>,
    total: Weight,
    held: usize,
    /// `held` when the last anchor was stored: those nodes stay, whatever becomes of their list.
    pinned: usize,
}

impl Builder {
    fn new(dialect: Dialect) -> Self {
        let root = Node {
            at: Position { line: 1, column: 1 },
            value: Value::Scalar(Arc::default(), Style::Plain),
        };
        Self {
            dialect,
            document: Document {
                root,
                duplicates: Vec::new(),
                numeric_macs: Vec::new(),
            },
            documents: 0,
            open: Vec::new(),
            anchors: HashMap::new(),
            total: Weight::default(),
            held: 0,
            pinned: 0,
        }
    }

    fn take(&mut self, event: Event<'_>, at: Position) -> Result<(), Fault> {
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::DocumentStart { .. } => {
                self.documents += 1;
                if self.documents > 1 {
                    let cause = "a second YAML document starts here".into();
                    return Err(Fault {
                        at,
                        cause,
                        fix: "keep one document in a file: remove this `---`",
                    });
                }
            }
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
                let macs = &mut self.document.numeric_macs;
                if style == Style::Plain
                    && pyyaml::is_numeric_mac(&value)
                    && macs.len() < MAX_FINDINGS
                {
                    macs.push(at);
                }
                let weight = Weight {
                    nodes: 1,
                    text: value.len(),
                    depth: 0,
                };
                self.count(weight, at)?;
                let cut = self.dialect == Dialect::GuestOutline && value.len() > 256;
                let text = if cut {
                    value.chars().take(256).collect()
                } else {
                    value.into_owned()
                };
                self.add(
                    Node {
                        at,
                        value: Value::Scalar(Arc::new(text), style),
                    },
                    anchor_id,
                    weight,
                )?;
            }
            Event::Alias { anchor_id, .. } => {
                let Some((node, weight)) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(Fault {
                        at,
                        cause: "an alias inside its own anchor".into(),
                        fix: "remove the alias",
                    });
                };
                self.count(weight, at)?;
                self.add(node, 0, weight)?;
            }
            Event::SequenceStart { anchor_id, tag, .. }
            | Event::MappingStart { anchor_id, tag, .. } => {
                self.check_tag(tag.as_deref(), at)?;
                let total_before = self.total;
                self.count(
                    Weight {
                        nodes: 1,
                        text: 0,
                        depth: 1,
                    },
                    at,
                )?;
                let (anchor, children, held_before) = (anchor_id, Vec::new(), self.held);
                self.open.push(Open {
                    at,
                    is_map,
                    anchor,
                    children,
                    total_before,
                    depth: 1,
                    held_before,
                });
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close()?,
            _ => {}
        }
        Ok(())
    }

    fn check_tag(&self, tag: Option<&Tag>, at: Position) -> Result<(), Fault> {
        let Some(tag) = tag else { return Ok(()) };
        let guest = self.dialect != Dialect::Manifest;
        let known = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
            Some("str" | "int" | "float" | "bool" | "map" | "seq") => true,
            Some("null" | "binary" | "timestamp" | "set" | "omap" | "pairs" | "python/unicode") => {
                guest
            }
            _ => tag.original() == "!",
        };
        let fix = "put a value that starts with ! in quotes";
        if known {
            Ok(())
        } else {
            Err(Fault {
                at,
                cause: "an unknown YAML tag".into(),
                fix,
            })
        }
    }

    fn count(&mut self, weight: Weight, at: Position) -> Result<(), Fault> {
        self.total.nodes += weight.nodes;
        self.total.text += weight.text;
        self.held += 1;
        let max_nodes = if self.dialect == Dialect::GuestOutline {
            MAX_PAYLOAD_NODES
        } else {
            MAX_HELD
        };
        let limit = if self.open.len() + weight.depth > MAX_DEPTH {
            return Err(too_deep(at));
        } else if self.total.nodes > max_nodes {
            format!("{max_nodes} YAML nodes, with aliases expanded")
        } else if self.held > MAX_HELD {
            format!("{MAX_HELD} YAML nodes outside lists")
        } else if self.total.text > MAX_TEXT {
            format!("{} MiB of text, with aliases expanded", MAX_TEXT >> 20)
        } else {
            return Ok(());
        };
        Err(Fault {
            at,
            cause: format!("past the limit of {limit}"),
            fix: "use fewer nodes or aliases",
        })
    }

    fn add(&mut self, node: Node, anchor: usize, weight: Weight) -> Result<(), Fault> {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), weight));
            self.pinned = self.held;
        }
        let Some(parent) = self.open.last_mut() else {
            self.document.root = node;
            return Ok(());
        };
        parent.depth = parent.depth.max(weight.depth + 1);
        if parent.is_map && parent.children.len() % 2 == 0 && node.text().is_none() {
            let fix = "put a value that starts with {{ or [ in quotes";
            return Err(Fault {
                at: node.at,
                cause: "a list or mapping is used as a key".into(),
                fix,
            });
        }
        if !parent.is_map && self.dialect == Dialect::GuestOutline {
            self.held = parent.held_before.max(self.pinned);
        } else {
            parent.children.push(node);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Fault> {
        let Some(open) = self.open.pop() else {
            return Ok(());
        };
        let value = if open.is_map {
            Value::Map(Arc::new(self.entries(open.children)?))
        } else {
            Value::List(Arc::new(open.children))
        };
        let before = open.total_before;
        let weight = Weight {
            nodes: self.total.nodes - before.nodes,
            text: self.total.text - before.text,
            depth: open.depth,
        };
        self.add(Node { at: open.at, value }, open.anchor, weight)
    }

    /// Pairs keys with values, notes repeated keys, and carries out `<<` merges.
    fn entries(&mut self, children: Vec<Node>) -> Result<Vec<(Node, Node)>, Fault> {
        let (pairs, _) = children.as_chunks();
        let (merges, own): (Vec<_>, Vec<_>) =
            pairs.iter().partition(|[key, _]| key.plain() == Some("<<"));
        let mut seen = HashSet::with_capacity(own.len());
        let mut entries = Vec::with_capacity(own.len());
        for [key, value] in own {
            if !seen.insert(key.text()) && self.document.duplicates.len() < MAX_FINDINGS {
                self.document.duplicates.push(key.at);
            }
            entries.push((key.clone(), value.clone()));
        }
        for [key, value] in merges {
            for source in value.items().unwrap_or(std::slice::from_ref(value)) {
                let fault = || Fault {
                    at: key.at,
                    cause: "`<<` merges only mappings".into(),
                    fix: "give it a mapping",
                };
                let merged = source.entries().ok_or_else(fault)?;
                entries.extend(
                    merged
                        .iter()
                        .filter(|(key, _)| seen.insert(key.text()))
                        .cloned(),
                );
            }
        }
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(text: &str, dialect: Dialect) -> String {
        parse(text, dialect)
            .err()
            .map(|fault| fault.cause)
            .unwrap_or_default()
    }

    #[test]
    fn own_keys_win_over_merged_ones() {
        let root = parse("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", Dialect::Manifest)
            .unwrap()
            .root;
        let b = root.get("b").unwrap();
        assert_eq!(
            (b.get("x").unwrap().text(), b.get("y").unwrap().text()),
            (Some("1"), Some("3"))
        );
    }

    #[test]
    fn what_a_web_page_leaves_behind_is_named() {
        assert!(cause("```yaml\na: b\n```", Dialect::Manifest).contains("Markdown fence"));
        assert!(cause("a: b\nc:\u{a0}d\ne: f", Dialect::Manifest).contains("no-break space"));
    }

    #[test]
    fn limits_hold_through_aliases() {
        let laughs: String = (1..12)
            .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
            .collect();
        let tower: String = (1..70)
            .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
            .collect();
        let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(70));
        for dialect in [Dialect::Manifest, Dialect::GuestOutline] {
            assert!(cause(&format!("a0: &a0 x\n{laughs}"), dialect).contains("YAML nodes"));
            assert!(cause(&format!("a0: &a0 x\n{tower}"), dialect).contains("64 levels"));
            assert!(cause(&"[".repeat(100_000), dialect).contains("64 levels"));
            assert!(cause(&wide, dialect).contains("64 MiB"));
            assert!(cause("&a [*a]", dialect).contains("its own anchor"));
        }
    }

    #[test]
    fn an_outline_takes_long_lists_and_still_sees_into_them() {
        let text = format!("a:\n{}- {{k: 1, k: 2}}", "- x\n".repeat(MAX_HELD + 1));
        let document = parse(&text, Dialect::GuestOutline).unwrap();
        assert_eq!(
            document.duplicates,
            [Position {
                line: MAX_HELD + 3,
                column: 10
            }]
        );
    }

    #[test]
    fn guests_refuse_what_pyyaml_refuses() {
        for (text, refused) in [
            ("a:\tb", true),
            ("a: b\t\n", true),
            ("a: b\tc", true),
            ("a: \x1b", true),
            ("a: !secret b", true),
            ("a: {{ b }}", true),
            ("a: b\n---\nc: d", true),
            ("a: \"b\tc\" # d\te", false),
            ("a: |\n  \tb\n  c\td\n", false),
            ("a: !!binary aGk=", false),
        ] {
            assert_eq!(!cause(text, Dialect::Guest).is_empty(), refused, "{text:?}");
        }
    }
}
