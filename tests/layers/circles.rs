//! Checks that no import runs in a circle among the files of a library.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::imports::{self, Import};
use crate::library::Library;

/// The imports that lead from each file to other files.
type Graph<'a> = BTreeMap<&'a str, Vec<Import<'a>>>;

/// Describes enough circles that every file which is in one is named.
pub fn faults(library: &Library) -> Vec<String> {
    let mut graph = Graph::new();
    for import in imports::all(library) {
        if import.from_file != import.to_file {
            graph.entry(import.from_file).or_default().push(import);
        }
    }

    let mut faults = Vec::new();
    let mut named = BTreeSet::new();
    for file in graph.keys() {
        if named.contains(file) {
            continue;
        }
        if let Some(circle) = shortest_circle(&graph, file) {
            for import in &circle {
                named.insert(import.from_file);
            }
            faults.push(describe(&circle));
        }
    }
    faults
}

/// Searches breadth first for a chain of imports that leads from a file back to it.
fn shortest_circle<'a>(graph: &'a Graph<'a>, start: &'a str) -> Option<Vec<&'a Import<'a>>> {
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((file, chain)) = queue.pop_front() {
        let Some(imports) = graph.get(file) else {
            continue;
        };
        for import in imports {
            if !seen.insert(import.to_file) {
                continue;
            }
            let mut longer = chain.clone();
            longer.push(import);
            if import.to_file == start {
                return Some(longer);
            }
            queue.push_back((import.to_file, longer));
        }
    }
    None
}

fn describe(circle: &[&Import<'_>]) -> String {
    let mut files = vec![circle[0].from_file];
    let mut details = String::new();
    for import in circle {
        files.push(import.to_file);
        details.push_str(&format!("\n    {import}"));
    }
    format!("imports run in a circle: {}{details}", files.join(" -> "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, &str)]) -> Vec<String> {
        faults(&Library::from_files(files))
    }

    #[test]
    fn a_circle_is_named_with_its_imports() {
        let faults = check(&[
            ("lib.rs", "mod a; mod b; mod c; use a::A;"),
            ("a.rs", "use crate::b::B;"),
            ("b.rs", "\nfn f() { super::c::g() }"),
            ("c.rs", "fn g() { dbg!(crate::a::A); }"),
        ]);
        let expected = [
            "imports run in a circle: a.rs -> b.rs -> c.rs -> a.rs",
            "    a.rs:1 uses crate::b::B",
            "    b.rs:2 uses super::c::g",
            "    c.rs:1 uses crate::a::A",
        ];
        assert_eq!(faults, [expected.join("\n")]);
    }

    #[test]
    fn a_parent_and_its_child_may_not_use_each_other() {
        let faults = check(&[
            ("lib.rs", "mod a; pub use a::A;"),
            ("a.rs", "use super::Shared;"),
        ]);
        assert!(faults[0].starts_with("imports run in a circle: a.rs -> lib.rs -> a.rs"));
    }

    #[test]
    fn declaring_a_module_closes_no_circle() {
        let faults = check(&[("lib.rs", "mod a;"), ("a.rs", "use super::Shared;")]);
        assert!(faults.is_empty());
    }

    #[test]
    fn two_ways_to_one_file_are_no_circle() {
        let faults = check(&[
            ("lib.rs", "mod a; mod b; use {a::A, b::B};"),
            ("a.rs", "use crate::b::B;"),
            ("b.rs", "mod inline { use super::B; }"),
        ]);
        assert!(faults.is_empty());
    }
}
