//! Where a manifest came from, and where in it each field stands.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::cloud_init::KEYS_FIELD;
use crate::diagnostic::{Place, Position};
use crate::yaml::{FileIndex, Node, Spot, Style, Value, field_path, item_path};

/// Where a manifest came from. Once it is parsed, this also knows the position of each field.
#[derive(Clone, Debug)]
pub struct Origin {
    /// What messages call the file.
    pub name: String,
    /// Where it can be read again. A manifest from a pipe has no path.
    pub path: Option<PathBuf>,
    /// Where its relative paths start. It is absolute, and has no symbolic links.
    pub folder: PathBuf,
    /// Where each line of `ssh_authorized_keys` is written, once its files have been read.
    pub(crate) key_places: Vec<KeyPlace>,
    /// The fragments that it extends. The first has the file index 1.
    fragments: Vec<SourceFile>,
    fields: HashMap<String, FieldPosition>,
}

/// Where a line of `ssh_authorized_keys` is written.
#[derive(Clone, Debug)]
pub(crate) struct KeyPlace {
    pub place: Place,
    pub is_in_key_file: bool,
}

/// A fragment that a manifest extends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// What messages call it.
    pub name: String,
    /// Where its relative paths start. It is absolute, and has no symbolic links.
    pub folder: PathBuf,
}

#[derive(Clone, Debug)]
struct FieldPosition {
    /// Where the value starts. For text after `|`, that is its first line that is not blank.
    start: Spot,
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
            key_places: Vec::new(),
            fragments: Vec::new(),
            fields: HashMap::new(),
        }
    }

    pub(super) fn add_fragment(&mut self, fragment: SourceFile) -> FileIndex {
        self.fragments.push(fragment);
        FileIndex(u32::try_from(self.fragments.len()).unwrap_or(u32::MAX))
    }

    /// The fragments that the manifest extends, directly or through others.
    pub fn fragments(&self) -> &[SourceFile] {
        &self.fragments
    }

    /// What messages call each file, by its index.
    pub(super) fn file_names(&self) -> Vec<&str> {
        let fragments = self.fragments.iter().map(|fragment| fragment.name.as_str());
        std::iter::once(self.name.as_str())
            .chain(fragments)
            .collect()
    }

    /// Returns `None` for the manifest's own file.
    fn fragment(&self, file: FileIndex) -> Option<&SourceFile> {
        self.fragments.get(file.0.checked_sub(1)? as usize)
    }

    /// The fragment that wrote `field`, unless the manifest itself did.
    pub(crate) fn fragment_with(&self, field: &str) -> Option<&SourceFile> {
        self.fragment(self.fields.get(field)?.start.file)
    }

    /// Forgets the positions of a list's items. Call this after replacing the items.
    pub(crate) fn forget_items_of(&mut self, list: &str) {
        let prefix = format!("{list}[");
        self.fields.retain(|field, _| !field.starts_with(&prefix));
    }

    /// Records the position of `node` and of all that is in it. The tree, which holds a copy of
    /// every inline payload, can then be dropped.
    pub(super) fn record_positions(&mut self, node: &Node, path: String) {
        let mut leading_blank_lines = None;
        match &node.value {
            Value::Scalar(text, Style::Literal) => {
                leading_blank_lines = Some(text.chars().take_while(|&c| c == '\n').count());
            }
            Value::Scalar(..) | Value::Removed => {}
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
            start: node.spot(),
            leading_blank_lines,
        };
        self.fields.insert(path, position);
    }

    /// The place of `field`, in the file that it is written in. If the field is not written
    /// anywhere, the position is that of the nearest enclosing field that is.
    pub fn place(&self, field: &str) -> Place {
        match self.nearest_spot(field) {
            Some(spot) => self.place_of_spot(spot, field),
            None => Place {
                field: field.to_owned(),
                ..self.place_at(None)
            },
        }
    }

    pub(super) fn place_of_spot(&self, spot: Spot, field: &str) -> Place {
        let name = self
            .fragment(spot.file)
            .map_or(&self.name, |fragment| &fragment.name);
        Place {
            file: name.clone(),
            position: Some(spot.at),
            field: field.to_owned(),
        }
    }

    /// The place to report for a fault of a disk or a NIC that is usually caused by its field
    /// `key`. That is the place of the item, unless the field is written in another file than the
    /// item.
    pub(crate) fn place_of_item(&self, item: &str, key: &str) -> Place {
        let of_item = self.place(item);
        let of_key = self.place(&field_path(item, key));
        if of_key.file == of_item.file {
            of_item
        } else {
            of_key
        }
    }

    /// The place of a line of `ssh_authorized_keys`, which may be in a key file.
    pub(crate) fn place_of_key(&self, index: usize) -> Place {
        match self.key_places.get(index) {
            Some(key) => key.place.clone(),
            None => self.place(KEYS_FIELD),
        }
    }

    fn nearest_spot(&self, mut path: &str) -> Option<Spot> {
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
    pub(crate) fn place_within(&self, field: &str, within: Position) -> Place {
        let mut place = self.place(field);
        if let Some(position) = self.fields.get(field)
            && let Some(blank_lines) = position.leading_blank_lines
        {
            let lines_below_start = within.line.saturating_sub(1 + blank_lines);
            place.position = Some(Position {
                line: position.start.at.line + lines_below_start,
                column: position.start.at.column + within.column - 1,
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

    /// Makes the path in `field` absolute. A relative one starts at the file that wrote it.
    pub fn resolve(&self, field: &str, path: &Path) -> PathBuf {
        let file = self.fields.get(field).map(|position| position.start.file);
        self.resolve_in(file.unwrap_or_default(), path)
    }

    /// Makes a relative path start at the folder of `file`, and removes its `.` components.
    ///
    /// A leading `..` is resolved too, so that the result does not depend on a folder that the path
    /// only passes through. This needs no lookup, because the folder's path has no symbolic links.
    pub(super) fn resolve_in(&self, file: FileIndex, path: &Path) -> PathBuf {
        let mut folder = match self.fragment(file) {
            Some(fragment) => fragment.folder.as_path(),
            None => self.folder.as_path(),
        };
        let mut rest = path.strip_prefix(".").unwrap_or(path);
        while let Ok(below) = rest.strip_prefix("..") {
            folder = folder.parent().unwrap_or(folder);
            rest = below;
        }
        folder.join(rest).components().collect()
    }
}
