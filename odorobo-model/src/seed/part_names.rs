//! The names of the parts that we join.
//!
//! cloud-init stores each script under the name of its part, and later runs the scripts in the
//! order of those names. So if two scripts have the same name, only the last one runs. A part
//! without a name is named after its number among all parts, including those within messages,
//! archives and includes.

use std::collections::HashSet;

use super::gzip::Unpacker;
use super::inner::{InnerPart, MAX_INNER_PARTS, inner_parts};
use super::kind::{Kind, classify};
use crate::manifest::Secret;

/// How many characters of a part's own name stay in its new one.
const MAX_OWN_NAME_CHARS: usize = 100;

/// How the items of a list are named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Names {
    /// Each item is named after its place in the list, and the parts within a MIME message keep
    /// their own names. Digests always cover these names.
    ByIndex,
    /// Scripts are renamed so that no two have the same name, and so that they still run in order.
    Unique,
}

impl Names {
    /// Chooses `Unique` if two scripts would otherwise have the same name. `own_count` is the
    /// number of our own parts that come before `parts`.
    pub fn needed_for(parts: &[Secret], own_count: usize) -> Self {
        if parts.len() + own_count < 2 {
            return Self::ByIndex;
        }
        let mut script_names = HashSet::new();
        let mut count = own_count;
        let mut unpacker = Unpacker::default();
        for (index, part) in parts.iter().enumerate() {
            let Ok(body) = unpacker.unpack(part) else {
                return Self::ByIndex;
            };
            for stored in stored_parts(&body, Some(numbered(index + 1))) {
                count += 1;
                let name = stored.name.unwrap_or_else(|| numbered(count));
                if stored.may_be_script && !script_names.insert(name) {
                    return Self::Unique;
                }
            }
        }
        Self::ByIndex
    }
}

/// The name of the part with this number, in cloud-init's own form.
pub fn numbered(number: usize) -> String {
    format!("part-{number:03}")
}

/// One of the parts that an item of a list becomes in the guest.
#[derive(Clone)]
struct StoredPart {
    name: Option<String>,
    may_be_script: bool,
}

/// The parts that the guest finds in one item of a list. `own_name` is the item's name, which the
/// guest uses only if the item has no parts within it.
fn stored_parts(body: &[u8], own_name: Option<String>) -> Vec<StoredPart> {
    let kind = classify(body);
    if matches!(kind, Some(Kind::Include | Kind::IncludeOnce)) {
        let lines = body.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let urls = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"));
        let fetched = StoredPart {
            name: None,
            may_be_script: true,
        };
        return vec![fetched; urls.take(MAX_INNER_PARTS).count()];
    }
    let Some(inner) = kind.and_then(|kind| inner_parts(body, kind)) else {
        return vec![StoredPart {
            name: own_name,
            may_be_script: matches!(kind, Some(Kind::Script | Kind::Jinja)),
        }];
    };
    let stored = |part: &InnerPart<'_>| StoredPart {
        name: part.stored_name(),
        may_be_script: part.may_be_script(),
    };
    inner.iter().map(stored).collect()
}

/// Makes the names of [`Names::Unique`].
pub struct UniqueNames {
    /// How many parts the guest has found so far.
    count: usize,
}

impl UniqueNames {
    /// Starts after this many parts of our own.
    pub fn after(count: usize) -> Self {
        Self { count }
    }

    /// The prefix for the names within the next item. It is the name that cloud-init would give the
    /// item's first part, so it sorts correctly among the names that cloud-init gives to unnamed
    /// parts.
    pub fn next_prefix(&mut self, body: &[u8]) -> String {
        let prefix = numbered(self.count + 1);
        self.count += stored_parts(body, None).len().max(1);
        prefix
    }

    /// A new name for each part of a message that may be a script, and `None` for the other parts.
    /// The new names sort in the same order as the old ones.
    pub fn within(prefix: &str, parts: &[InnerPart<'_>]) -> Vec<Option<String>> {
        let mut taken = HashSet::new();
        let mut names = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            if !part.may_be_script() {
                names.push(None);
                continue;
            }
            let mut own_name = part.stored_name().unwrap_or_else(|| numbered(index + 1));
            own_name.truncate(MAX_OWN_NAME_CHARS);
            let mut name = format!("{prefix}-{own_name}");
            while !taken.insert(name.clone()) {
                name.push_str(&format!("-{:03}", index + 1));
            }
            names.push(Some(name));
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use crate::manifest::SeedFile;
    use crate::seed::Seed;
    use crate::testing::{mime_message, vm_with};

    const SCRIPT: &str = "#!/bin/sh\nlast";

    /// A MIME message with a script for each name. An empty name stands for none.
    fn message(names: &[&str]) -> String {
        let scripts: Vec<String> = names.iter().map(|name| script_part(name)).collect();
        mime_message(&scripts.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn script_part(name: &str) -> String {
        let mut headers = "Content-Type: text/x-shellscript\n".to_owned();
        if !name.is_empty() {
            headers.push_str(&format!(
                "Content-Disposition: attachment; filename={name}\n"
            ));
        }
        headers + "\n#!/bin/sh\n"
    }

    fn seed_of(items: &[&str]) -> Seed {
        let vm = vm_with(&format!("cloud_init: {{user_data: {items:?}}}")).unwrap();
        vm.seed.unwrap()
    }

    fn names_in(seed: &Seed) -> Vec<&str> {
        let text = str::from_utf8(&seed.files[&SeedFile::UserData]).unwrap();
        let names = text.lines().filter_map(|line| line.split_once("filename="));
        names.map(|(_, name)| name.trim_matches('"')).collect()
    }

    #[test]
    fn names_that_do_not_clash_stay() {
        let seed = seed_of(&[&message(&["a", "b"]), SCRIPT]);
        assert_eq!(names_in(&seed), ["a", "b", "part-002"]);
    }

    #[test]
    fn after_a_clash_each_script_has_its_own_name_and_they_sort_as_the_list_does() {
        for (first, second) in [
            (message(&["", ""]), SCRIPT.to_owned()),
            (message(&["part-001", "part-002"]), SCRIPT.to_owned()),
            (message(&["a", "z"]), message(&["a"])),
            (SCRIPT.to_owned(), message(&["part-001", "z"])),
        ] {
            let seed = seed_of(&[&first, &second]);
            let names = names_in(&seed);
            assert_eq!(names.len(), 3, "{names:?}");
            assert!(names.is_sorted_by(|a, b| a < b), "{names:?}");
        }
    }
}
