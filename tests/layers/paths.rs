//! Finds the paths that an item is written with: in `use` trees, in code, in macros and in
//! attributes.

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Item, ItemUse, LitStr, Macro, MetaList, UseTree, Visibility};

/// A path as the source has it, before it is resolved.
pub struct WrittenPath {
    pub segments: Vec<String>,
    pub line: usize,
    pub kind: PathKind,
}

#[derive(PartialEq)]
pub enum PathKind {
    /// A path outside of any `use`. Its last segment is never a module, even if one has that name.
    Inline,
    /// One leaf of a `use` tree, with the name that it brings into scope.
    Use(String),
    /// The part of a `use` before its `*`.
    Glob,
}

pub fn in_item(item: &Item) -> Vec<WrittenPath> {
    let mut finder = Finder::default();
    finder.visit_item(item);
    finder.paths
}

#[derive(Default)]
struct Finder {
    paths: Vec<WrittenPath>,
}

impl Visit<'_> for Finder {
    fn visit_item_use(&mut self, item: &ItemUse) {
        // A path that starts with `::` is in another crate.
        if item.leading_colon.is_none() {
            self.add_use_tree(Vec::new(), &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            let mut names = Vec::new();
            for segment in &path.segments {
                names.push(segment.ident.clone());
            }
            self.add_inline(&names);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &MetaList) {
        self.add_tokens(list.tokens.clone());
        // Some attributes take a path in a string, as in `#[serde(with = "crate::size")]`.
        for token in list.tokens.clone() {
            if let Ok(string) = syn::parse2::<LitStr>(token.into())
                && let Ok(path) = string.parse::<syn::Path>()
            {
                self.visit_path(&path);
            }
        }
    }

    /// `pub(in crate::a)` names a module, but uses nothing of it.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

impl Finder {
    fn add(&mut self, names: &[Ident], kind: PathKind) {
        let Some(last) = names.last() else {
            return;
        };
        self.paths.push(WrittenPath {
            segments: names.iter().map(|name| name.unraw().to_string()).collect(),
            line: last.span().start().line,
            kind,
        });
    }

    fn add_inline(&mut self, names: &[Ident]) {
        // A single name is a variable, or an item that is in scope already.
        if names.len() > 1 {
            self.add(names, PathKind::Inline);
        }
    }

    fn add_use_tree(&mut self, mut prefix: Vec<Ident>, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.clone());
                self.add_use_tree(prefix, &path.tree);
            }
            UseTree::Group(group) => {
                for branch in &group.items {
                    self.add_use_tree(prefix.clone(), branch);
                }
            }
            UseTree::Name(leaf) => self.add_use_leaf(prefix, &leaf.ident, None),
            UseTree::Rename(leaf) => self.add_use_leaf(prefix, &leaf.ident, Some(&leaf.rename)),
            UseTree::Glob(_) => self.add(&prefix, PathKind::Glob),
        }
    }

    fn add_use_leaf(&mut self, mut names: Vec<Ident>, leaf: &Ident, rename: Option<&Ident>) {
        // `a::{self}` means `a`.
        if leaf != "self" {
            names.push(leaf.clone());
        }
        if let Some(name) = rename.or(names.last()) {
            self.add(&names, PathKind::Use(name.unraw().to_string()));
        }
    }

    /// A macro's tokens need not be Rust, so any run of names with `::` between them counts as a
    /// path.
    fn add_tokens(&mut self, stream: TokenStream) {
        let tokens = Vec::from_iter(stream);
        let mut rest = tokens.as_slice();
        while let Some(first) = rest.first() {
            if let Some((item, length)) = leading_use(rest) {
                self.visit_item_use(&item);
                rest = &rest[length..];
            } else if let Some((names, length)) = leading_path(rest) {
                self.add_inline(&names);
                rest = &rest[length..];
            } else {
                if let TokenTree::Group(group) = first {
                    self.add_tokens(group.stream());
                }
                rest = &rest[1..];
            }
        }
    }
}

/// Returns the `use` item that the tokens start with, and how many tokens it takes.
fn leading_use(tokens: &[TokenTree]) -> Option<(ItemUse, usize)> {
    if !matches!(tokens.first()?, TokenTree::Ident(word) if word == "use") {
        return None;
    }
    let length = tokens.iter().position(|token| is_mark(token, ';'))? + 1;
    let item = syn::parse2(TokenStream::from_iter(tokens[..length].to_vec())).ok()?;
    Some((item, length))
}

/// Returns the names of the path that the tokens start with, and how many tokens it takes.
fn leading_path(tokens: &[TokenTree]) -> Option<(Vec<Ident>, usize)> {
    let TokenTree::Ident(first) = tokens.first()? else {
        return None;
    };
    let mut names = vec![first.clone()];
    let mut length = 1;
    while let [one, two, TokenTree::Ident(name), ..] = &tokens[length..]
        && is_mark(one, ':')
        && is_mark(two, ':')
    {
        names.push(name.clone());
        length += 3;
    }
    Some((names, length))
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
