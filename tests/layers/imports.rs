//! Resolves each written path to the deepest module of its own crate that it names.
//!
//! A path ends at the module that it names, even where that module only re-exports the item.

use std::fmt;

use crate::library::{Library, ModulePath};
use crate::paths::{PathKind, WrittenPath};

/// A path in one module that leads to a module of the same crate.
pub struct Import<'a> {
    pub from: &'a ModulePath,
    pub from_file: &'a str,
    pub to: ModulePath,
    pub to_file: &'a str,
    /// The segment that follows `to` in the path, unless the path names just the module.
    pub item: Option<&'a String>,
    pub path: &'a WrittenPath,
}

impl fmt::Display for Import<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.segments.join("::");
        write!(f, "{}:{} uses {path}", self.from_file, self.path.line)
    }
}

/// Returns every import of the library, but for those that lead to a test module.
pub fn all(library: &Library) -> Vec<Import<'_>> {
    let mut imports = Vec::new();
    for (from, module) in &library.modules {
        for path in &module.paths {
            let Some(start) = find_start(library, from, &path.segments[0]) else {
                continue;
            };
            let (to, item) = descend(library, start, path);
            let target = &library.modules[&to];
            if target.is_test {
                continue;
            }
            imports.push(Import {
                from,
                from_file: &module.file,
                to,
                to_file: &target.file,
                item,
                path,
            });
        }
    }
    imports
}

/// Returns the module that a path's first segment stands for, if it is one of this crate.
fn find_start(library: &Library, from: &[String], name: &str) -> Option<ModulePath> {
    if let Some(module) = find_relative(library, from, name) {
        return Some(module);
    }
    // A `use` may have brought a module into scope under that name.
    for path in &library.modules[from].paths {
        if path.kind == PathKind::Inline {
            continue;
        }
        let Some(start) = find_relative(library, from, &path.segments[0]) else {
            continue;
        };
        let (used, item) = descend(library, start, path);
        if item.is_some() {
            continue;
        }
        if matches!(&path.kind, PathKind::Use(alias) if alias == name) {
            return Some(used);
        }
        if path.kind == PathKind::Glob
            && let Some(child) = find_child(library, &used, name)
        {
            return Some(child);
        }
    }
    None
}

/// Returns the module that `crate`, `self`, `super` or a child's name stands for.
fn find_relative(library: &Library, from: &[String], name: &str) -> Option<ModulePath> {
    match name {
        "crate" => Some(Vec::new()),
        "self" => Some(from.to_vec()),
        "super" => {
            let (_, parent) = from.split_last()?;
            Some(parent.to_vec())
        }
        _ => find_child(library, from, name),
    }
}

fn find_child(library: &Library, parent: &[String], name: &str) -> Option<ModulePath> {
    let mut child = parent.to_vec();
    child.push(name.to_owned());
    if !library.modules.contains_key(&child) {
        return None;
    }
    Some(child)
}

/// Follows the segments after the first for as long as they name modules. Returns the last such
/// module, and the segment after it.
fn descend<'a>(
    library: &Library,
    mut module: ModulePath,
    path: &'a WrittenPath,
) -> (ModulePath, Option<&'a String>) {
    for (index, segment) in path.segments.iter().enumerate().skip(1) {
        let is_last = index + 1 == path.segments.len();
        if is_last && path.kind == PathKind::Inline {
            return (module, Some(segment));
        }
        match find_relative(library, &module, segment) {
            Some(next) => module = next,
            None => return (module, Some(segment)),
        }
    }
    (module, None)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Asserts which other files `a/mod.rs` imports from, when it has this code.
    #[track_caller]
    fn assert_imports(code: &str, expected: &[&str]) {
        let library = Library::from_files(&[
            ("lib.rs", "mod a; mod b; #[cfg(test)] mod testing;"),
            ("a/mod.rs", &format!("mod child; {code}")),
            ("a/child.rs", ""),
            ("b.rs", "mod deep; mod inline {}"),
            ("b/deep.rs", ""),
        ]);
        let mut files = BTreeSet::new();
        for import in all(&library) {
            if import.to_file != "a/mod.rs" {
                files.insert(import.to_file);
            }
        }
        assert_eq!(Vec::from_iter(files), expected, "for {code}");
    }

    #[test]
    fn a_use_leads_to_the_deepest_file_that_it_names() {
        assert_imports("use crate::Item;", &["lib.rs"]);
        assert_imports("use crate::b::Item;", &["b.rs"]);
        assert_imports("use crate::b::inline::Item;", &["b.rs"]);
        assert_imports("use crate::b::deep::*;", &["b/deep.rs"]);
        assert_imports(
            "use super::b::{self, deep::A as B};",
            &["b.rs", "b/deep.rs"],
        );
        assert_imports("pub use child::Item;", &["a/child.rs"]);
    }

    #[test]
    fn a_path_in_code_counts() {
        assert_imports("fn f() { crate::b::deep::g(); }", &["b/deep.rs"]);
        assert_imports("type T = Vec<super::b::Item>;", &["b.rs"]);
        assert_imports("impl self::child::Trait for T {}", &["a/child.rs"]);
        assert_imports("mod inner { use super::super::b; }", &["b.rs"]);
    }

    #[test]
    fn a_path_in_a_macro_or_an_attribute_counts() {
        assert_imports("fn f() { vec![(1, crate::b::deep::A)]; }", &["b/deep.rs"]);
        assert_imports("fn f() { crate::b::call!(); }", &["b.rs"]);
        assert_imports("macro_rules! m { () => { $crate::b::f() } }", &["b.rs"]);
        assert_imports("m! { use crate::{b::deep}; }", &["b/deep.rs"]);
        assert_imports("#[arg(value_parser = child::f)] struct S;", &["a/child.rs"]);
        assert_imports("#[serde(from = \"crate::b::T\")] struct S;", &["b.rs"]);
    }

    #[test]
    fn a_path_may_start_at_an_imported_module() {
        let both = ["b.rs", "b/deep.rs"];
        assert_imports("use crate::b as c; type T = c::deep::T;", &both);
        assert_imports("use crate::b::*; type T = deep::T;", &both);
    }

    #[test]
    fn a_name_alone_is_no_import() {
        assert_imports("", &[]);
        assert_imports("use std::b::Item; use ::child::Item;", &[]);
        assert_imports("pub(super) fn f(child: u8) { self::child(child); }", &[]);
        assert_imports("/// [`crate::b`]\nconst S: &str = \"crate::b::T\";", &[]);
    }

    #[test]
    fn test_modules_are_left_out() {
        assert_imports("#[cfg(test)] mod tests { use crate::b; }", &[]);
        assert_imports("#[cfg(test)] use crate::testing::Item;", &[]);
    }
}
