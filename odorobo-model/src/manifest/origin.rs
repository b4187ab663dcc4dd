//! Where a manifest came from, and where in it each field stands.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::diagnostic::{Place, Position};
use crate::yaml::{Node, Style, Value, field_path, item_path};

/// Where a manifest came from. Once it is parsed, this also knows the position of each field.
#[derive(Clone, Debug)]
pub struct Origin {
    /// What messages call the file.
    pub name: String,
    /// Where it can be read again. A manifest from a pipe has no path.
    pub path: Option<PathBuf>,
    /// Where its relative paths start. It is absolute, and has no links.
    pub folder: PathBuf,
    fields: HashMap<String, FieldPosition>,
}

#[derive(Clone, Debug)]
struct FieldPosition {
    /// Where the value starts. For text after `|`, that is its first line that is not blank.
    start: Position,
    /// For text after `|`, how many blank lines it has above `start`. Other values have `None`.
    leading_blank_lines: Option<usize>,
}

impl Origin {
    /// The origin of a manifest that is not parsed yet.
    pub fn new(name: String, path: Option<PathBuf>, folder: PathBuf) -> Self {
        Self {
            name,
            path,
            folder,
            fields: HashMap::new(),
        }
    }

    /// Records the position of `node` and of all that is in it. The tree, which holds a copy of
    /// every inline payload, can then be dropped.
    pub(super) fn record_positions(&mut self, node: &Node, path: String) {
        let mut leading_blank_lines = None;
        match &node.value {
            Value::Scalar(text, Style::Literal) => {
                leading_blank_lines = Some(text.chars().take_while(|&c| c == '\n').count());
            }
            Value::Scalar(..) => {}
            Value::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.record_positions(item, item_path(&path, index));
                }
            }
            Value::Map(entries) => {
                for (key, value) in entries.iter() {
                    let key = key.text().unwrap_or_default();
                    self.record_positions(value, field_path(&path, key));
                }
            }
        }
        let position = FieldPosition {
            start: node.at,
            leading_blank_lines,
        };
        self.fields.insert(path, position);
    }

    /// The place of `field`. If it is not written, the position is that of the nearest field
    /// around it that is.
    pub fn place(&self, field: &str) -> Place {
        Place {
            file: self.name.clone(),
            position: self.nearest_position(field),
            field: field.to_owned(),
        }
    }

    fn nearest_position(&self, mut path: &str) -> Option<Position> {
        loop {
            if let Some(position) = self.fields.get(path) {
                return Some(position.start);
            }
            let (parent, _) = path.rsplit_once(['.', '['])?;
            path = parent;
        }
    }

    /// The place of the position `within` the text of `field`.
    ///
    /// It is exact for text after `|`. For any other it is the place of the field itself.
    pub fn place_within(&self, field: &str, within: Position) -> Place {
        let mut place = self.place(field);
        if let Some(position) = self.fields.get(field)
            && let Some(blank_lines) = position.leading_blank_lines
        {
            let lines_below_start = within.line.saturating_sub(1 + blank_lines);
            place.position = Some(Position {
                line: position.start.line + lines_below_start,
                column: position.start.column + within.column - 1,
            });
        }
        place
    }

    /// A place in the manifest that belongs to no field.
    pub fn place_at(&self, position: Option<Position>) -> Place {
        Place {
            file: self.name.clone(),
            position,
            field: String::new(),
        }
    }

    /// Makes a relative path start at the manifest's folder, and removes its `.` components.
    ///
    /// Any `..` at its start is resolved too, so that the path does not depend on a folder that it
    /// only passes through. That is exact, because `folder` has no links.
    pub fn resolve(&self, path: &mut PathBuf) {
        let mut folder = self.folder.as_path();
        let mut rest = path.strip_prefix(".").unwrap_or(path);
        while let Ok(below) = rest.strip_prefix("..") {
            folder = folder.parent().unwrap_or(folder);
            rest = below;
        }
        *path = folder.join(rest).components().collect();
    }
}
