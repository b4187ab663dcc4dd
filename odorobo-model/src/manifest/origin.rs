//! Where a manifest came from, and where in it each field stands.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::diagnostic::{Place, Position};
use crate::yaml::{Node, Style, Value, field_path};

#[derive(Debug)]
pub struct Origin {
    /// What messages call the file.
    pub name: String,
    /// Where it can be read again; nowhere, for a pipe.
    pub path: Option<PathBuf>,
    /// Where its relative paths start.
    pub folder: PathBuf,
    /// For a `|` block, also the number of blank lines above its position, which is that of its first text.
    fields: HashMap<String, (Position, Option<usize>)>,
}

impl Origin {
    pub fn new(name: String, path: Option<PathBuf>, folder: PathBuf) -> Self {
        Self {
            name,
            path,
            folder,
            fields: HashMap::new(),
        }
    }

    /// Notes the position of every field, so that the tree and its copy of the payloads can go.
    pub(super) fn index(&mut self, node: &Node, path: String) {
        match &node.value {
            Value::Scalar(..) => {}
            Value::List(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.index(item, format!("{path}[{index}]")));
            }
            Value::Map(entries) => {
                entries.iter().for_each(|(key, value)| {
                    self.index(value, field_path(&path, key.text().unwrap_or("")))
                });
            }
        }
        let block = node.text().filter(|_| node.style() == Some(Style::Literal));
        self.fields.insert(
            path,
            (
                node.at,
                block.map(|text| text.len() - text.trim_start_matches('\n').len()),
            ),
        );
    }

    /// The place of `field`, or of the nearest field around it that was written.
    pub fn place(&self, field: &str) -> Place {
        let mut around =
            std::iter::successors(Some(field), |path| Some(&path[..path.rfind(['.', '['])?]));
        let position = around
            .find_map(|path| self.fields.get(path))
            .map(|(position, _)| *position);
        Place {
            file: self.name.clone(),
            position,
            field: field.to_owned(),
        }
    }

    /// The place of `within` in the text of `field`: exact for a `|` block, and otherwise the field's own.
    pub fn place_within(&self, field: &str, within: Position) -> Place {
        let mut place = self.place(field);
        if let Some((start, Some(blank))) = self.fields.get(field) {
            place.position = Some(Position {
                line: start.line + within.line.saturating_sub(1 + blank),
                column: start.column + within.column - 1,
            });
        }
        place
    }

    pub fn place_at(&self, position: Option<Position>) -> Place {
        Place {
            file: self.name.clone(),
            position,
            field: String::new(),
        }
    }

    /// Makes a path absolute, as the manifest means it.
    pub fn resolve(&self, path: &mut PathBuf) {
        *path = self.folder.join(&path).components().collect();
    }
}
