//! Reads property strings, which are values made of options: `local:vm-1-disk-0,size=4G`.

use std::collections::BTreeMap;

use super::values::{is_name, parse_boolean};

/// The options of one value, such as `local:vm-1-disk-0,size=4G`.
///
/// Reading an option removes it, so those that remain are the ones that the caller does not know.
pub struct Properties<'a> {
    options: BTreeMap<&'a str, &'a str>,
}

impl<'a> Properties<'a> {
    /// Splits a value into its options. A part without `=` is the value of the option `default`.
    pub fn parse(text: &'a str, default: Option<&'a str>) -> Result<Self, String> {
        let mut options = BTreeMap::new();
        for part in text.split(',') {
            if part.trim().is_empty() {
                continue;
            }
            let (name, value) = match part.split_once('=') {
                Some(name_and_value) => name_and_value,
                None => {
                    let name = default.ok_or("has a part that is not `option=value`")?;
                    (name, part)
                }
            };
            if !is_name(name) {
                return Err(
                    "has an option whose name is blank, or holds a space or punctuation".into(),
                );
            }
            if value.is_empty() {
                return Err(format!("has no value for `{name}`"));
            }
            if options.contains_key(name) {
                return Err(format!("has `{name}` twice"));
            }
            options.insert(name, value);
        }
        Ok(Self { options })
    }

    /// Removes an option, and returns its value.
    pub(crate) fn take(&mut self, name: &str) -> Option<&'a str> {
        self.options.remove(name)
    }

    /// Removes an option, and parses its value. An error is prefixed with the option's name.
    pub(crate) fn take_parsed<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.take(name) else {
            return Ok(None);
        };
        match parse(text) {
            Ok(value) => Ok(Some(value)),
            Err(cause) => Err(format!("`{name}` {cause}")),
        }
    }

    /// Removes a boolean option, which is false if it is absent.
    pub(crate) fn take_flag(&mut self, name: &str) -> Result<bool, String> {
        Ok(self.take_parsed(name, parse_boolean)?.unwrap_or(false))
    }

    /// The names of the options that have not been taken, in sorted order.
    pub(crate) fn remaining(&self) -> impl Iterator<Item = &'a str> {
        self.options.keys().copied()
    }

    /// Fails if any option has not been taken.
    pub fn finish(&self) -> Result<(), String> {
        match self.remaining().next() {
            Some(name) => Err(format!("has the unknown option `{name}`")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_splits_at_its_first_equals_sign() {
        let mut options = Properties::parse("serial=YQ==,,local:a,ro=on", Some("file")).unwrap();
        assert_eq!(options.take("file"), Some("local:a"));
        assert_eq!(options.take("serial"), Some("YQ=="));
        assert_eq!(options.finish(), Err("has the unknown option `ro`".into()));
        assert_eq!(options.take_flag("ro"), Ok(true));
        assert_eq!(options.finish(), Ok(()));
    }

    #[test]
    fn a_malformed_value_is_refused_with_its_cause() {
        for (text, expected) in [
            ("a,b", "has `file` twice"),
            ("a=1,a=2", "has `a` twice"),
            ("a=", "has no value for `a`"),
            ("=1", "whose name is blank"),
            ("a=1, b=2", "holds a space"),
        ] {
            let cause = Properties::parse(text, Some("file")).err().unwrap();
            assert!(cause.contains(expected), "{text}: {cause}");
        }
    }
}
