//! Checks that each top-level module uses only the modules that `lib.rs` lists before it.

use std::collections::BTreeSet;

use crate::imports::{self, Import};
use crate::library::Library;
use crate::paths::PathKind;

/// The words that come before the list, in the doc comment of `lib.rs`.
const OPENING: &str = "Each module uses only the modules before it:";

pub fn faults(library: &Library) -> Vec<String> {
    let Some(order) = stated_order(&library.documentation) else {
        let is_one_file = library.modules.values().all(|it| it.file == "lib.rs");
        if is_one_file {
            return Vec::new();
        }
        return vec![format!("lib.rs has no paragraph \"{OPENING} `a`, `b`.\"")];
    };
    let mut faults = faults_of_the_list(library, &order);
    faults.extend(faults_of_the_imports(library, &order));
    faults
}

/// Returns the names that follow the opening words, up to the end of their sentence.
fn stated_order(documentation: &str) -> Option<Vec<String>> {
    for paragraph in documentation.split("\n\n") {
        let paragraph = paragraph.replace('\n', " ");
        let Some((_, rest)) = paragraph.split_once(OPENING) else {
            continue;
        };
        let sentence = rest.split('.').next()?;

        let mut names = Vec::new();
        // A name is the word that comes directly after a backtick or an opening bracket.
        for piece in sentence.split(['`', '[']).skip(1) {
            let name: String = piece
                .chars()
                .take_while(|c| c.is_alphanumeric() || *c == '_')
                .collect();
            if !name.is_empty() {
                names.push(name);
            }
        }
        return Some(names);
    }
    None
}

fn faults_of_the_list(library: &Library, order: &[String]) -> Vec<String> {
    let mut faults = Vec::new();
    for (path, module) in &library.modules {
        if let [name] = path.as_slice()
            && !module.is_test
            && !order.contains(name)
        {
            faults.push(format!("the list in lib.rs lacks the module `{name}`"));
        }
    }
    for name in order {
        if !library.modules.contains_key(std::slice::from_ref(name)) {
            faults.push(format!(
                "the list in lib.rs has `{name}`, which is no module"
            ));
        }
    }
    faults
}

fn faults_of_the_imports(library: &Library, order: &[String]) -> Vec<String> {
    let position = |name: &String| order.iter().position(|listed| listed == name);
    let imports = imports::all(library);

    let mut faults = Vec::new();
    // One fault is enough for all that a file takes from one module.
    let mut reported = BTreeSet::new();
    for import in &imports {
        if let Some(user) = import.from.first()
            && let Some(used) = top_level_target(import, &imports)
            && let Some(user_position) = position(user)
            && let Some(used_position) = position(used)
            && used_position > user_position
            && reported.insert((import.from_file, used))
        {
            faults.push(format!("{import}, but `{used}` comes after `{user}`"));
        }
    }
    faults
}

/// Returns the top-level module that an import leads to. A re-export in `lib.rs` does not hide it.
fn top_level_target<'a>(import: &'a Import<'_>, imports: &'a [Import<'_>]) -> Option<&'a String> {
    if let Some(module) = import.to.first() {
        return Some(module);
    }
    let item = import.item?;
    for other in imports {
        if other.from.is_empty()
            && let PathKind::Use(name) = &other.path.kind
            && name == item
        {
            return other.to.first();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a library with this list, and with the modules `a` and `b`.
    fn check(list: &str, a: &str, b: &str) -> Vec<String> {
        let root = format!(
            "//! {OPENING} {list}.\nmod a; mod b; #[cfg(test)] mod testing; pub use b::Item;"
        );
        faults(&Library::from_files(&[
            ("lib.rs", &root),
            ("a.rs", a),
            ("b.rs", b),
        ]))
    }

    #[test]
    fn an_earlier_module_may_be_used() {
        assert!(check("`a`, `b`", "", "use crate::a::Item;").is_empty());
    }

    #[test]
    fn a_later_module_is_refused() {
        assert_eq!(
            check("`a`, `b`", "\nuse crate::b::{Item, Other};", ""),
            ["a.rs:2 uses crate::b::Item, but `b` comes after `a`"]
        );
    }

    #[test]
    fn a_later_module_is_refused_through_a_re_export() {
        assert_eq!(
            check("`a`, `b`", "use crate::Item;", ""),
            ["a.rs:1 uses crate::Item, but `b` comes after `a`"]
        );
    }

    #[test]
    fn the_list_must_have_exactly_the_modules() {
        assert_eq!(
            check("`a`, `c`", "", ""),
            [
                "the list in lib.rs lacks the module `b`",
                "the list in lib.rs has `c`, which is no module"
            ]
        );
    }

    #[test]
    fn only_a_crate_of_one_file_needs_no_list() {
        let one = Library::from_files(&[("lib.rs", "#[cfg(test)] mod tests;")]);
        assert!(faults(&one).is_empty());

        let two = Library::from_files(&[("lib.rs", "mod a;"), ("a.rs", "")]);
        assert!(faults(&two)[0].starts_with("lib.rs has no paragraph"));
    }

    #[test]
    fn the_list_may_wrap_and_have_links() {
        let documentation = "About `x`.\n\nEach module uses only the\nmodules before it: `a`, [`b_2`],\n\
                             [c] and [`d`](crate::d). See `y`.\n";
        assert_eq!(stated_order(documentation).unwrap(), ["a", "b_2", "c", "d"]);
    }
}
