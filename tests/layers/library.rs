//! Reads a library's tree of modules, by following the `mod` items from its `lib.rs`.

use std::collections::BTreeMap;
use std::path::Path;

use syn::ext::IdentExt;
use syn::{Attribute, Expr, Item, ItemMod, Lit, Meta};

use crate::paths::{self, WrittenPath};

/// A module's path below `crate`. It is empty for the root.
pub type ModulePath = Vec<String>;

pub struct Module {
    /// The file that holds the module's items, relative to `src/`. An inline module shares its
    /// parent's.
    pub file: String,
    /// A `#[cfg(test)]` module is not read, so it has no paths and no children.
    pub is_test: bool,
    pub paths: Vec<WrittenPath>,
}

pub struct Library {
    /// The doc comment of `lib.rs`.
    pub documentation: String,
    pub modules: BTreeMap<ModulePath, Module>,
}

/// Returns the text of a file below `src/`, if there is such a file.
type ReadFile<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Library {
    pub fn read(src: &Path) -> Self {
        Self::load(&|file| std::fs::read_to_string(src.join(file)).ok())
    }

    /// Makes a library of file names and their texts, for the tests of the checks.
    pub fn from_files(files: &[(&str, &str)]) -> Self {
        let files = BTreeMap::from_iter(files.iter().copied());
        Self::load(&|file| files.get(file).map(ToString::to_string))
    }

    fn load(read: ReadFile<'_>) -> Self {
        let text = read("lib.rs").expect("every crate should have a src/lib.rs");
        let root = parse("lib.rs", &text);
        let mut library = Self {
            documentation: doc_comment(&root.attrs),
            modules: BTreeMap::new(),
        };
        library.add_module(Vec::new(), "lib.rs", &root.items, read);
        library
    }

    fn add_module(&mut self, path: ModulePath, file: &str, items: &[Item], read: ReadFile<'_>) {
        let mut paths = Vec::new();
        for item in items {
            if let Item::Mod(child) = item {
                self.add_child(&path, file, child, read);
            } else {
                paths.extend(paths::in_item(item));
            }
        }
        let module = Module {
            file: file.to_owned(),
            is_test: false,
            paths,
        };
        self.modules.insert(path, module);
    }

    fn add_child(&mut self, parent: &[String], file: &str, child: &ItemMod, read: ReadFile<'_>) {
        let mut path = parent.to_vec();
        path.push(child.ident.unraw().to_string());

        if child.attrs.iter().any(is_cfg_test) {
            let module = Module {
                file: file.to_owned(),
                is_test: true,
                paths: Vec::new(),
            };
            self.modules.insert(path, module);
            return;
        }
        if let Some((_, items)) = &child.content {
            self.add_module(path, file, items, read);
            return;
        }

        let stem = path.join("/");
        for own_file in [format!("{stem}.rs"), format!("{stem}/mod.rs")] {
            if let Some(text) = read(&own_file) {
                self.add_module(path, &own_file, &parse(&own_file, &text).items, read);
                return;
            }
        }
        panic!("{file} declares a module that is in neither {stem}.rs nor {stem}/mod.rs");
    }
}

fn parse(file: &str, text: &str) -> syn::File {
    match syn::parse_file(text) {
        Ok(parsed) => parsed,
        Err(error) => panic!("{file}:{}: {error}", error.span().start().line),
    }
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    let Meta::List(list) = &attribute.meta else {
        return false;
    };
    list.path.is_ident("cfg") && list.tokens.to_string() == "test"
}

fn doc_comment(attributes: &[Attribute]) -> String {
    let mut text = String::new();
    for attribute in attributes {
        if let Meta::NameValue(pair) = &attribute.meta
            && pair.path.is_ident("doc")
            && let Expr::Lit(value) = &pair.value
            && let Lit::Str(line) = &value.lit
        {
            text.push_str(line.value().trim());
            text.push('\n');
        }
    }
    text
}
