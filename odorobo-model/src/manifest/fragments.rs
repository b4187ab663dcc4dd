//! Finds and reads the fragments that a manifest extends, within fixed limits. A fragment is a file
//! with part of a manifest, which other files name in `extends`.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::origin::{Origin, SourceFile};
use super::text_file::parse_tree;
use crate::diagnostic::{Error, Result};
use crate::text::MIB;
use crate::yaml::Node;

/// How long a chain of fragments may be, in which each extends the next.
const MAX_DEPTH: usize = 16;
const MAX_FRAGMENTS: usize = 256;
/// The limits on all of a manifest's fragments together. They equal the limits on one manifest.
const MAX_BYTES: usize = 40 * MIB;
const MAX_NODES: usize = 100_000;

/// The paths of the fields that identify a manifest or its VM, and that a fragment must not have.
const NOT_IN_A_FRAGMENT: [&[&str]; 3] =
    [&["api_version"], &["id"], &["desired", "metadata", "name"]];

/// Reads a file, or fails with `FileTooLarge` if it has more bytes than the limit given.
pub type ReadFile<'a> = dyn Fn(&Path, usize) -> io::Result<Vec<u8>> + Sync + 'a;

/// How fragments are reached. The caller does the reading, so that this crate opens no file.
#[derive(Clone, Copy)]
pub struct FragmentReader<'a> {
    /// Reads one file.
    pub read_file: &'a ReadFile<'a>,
    /// Gives the path of a file that exists, without links.
    pub real_path: &'a dyn Fn(&Path) -> PathBuf,
}

/// Reads every fragment that `root` extends, directly or through others, and adds each to `origin`.
///
/// In the result, a fragment comes before any that extends it. A fragment that is reached in two
/// ways appears once.
pub(super) fn read_all(
    root: &Node,
    origin: &mut Origin,
    reader: FragmentReader<'_>,
) -> Result<Vec<Node>> {
    let mut collector = Collector {
        being_read: Vec::from_iter(origin.path.clone()),
        finished: Vec::new(),
        trees: Vec::new(),
        bytes_left: MAX_BYTES,
        nodes_left: MAX_NODES,
        origin,
        reader,
    };
    collector.add_extended_by(root, 1)?;
    Ok(collector.trees)
}

struct Collector<'a> {
    /// The files that are being read, each extended by the one before it.
    being_read: Vec<PathBuf>,
    /// The fragments that have been read in full.
    finished: Vec<PathBuf>,
    trees: Vec<Node>,
    bytes_left: usize,
    nodes_left: usize,
    origin: &'a mut Origin,
    reader: FragmentReader<'a>,
}

impl Collector<'_> {
    /// Adds the fragments in the `extends` of `tree`. `depth` is their depth, which is 1 for those
    /// that the manifest itself names.
    fn add_extended_by(&mut self, tree: &Node, depth: usize) -> Result<()> {
        let Some(extends) = tree.get("extends").filter(|node| !node.is_null()) else {
            return Ok(());
        };
        for item in extends.items_or_self() {
            let place = self.origin.place_of_spot(item.spot(), "extends");
            self.add(item, depth).map_err(|error| error.at(place))?;
        }
        Ok(())
    }

    fn add(&mut self, item: &Node, depth: usize) -> Result<()> {
        let written = item.text().unwrap_or_default();
        if item.is_null() || written.is_empty() || written.contains(['\0', '\n']) {
            return Err(Error::invalid("this is not a path")
                .fix("write a fragment's path, or a list of such paths"));
        }
        let path = self.origin.resolve_in(item.file, Path::new(written));
        let real_path = (self.reader.real_path)(&path);
        if self.finished.contains(&real_path) {
            return Ok(());
        }
        self.check_no_cycle(&real_path)?;
        if depth > MAX_DEPTH {
            let message = format!("fragments are nested deeper than the limit of {MAX_DEPTH}");
            return Err(Error::invalid(message).fix("list several in one `extends` instead"));
        }
        if self.origin.fragments().len() >= MAX_FRAGMENTS {
            return Err(past_the_limit(&format!("{MAX_FRAGMENTS} files")));
        }

        let tree = self.read(&path, &real_path)?;
        self.check_is_fragment(&tree)?;
        self.being_read.push(real_path);
        self.add_extended_by(&tree, depth + 1)?;
        self.finished.extend(self.being_read.pop());
        self.trees.push(tree);
        Ok(())
    }

    fn check_no_cycle(&self, path: &Path) -> Result<()> {
        let Some(start) = self.being_read.iter().position(|earlier| earlier == path) else {
            return Ok(());
        };
        let mut cycle = String::new();
        for file in &self.being_read[start..] {
            cycle.push_str(&format!("{} -> ", file.display()));
        }
        let message = format!("`extends` runs in a cycle: {cycle}{}", path.display());
        Err(Error::invalid(message).fix("remove one of those steps"))
    }

    fn read(&mut self, path: &Path, real_path: &Path) -> Result<Node> {
        let bytes = (self.reader.read_file)(path, self.bytes_left)
            .map_err(|cause| explain_read_error(path, &cause))?;
        let Some(name) = real_path.to_str() else {
            let message = format!(
                "the path of {} is not UTF-8, which the VMM needs",
                path.display()
            );
            return Err(Error::invalid(message).fix("rename it"));
        };
        let file_size = bytes.len();
        let tree = parse_tree(bytes, name)?;
        self.count_towards_limits(&tree, file_size)?;

        let index = self.origin.add_fragment(SourceFile {
            name: name.to_owned(),
            folder: real_path.with_file_name(""),
        });
        Ok(tree.in_file(index))
    }

    /// Aliases can make a tree larger than its file, so the larger of the two sizes counts.
    fn count_towards_limits(&mut self, tree: &Node, file_size: usize) -> Result<()> {
        let (nodes, text_bytes) = tree.expanded_size();
        let bytes = file_size.max(text_bytes);
        if bytes > self.bytes_left {
            return Err(too_many_bytes());
        }
        if nodes > self.nodes_left {
            return Err(past_the_limit(&format!("{MAX_NODES} YAML nodes")));
        }
        self.bytes_left -= bytes;
        self.nodes_left -= nodes;
        Ok(())
    }

    fn check_is_fragment(&self, tree: &Node) -> Result<()> {
        if tree.entries().is_none() {
            return Err(
                Error::invalid("this fragment is empty, or is not a mapping")
                    .fix("a fragment has `desired`, `extends` or both")
                    .at(self.origin.place_of_spot(tree.spot(), "")),
            );
        }
        for keys in NOT_IN_A_FRAGMENT {
            if let Some(node) = keys.iter().try_fold(tree, |node, key| node.get(key)) {
                let fix = "remove it here; to build on a VM, move what both share into a fragment";
                return Err(
                    Error::invalid("a fragment has no `api_version`, `id` or name")
                        .fix(fix)
                        .at(self.origin.place_of_spot(node.spot(), &keys.join("."))),
                );
            }
        }
        Ok(())
    }
}

fn explain_read_error(path: &Path, cause: &io::Error) -> Error {
    if cause.kind() == ErrorKind::FileTooLarge {
        return too_many_bytes();
    }
    let message = format!("cannot read the fragment {}: {cause}", path.display());
    Error::invalid(message)
        .fix("name a file that this user can read; a relative path starts at this file's folder")
}

fn too_many_bytes() -> Error {
    past_the_limit(&format!("{} MiB", MAX_BYTES / MIB))
}

fn past_the_limit(limit: &str) -> Error {
    Error::invalid(format!(
        "this manifest's fragments are past the limit of {limit}"
    ))
    .fix("use fewer or smaller fragments; a large payload can have a file of its own")
}
