//! The value of a stock flag: `key=value,key=value`. This is the only module that knows its quoting.

use std::fmt::{self, Display};
use std::path::Path;

use crate::diagnostic::{Error, Result};
use crate::text::percent_encode;

/// Values are kept as written, quotes and all, so that what we do not understand passes unchanged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(Vec<(String, Option<String>)>);

/// Splits at the commas outside quotes and brackets. None if either is left open.
fn split(text: &str) -> Option<Vec<&str>> {
    let (mut parts, mut start, mut depth, mut quoted) = (Vec::new(), 0, 0_usize, false);
    for (at, c) in text.char_indices() {
        match c {
            '"' => quoted = !quoted,
            '[' if !quoted => depth += 1,
            ']' if !quoted => depth = depth.checked_sub(1)?,
            ',' if !quoted && depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    (!quoted && depth == 0).then_some(parts)
}

fn quote(value: &str) -> String {
    let needs_quotes = value.contains(|c: char| c.is_whitespace() || ",\"[]".contains(c));
    if needs_quotes {
        format!("\"{}\"", value.replace('"', "\"\""))
    } else {
        value.to_owned()
    }
}

/// Between two quoted stretches, an empty unquoted one stands for a quote.
fn unquote(written: &str) -> String {
    let stretches: Vec<_> = written.trim().split('"').collect();
    let is_quote = |at: usize| {
        at.is_multiple_of(2) && at > 0 && at + 1 < stretches.len() && stretches[at].is_empty()
    };
    (0..stretches.len())
        .map(|at| if is_quote(at) { "\"" } else { stretches[at] })
        .collect()
}

/// An OEM string. The VMM keeps quotes in those, and ch-remote mishandles non-ASCII text, so it is encoded.
pub fn oem_string(key: &str, value: &str) -> String {
    format!("odorobo.{key}={}", percent_encode(value))
}

impl Options {
    pub fn parse(text: &str) -> Result<Self> {
        let unbalanced = || Error::invalid("its quotes or brackets are not balanced");
        let option = |part: &str| match part.split_once('=') {
            Some((key, value)) => (key.to_owned(), Some(value.to_owned())),
            None => (part.to_owned(), None),
        };
        let parts = split(text)
            .ok_or_else(unbalanced)?
            .into_iter()
            .map(str::trim);
        Ok(Self(
            parts.filter(|part| !part.is_empty()).map(option).collect(),
        ))
    }

    /// One key with no value, such as `tty`.
    pub fn word(word: &str) -> Self {
        Self(vec![(word.to_owned(), None)])
    }

    fn put(&mut self, key: &str, written: Option<String>) {
        self.0.retain(|(name, _)| name != key);
        self.0.push((key.to_owned(), written));
    }

    pub fn set(&mut self, key: &str, value: impl Display) {
        self.put(key, Some(quote(&value.to_string())));
    }

    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        self.set(key, value);
        self
    }

    pub fn with_path(self, key: &str, path: &Path) -> Self {
        self.with(key, path.display())
    }

    pub fn with_some(self, key: &str, value: Option<impl Display>) -> Self {
        value
            .into_iter()
            .fold(self, |options, value| options.with(key, value))
    }

    fn written(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .rev()
            .find(|(name, _)| name == key)?
            .1
            .as_deref()
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.written(key)
            .map(unquote)
            .filter(|value| !value.is_empty())
    }

    pub fn toggle(&self, key: &str) -> Option<bool> {
        match self.get(key)?.to_ascii_lowercase().as_str() {
            "on" | "true" => Some(true),
            "off" | "false" => Some(false),
            _ => None,
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys().any(|name| name == key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    /// The items of `key=[a,b]`, as written.
    pub fn list(&self, key: &str) -> Vec<String> {
        let written = self.written(key).unwrap_or_default().trim();
        let inner = written
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .unwrap_or(written);
        split(inner)
            .unwrap_or_default()
            .into_iter()
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect()
    }

    pub fn extend_list(&mut self, key: &str, items: Vec<String>) {
        self.put(
            key,
            Some(format!("[{}]", [self.list(key), items].concat().join(","))),
        );
    }

    /// Takes on the keys of `later`. OEM strings add up; any other key is replaced.
    pub fn merge(&mut self, later: &Self) {
        for (key, written) in &later.0 {
            match key.as_str() {
                "oem_strings" => self.extend_list(key, later.list(key)),
                _ => self.put(key, written.clone()),
            }
        }
    }
}

impl Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let option = |(key, value): &(String, Option<String>)| {
            value
                .as_ref()
                .map_or(key.clone(), |value| format!("{key}={value}"))
        };
        f.write_str(&self.0.iter().map(option).collect::<Vec<_>>().join(","))
    }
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
            assert_eq!(
                Options::default().with("k", value).to_string(),
                format!("k={written}")
            );
        }
    }

    #[test]
    fn refuses_what_is_left_open() {
        for text in ["a=\"b", "a=[b", "a=b]"] {
            assert!(Options::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn any_value_stays_one_value(first in any_text(), last in any_text()) {
            let parsed = Options::parse(&Options::default().with("a", &first).with("b", &last).to_string()).unwrap();
            prop_assert_eq!(parsed.keys().collect::<Vec<_>>(), ["a", "b"]);
            prop_assert_eq!((parsed.get("a"), parsed.get("b")), (Some(first), Some(last)));
        }

        #[test]
        fn any_name_stays_one_oem_string(name in any_text()) {
            let mut options = Options::default();
            options.extend_list("oem_strings", vec![oem_string("name", &name), "x".into()]);
            let items = Options::parse(&options.to_string()).unwrap().list("oem_strings");
            prop_assert!(items.len() == 2 && items[0].is_ascii());
        }
    }
}
