//! Lists the public items of `odorobo-ext`, each of which is a promise.
//!
//! The crate denies `unreachable_pub`, so an item is public exactly if it is written with `pub`.

use std::fs;
use std::path::Path;

use syn::spanned::Spanned;
use syn::{Attribute, Fields, ImplItem, Item, ItemImpl, Visibility};

/// The module that only our own programs get, through a feature.
const INTERNAL: &str = "internal.rs";

/// One line for each public item, variant, field, method and implemented trait, in sorted order.
pub fn list(src: &Path) -> String {
    let mut lines = Vec::new();
    for entry in fs::read_dir(src).unwrap() {
        let path = entry.unwrap().path();
        if !path.ends_with(INTERNAL) {
            lines.extend(lines_of(&fs::read_to_string(path).unwrap()));
        }
    }
    lines.sort();
    lines.join("\n") + "\n"
}

fn lines_of(source: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for item in syn::parse_file(source).unwrap().items {
        match &item {
            Item::Impl(block) => lines.extend(lines_of_impl(block)),
            Item::Fn(function) if is_public(&function.vis) => lines.push(text_of(&function.sig)),
            Item::Const(constant) if is_public(&constant.vis) => {
                lines.push(format!(
                    "const {}: {}",
                    constant.ident,
                    text_of(&constant.ty)
                ));
            }
            Item::Mod(module) if is_public(&module.vis) => {
                lines.push(format!(
                    "mod {}{}",
                    module.ident,
                    promises_in(&module.attrs)
                ));
            }
            Item::Struct(item) if is_public(&item.vis) => {
                let name = &item.ident;
                lines.push(format!("{name}: struct{}", promises_in(&item.attrs)));
                for field in item.fields.iter().filter(|field| is_public(&field.vis)) {
                    lines.push(format!("{name}: field {}", text_of(field)));
                }
            }
            Item::Enum(item) if is_public(&item.vis) => {
                let name = &item.ident;
                lines.push(format!("{name}: enum{}", promises_in(&item.attrs)));
                for variant in &item.variants {
                    let fields = match &variant.fields {
                        Fields::Unit => String::new(),
                        fields => text_of(fields),
                    };
                    lines.push(format!("{name}: variant {}{fields}", variant.ident));
                }
            }
            // This covers `pub use`, and the kinds of item that the crate does not have yet.
            other => {
                let text = text_of(other);
                if text.starts_with("pub ") || text.contains("#[macro_export]") {
                    lines.push(text);
                }
            }
        }
    }
    lines
}

fn lines_of_impl(block: &ItemImpl) -> Vec<String> {
    let name = text_of(&block.self_ty);
    if let Some((implemented, ..)) = &block.trait_ {
        return vec![format!("{name}: impl {}", text_of(implemented))];
    }
    let mut lines = Vec::new();
    for item in &block.items {
        match item {
            ImplItem::Fn(method) if is_public(&method.vis) => {
                lines.push(format!("{name}: {}", text_of(&method.sig)));
            }
            ImplItem::Const(constant) if is_public(&constant.vis) => {
                lines.push(format!("{name}: const {}", constant.ident));
            }
            _ => {}
        }
    }
    lines
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// The attributes that decide what a caller may write.
fn promises_in(attributes: &[Attribute]) -> String {
    let mut text = String::new();
    for attribute in attributes {
        let path = attribute.path();
        if path.is_ident("derive") || path.is_ident("non_exhaustive") || path.is_ident("cfg") {
            text.push(' ');
            text.push_str(&text_of(attribute));
        }
    }
    text
}

/// The source text on one line, without comments, and the same however rustfmt has broken it.
fn text_of(node: &impl Spanned) -> String {
    let source = node.span().source_text().unwrap();
    let lines = source.lines().map(str::trim);
    let code: Vec<_> = lines.filter(|line| !line.starts_with("//")).collect();
    code.join(" ").replace("( ", "(").replace(", )", ")")
}

#[test]
fn every_kind_of_promise_is_listed_and_nothing_private() {
    let source = "
        /// Words.
        #[derive(Clone)]
        pub struct A { pub shown: u8, hidden: u8 }
        impl A {
            pub fn new(
                x: u8,
            ) -> Self { todo!() }
            pub(crate) fn hidden() {}
        }
        impl Drop for A {}
        #[non_exhaustive]
        pub enum B { One(u8) }
        /// Words.
        pub type C = u8;
        struct Hidden;
    ";
    let expected = [
        "A: struct #[derive(Clone)]",
        "A: field pub shown: u8",
        "A: fn new(x: u8) -> Self",
        "A: impl Drop",
        "B: enum #[non_exhaustive]",
        "B: variant One(u8)",
        "pub type C = u8;",
    ];
    assert_eq!(lines_of(source), expected);
}
