//! Rules for text that must have a certain form, and for lists of a certain length.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use crate::lint::shape::Fault;
use crate::yaml::{GuestType, Node};

/// The text of a value that the guest reads as text.
pub fn text_of(node: &Node) -> Option<&str> {
    match GuestType::of(node) {
        GuestType::Text => node.text(),
        _ => None,
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn check_size(node: &Node) -> Option<Fault> {
    let number = text_of(node)?.strip_suffix(['B', 'K', 'M', 'G', 'T']);
    if number.is_some_and(|number| is_digits(&number.replacen('.', "", 1))) {
        return None;
    }
    let fix = "write a number and one of the letters B, K, M, G and T";
    Some(Fault::new(
        node,
        "this is not a size as cloud-init writes them",
        fix,
    ))
}

pub fn check_date(node: &Node) -> Option<Fault> {
    let numbers: Vec<&str> = text_of(node)?.split('-').collect();
    let has_form = numbers.iter().map(|number| number.len()).eq([4, 2, 2]);
    if has_form && numbers.into_iter().all(is_digits) {
        return None;
    }
    Some(Fault::new(
        node,
        "this is not a date",
        "write YYYY-MM-DD, in quotes",
    ))
}

pub fn check_delay(node: &Node) -> Option<Fault> {
    let text = node.text()?;
    if text == "now" || is_digits(text.strip_prefix('+').unwrap_or(text)) {
        return None;
    }
    Some(Fault::new(
        node,
        "this is not a delay",
        "write `now`, or a number of minutes",
    ))
}

pub fn check_host_name(node: &Node) -> Option<Fault> {
    let text = text_of(node)?;
    if !text.contains(|c: char| c.is_whitespace() || "/,${".contains(c)) {
        return None;
    }
    let fix = "write one name or address, and fill in any placeholder";
    Some(Fault::new(node, "this is not the name of a host", fix))
}

pub fn check_package_name(node: &Node) -> Option<Fault> {
    let text = text_of(node)?.trim();
    // dnf takes `@Development Tools` and `bash >= 5`.
    if !text.contains([' ', ',']) || text.contains(['@', '<', '>', '=', '(']) {
        return None;
    }
    let fault = Fault::new(
        node,
        "this is several names in one item",
        "give each package an item",
    );
    Some(fault.so("the guest looks for one package of that name"))
}

pub fn check_distinct_items(list: &Node) -> Option<Fault> {
    let mut seen = HashSet::new();
    let mut items = list.items()?.iter();
    let repeated = items.find(|item| item.text().is_some_and(|text| !seen.insert(text)))?;
    let fault = Fault::new(repeated, "this item is repeated", "remove it");
    Some(fault.so("cloud-init reports a schema error"))
}

fn check_length(list: &Node, lengths: RangeInclusive<usize>, fix: &'static str) -> Option<Fault> {
    if lengths.contains(&list.items()?.len()) {
        return None;
    }
    Some(Fault::new(
        list,
        "this list has the wrong number of items",
        fix,
    ))
}

pub fn check_pair(list: &Node) -> Option<Fault> {
    check_length(list, 2..=2, "give it two")
}

pub fn check_mount(list: &Node) -> Option<Fault> {
    check_length(
        list,
        1..=6,
        "give it one to six, as on a line of /etc/fstab",
    )
}

pub fn check_six_fields(list: &Node) -> Option<Fault> {
    check_length(list, 6..=6, "give it six, as on a line of /etc/fstab")
}

pub fn check_repository_url(repository: &Node) -> Option<Fault> {
    repository.entries()?;
    let sources = ["baseurl", "metalink", "mirrorlist"];
    if sources.iter().any(|key| repository.get(key).is_some()) {
        return None;
    }
    let fix = "add `baseurl`, `metalink` or `mirrorlist`";
    Some(Fault::new(repository, "this repository has no URL", fix).so("cloud-init skips it"))
}

pub fn check_no_empty_key(mapping: &Node) -> Option<Fault> {
    let (key, _) = mapping
        .entries()?
        .iter()
        .find(|(key, _)| key.text() == Some(""))?;
    Some(Fault::new(
        key,
        "this name is empty",
        "fill it in, or remove the entry",
    ))
}
