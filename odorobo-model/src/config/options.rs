//! The value of a stock flag: `key=value,key=value`. This is the only module that knows its
//! quoting.

use std::fmt::{self, Display};

use crate::diagnostic::{Error, Result};

/// The options of one flag, in the order and the spelling in which they were written.
///
/// Values keep their quotes, so what we do not understand reaches the VMM unchanged. Code outside
/// `config` can only carry this type along.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry {
    key: String,
    /// A key such as `tty` has no value.
    written: Option<String>,
}

impl Options {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let Some(parts) = split(text) else {
            return Err(Error::invalid("its quotes or brackets are not balanced"));
        };
        let mut entries = Vec::new();
        for part in parts {
            let part = part.trim();
            if let Some((key, value)) = part.split_once('=') {
                entries.push(Entry {
                    key: key.to_owned(),
                    written: Some(value.to_owned()),
                });
            } else if !part.is_empty() {
                entries.push(Entry {
                    key: part.to_owned(),
                    written: None,
                });
            }
        }
        Ok(Self(entries))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|entry| entry.key.as_str())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.keys().any(|name| name == key)
    }

    /// The value without its quotes. An empty value counts as absent, as it does for the VMM.
    pub(super) fn get(&self, key: &str) -> Option<String> {
        let value = unquote(self.written(key)?);
        if value.is_empty() { None } else { Some(value) }
    }

    /// The items of `key=[a,b]`, as they were written.
    pub(super) fn list(&self, key: &str) -> Vec<String> {
        let written = self.written(key).unwrap_or_default().trim();
        let in_brackets = written
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        let items = split(in_brackets.unwrap_or(written)).unwrap_or_default();
        items
            .into_iter()
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// Sets a value, quoted if need be. Like every setter, it moves the key to the end.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        self.put(key, Some(quote(value)));
    }

    /// Sets a key that has no value, such as `tty`.
    pub(super) fn set_word(&mut self, key: &str) {
        self.put(key, None);
    }

    pub(super) fn set_list(&mut self, key: &str, items: &[String]) {
        self.put(key, Some(format!("[{}]", items.join(","))));
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.0.retain(|entry| entry.key != key);
    }

    /// Merges in the options of `later`. OEM strings add up. Any other option replaces the earlier
    /// one, even if that is written under the option's other name.
    pub(super) fn merge(&mut self, later: &Self) {
        for Entry { key, written } in &later.0 {
            if key == "oem_strings" {
                let mut items = self.list(key);
                items.extend(later.list(key));
                self.set_list(key, &items);
            } else {
                if let Some(other_name) = other_name_of(key) {
                    self.remove(other_name);
                }
                self.put(key, written.clone());
            }
        }
    }

    /// Where a key is repeated, the VMM takes the last value.
    fn written(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|entry| entry.key == key)?
            .written
            .as_deref()
    }

    fn put(&mut self, key: &str, written: Option<String>) {
        self.remove(key);
        self.0.push(Entry {
            key: key.to_owned(),
            written,
        });
    }
}

impl Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, entry) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            f.write_str(&entry.key)?;
            if let Some(value) = &entry.written {
                write!(f, "={value}")?;
            }
        }
        Ok(())
    }
}

/// v53 has renamed two options of `--platform`, and still takes the old names.
fn other_name_of(key: &str) -> Option<&'static str> {
    match key {
        "uuid" => Some("system_uuid"),
        "system_uuid" => Some("uuid"),
        "serial_number" => Some("system_serial_number"),
        "system_serial_number" => Some("serial_number"),
        _ => None,
    }
}

/// Splits at the commas outside quotes and brackets. Returns `None` if either is left open.
fn split(text: &str) -> Option<Vec<&str>> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0_usize;
    let mut in_quotes = false;
    for (at, character) in text.char_indices() {
        match character {
            '"' => in_quotes = !in_quotes,
            '[' if !in_quotes => depth += 1,
            ']' if !in_quotes => depth = depth.checked_sub(1)?,
            ',' if !in_quotes && depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    if in_quotes || depth > 0 {
        return None;
    }
    parts.push(&text[start..]);
    Some(parts)
}

fn quote(value: &str) -> String {
    let needs_quotes = value.contains(|c: char| c.is_whitespace() || ",\"[]".contains(c));
    if needs_quotes {
        format!("\"{}\"", value.replace('"', "\"\""))
    } else {
        value.to_owned()
    }
}

/// Removes the quotes. Within quotes, a doubled quote stands for one.
fn unquote(written: &str) -> String {
    let mut value = String::new();
    let mut in_quotes = false;
    let mut characters = written.trim().chars().peekable();
    while let Some(character) = characters.next() {
        if character != '"' {
            value.push(character);
        } else if in_quotes && characters.next_if_eq(&'"').is_some() {
            value.push('"');
        } else {
            in_quotes = !in_quotes;
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_text, seeded};

    #[test]
    fn quotes_only_what_needs_it() {
        for (value, written) in [
            ("/a=b", "/a=b"),
            ("a,b", "\"a,b\""),
            (" a", "\" a\""),
            ("\"a\"", "\"\"\"a\"\"\""),
            ("[", "\"[\""),
        ] {
            let mut options = Options::default();
            options.set("k", value);
            assert_eq!(options.to_string(), format!("k={written}"));
        }
    }

    #[test]
    fn refuses_what_is_left_open() {
        for text in ["a=\"b", "a=[b", "a=b]"] {
            let error = Options::parse(text).unwrap_err();
            assert_eq!(
                error.cause(),
                "its quotes or brackets are not balanced",
                "{text}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn any_value_stays_one_value(first in any_text(), last in any_text()) {
            let mut options = Options::default();
            options.set("a", &first);
            options.set("b", &last);
            let parsed = Options::parse(&options.to_string()).unwrap();
            prop_assert_eq!(parsed.keys().collect::<Vec<_>>(), ["a", "b"]);
            prop_assert_eq!(parsed.get("a"), Some(first));
            prop_assert_eq!(parsed.get("b"), Some(last));
        }
    }
}
