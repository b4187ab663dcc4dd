//! Lays a manifest or a fragment over the fragments before it.
//!
//! Each node keeps its file and position. So when the decoder finds a fault in the merged tree, it
//! can name the file that the faulty value is written in.

use std::collections::{HashMap, VecDeque};

use super::network::network_name;
use crate::yaml::{Node, Value, field_path};

/// How a later value is joined with an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    /// Two mappings merge by key, and anything else is replaced.
    ByKey,
    /// The items of two lists merge by their `id`.
    ById,
    /// The items of two lists add up.
    AddItems,
    /// As `AddItems`, but a value that is no list counts as a list of one.
    AddParts,
    /// Even a mapping is replaced.
    Replace,
}

impl Rule {
    /// Whether a later list or mapping is laid over `earlier`, and does not replace it.
    fn keeps_content_of(self, earlier: &Node) -> bool {
        match self {
            Self::ById | Self::AddItems => true,
            Self::ByKey => earlier.entries().is_some(),
            Self::AddParts | Self::Replace => false,
        }
    }
}

/// The rule for the field at `path`. These paths have no list indexes.
fn rule_for(path: &str) -> Rule {
    match path {
        "desired.storage" | "desired.networks" => Rule::ById,
        "desired.vmm_args" | "desired.cloud_init.ssh_authorized_keys" => Rule::AddItems,
        "desired.cloud_init.user_data" | "desired.cloud_init.vendor_data" => Rule::AddParts,
        "desired.cloud_init.meta_data" | "desired.cloud_init.network_config" => Rule::Replace,
        _ => Rule::ByKey,
    }
}

/// Merges a manifest with its fragments. A later fragment overrides an earlier one, and the
/// manifest overrides them all.
pub(super) fn merge_over(fragments: &[Node], manifest: &Node) -> Node {
    let mut merged = None;
    for fragment in fragments {
        merged = Some(merge(merged.as_ref(), fragment, ""));
    }
    merge(merged.as_ref(), manifest, "")
}

fn merge(earlier: Option<&Node>, later: &Node, path: &str) -> Node {
    if later.is_null() && !later.is_bare_key() {
        return later.with_value(Value::Removed);
    }
    let earlier = earlier.filter(|node| !matches!(node.value, Value::Removed));
    let rule = rule_for(path);

    // A bare key stands for an empty list or mapping, which adds nothing to the earlier one.
    if later.is_bare_key()
        && let Some(earlier) = earlier
        && rule.keeps_content_of(earlier)
    {
        return earlier.clone();
    }
    match (rule, &later.value) {
        (Rule::AddParts, _) => add_parts(earlier, later),
        (Rule::ByKey, Value::Map(_)) => merge_mappings(earlier, later, path),
        (Rule::ById | Rule::AddItems, Value::List(_)) => merge_lists(earlier, later, path),
        _ => later.clone(),
    }
}

fn merge_lists(earlier: Option<&Node>, later: &Node, path: &str) -> Node {
    // An earlier value that is not a list is kept, so that the decoder reports it.
    if let Some(earlier) = earlier
        && !earlier.is_null()
        && earlier.items().is_none()
    {
        return earlier.clone();
    }
    let earlier_items = earlier.and_then(Node::items).unwrap_or_default();
    let later_items = later.items().unwrap_or_default();
    let items = if rule_for(path) == Rule::ById {
        merge_items(earlier_items, later_items, path)
    } else {
        [earlier_items, later_items].concat()
    };
    later.with_value(Value::List(items.into()))
}

fn merge_mappings(earlier: Option<&Node>, later: &Node, path: &str) -> Node {
    let mut entries = earlier.and_then(Node::entries).unwrap_or_default().to_vec();
    let mut index_of = HashMap::new();
    for (index, (key, _)) in entries.iter().enumerate() {
        index_of.insert(key.text().map(str::to_owned), index);
    }
    for (key, value) in later.entries().unwrap_or_default() {
        let path = field_path(path, key.text().unwrap_or_default());
        match index_of.get(&key.text().map(str::to_owned)) {
            Some(&index) => {
                let merged = merge(Some(&entries[index].1), value, &path);
                entries[index] = (key.clone(), merged);
            }
            None => entries.push((key.clone(), merge(None, value, &path))),
        }
    }
    later.with_value(Value::Map(entries.into()))
}

/// Merges two lists by the `id` of their items. Several NICs may have the same id, and those are
/// paired in order: the first with the first, the second with the second.
fn merge_items(earlier: &[Node], later: &[Node], path: &str) -> Vec<Node> {
    let id_of = |item: &Node| Some(network_name(item.get("id")?.text()?).to_owned());
    let mut unmatched: HashMap<String, VecDeque<usize>> = HashMap::new();
    for (index, item) in earlier.iter().enumerate() {
        if let Some(id) = id_of(item) {
            unmatched.entry(id).or_default().push_back(index);
        }
    }

    let mut items = earlier.to_vec();
    for item in later {
        let index = id_of(item).and_then(|id| unmatched.get_mut(&id)?.pop_front());
        match index {
            Some(index) => items[index] = merge_mappings(Some(&earlier[index]), item, path),
            None if item.entries().is_some() => items.push(merge_mappings(None, item, path)),
            None => items.push(item.clone()),
        }
    }
    items
}

/// Joins two payloads into a list of parts. Without an earlier payload, the later one is not
/// wrapped in a list, because a list of one part gives a different seed.
fn add_parts(earlier: Option<&Node>, later: &Node) -> Node {
    let Some(earlier) = earlier else {
        return later.clone();
    };
    let parts = [earlier.items_or_self(), later.items_or_self()].concat();
    later.with_value(Value::List(parts.into()))
}
