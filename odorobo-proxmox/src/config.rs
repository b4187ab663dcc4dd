//! Proxmox's config grammar: the file with its sections, `qm config`'s output, and the values in them.
//!
//! Any line may hold a password, so no message from here quotes one. This file depends only on
//! `std` and `odorobo_ext`, so that a fuzzer can include it.

use std::collections::{BTreeMap, BTreeSet};

use odorobo_model::text::percent_decode;

#[derive(Clone)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub line: usize,
}

pub type Section = BTreeMap<String, Setting>;

/// A line that Proxmox would pass over, although someone meant something by it.
pub struct BadLine {
    pub line: usize,
    pub cause: &'static str,
    pub fix: &'static str,
}

#[derive(Default)]
pub struct Config {
    pub main: Section,
    /// Edits that wait for the next start.
    pub pending: Section,
    /// `[special:cloudinit]`: the values on the attached seed, of keys that were edited since.
    pub on_seed: Section,
    /// The headers of snapshots and other sections, with their lines. Their contents are not read.
    pub other_sections: Vec<(String, usize)>,
    /// Keys of the main section that a later line replaces, with their lines.
    pub replaced: Vec<(String, usize)>,
    pub bad_lines: Vec<BadLine>,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Main,
    Pending,
    OnSeed,
    Other,
}

impl Config {
    /// The description, in either of its forms, becomes the decoded value of the key `description`.
    pub fn parse(text: &str) -> Self {
        let (mut config, mut within) = (Self::default(), Within::Main);
        let (mut description, mut description_line) = (Vec::new(), None);
        for (text, line) in text.lines().zip(1..) {
            let trimmed = text.trim_ascii_end();
            if let Some(name) = trimmed
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'))
            {
                within = config.open_section(name, line);
            } else if trimmed.is_empty() || within == Within::Other {
            } else if trimmed.contains('\r') {
                let (cause, fix) = (
                    "this line has a carriage return within it",
                    "save the file with LF line ends",
                );
                config.bad_lines.push(BadLine { line, cause, fix });
            } else if let Some(comment) = text.strip_prefix('#') {
                // Backups list their disks in comments of this form.
                if within == Within::Main && !comment.starts_with("qmdump#") {
                    description_line.get_or_insert(line);
                    description.extend(percent_decode(comment.trim_end_matches('\r')));
                    description.push(b'\n');
                }
            } else {
                match setting(trimmed, line) {
                    Ok(setting) if setting.key == "description" && within == Within::Main => {
                        description_line.get_or_insert(line);
                        description.extend(percent_decode(&setting.value));
                    }
                    Ok(setting) => config.insert(within, setting),
                    Err(bad) => config.bad_lines.push(bad),
                }
            }
        }
        let value = String::from_utf8_lossy(&description).trim_end().to_owned();
        if let Some(line) = description_line.filter(|_| !value.is_empty()) {
            config.insert(
                Within::Main,
                Setting {
                    key: "description".into(),
                    value,
                    line,
                },
            );
        }
        config
    }

    /// Of two sections with one name, the last counts.
    fn open_section(&mut self, name: &str, line: usize) -> Within {
        if name.eq_ignore_ascii_case("pending") {
            self.pending.clear();
            Within::Pending
        } else if name.eq_ignore_ascii_case("special:cloudinit") {
            self.on_seed.clear();
            Within::OnSeed
        } else {
            self.other_sections.push((name.to_owned(), line));
            Within::Other
        }
    }

    fn insert(&mut self, within: Within, setting: Setting) {
        let section = match within {
            Within::Main => &mut self.main,
            Within::Pending => &mut self.pending,
            Within::OnSeed => &mut self.on_seed,
            Within::Other => return,
        };
        if let Some(old) = section
            .insert(setting.key.clone(), setting)
            .filter(|_| within == Within::Main)
        {
            self.replaced.push((old.key, old.line));
        }
    }

    /// The config from which the attached seed was made.
    pub fn last_applied(&self) -> Section {
        let mut section = self.main.clone();
        section.extend(self.on_seed.clone());
        if let Some(added) = section.remove("added") {
            list(&added.value).for_each(|key| drop(section.remove(key)));
        }
        section
    }
}

fn setting(text: &str, line: usize) -> Result<Setting, BadLine> {
    let is_key = |key: &str| {
        let stem = key.trim_end_matches(|c: char| c.is_ascii_digit());
        stem.starts_with(|c: char| c.is_ascii_lowercase())
            && stem
                .chars()
                .all(|c| c.is_ascii_lowercase() || "_-".contains(c))
    };
    let (cause, fix) = match text
        .split_once(':')
        .map(|(key, value)| (key, value.trim_ascii()))
    {
        Some((key, "")) if is_key(key) => {
            ("this key has no value", "give it one, or remove the line")
        }
        Some((key, value)) if is_key(key) => {
            let key = if key == "cdrom" { "ide2" } else { key };
            return Ok(Setting {
                key: key.to_owned(),
                value: value.to_owned(),
                line,
            });
        }
        _ if text.starts_with(char::is_whitespace) => {
            ("this line is indented", "start it in the first column")
        }
        _ => (
            "this line is not `key: value`, with the key in lower case",
            "correct it, or remove it",
        ),
    };
    Err(BadLine { line, cause, fix })
}

/// The number in a key such as `scsi3`, if the key is `stem` and a number below `count`.
pub fn index_of(key: &str, stem: &str, count: u32) -> Option<u32> {
    let digits = key.strip_prefix(stem)?;
    digits
        .parse()
        .ok()
        .filter(|index: &u32| *index < count && index.to_string() == digits)
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err("is neither 0 nor 1".into()),
    }
}

pub fn integer(text: &str, range: std::ops::RangeInclusive<u32>) -> Result<u32, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number| !text.starts_with('+') && range.contains(number));
    number.ok_or_else(|| {
        format!(
            "is not a whole number from {} to {}",
            range.start(),
            range.end()
        )
    })
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ';' || c == ',' || c.is_whitespace())
        .filter(|item| !item.is_empty())
}

/// Free text loses one pair of double quotes around it.
pub fn unquoted(text: &str) -> &str {
    text.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(text)
}

/// A value such as `local:vm-1-disk-0,size=4G`. Its reader takes the options that it knows, and judges the rest.
pub struct Properties<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Properties<'a> {
    /// A part without `=` is the value of `default`.
    pub fn parse(text: &'a str, default: Option<&'a str>) -> Result<Self, String> {
        let mut options = BTreeMap::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let named = part.split_once('=').or(default.map(|name| (name, part)));
            let (name, value) = named.ok_or("has a part that is not `option=value`")?;
            if name.is_empty()
                || !name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            {
                return Err(
                    "has an option whose name is blank, or holds a space or punctuation".into(),
                );
            }
            if value.is_empty() {
                return Err(format!("has no value for `{name}`"));
            }
            if options.insert(name, value).is_some() {
                return Err(format!("has `{name}` twice"));
            }
        }
        Ok(Self(options))
    }

    pub fn take(&mut self, name: &str) -> Option<&'a str> {
        self.0.remove(name)
    }

    /// Takes an option and reads it. The error names the option.
    pub fn read<T>(
        &mut self,
        name: &str,
        read: impl Fn(&'a str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.take(name)
            .map(read)
            .transpose()
            .map_err(|cause| format!("`{name}` {cause}"))
    }

    /// Takes a boolean that is off when absent.
    pub fn flag(&mut self, name: &str) -> Result<bool, String> {
        Ok(self.read(name, boolean)?.unwrap_or(false))
    }

    /// The options that nobody has taken.
    pub fn rest(&self) -> BTreeSet<&'a str> {
        self.0.keys().copied().collect()
    }

    /// Fails if any option is left.
    pub fn finish(&self) -> Result<(), String> {
        self.0.keys().next().map_or(Ok(()), |name| {
            Err(format!("has the unknown option `{name}`"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(section: &Section) -> Vec<(&str, &str)> {
        section
            .values()
            .map(|setting| (&*setting.key, &*setting.value))
            .collect()
    }

    #[test]
    fn sections_stay_apart() {
        let config = Config::parse(
            "cores: 2 \r\n\r\ncdrom: none\nname: a # b\n[Pending]\r\ncores: 4\n[cloudinit]\ncores: 8\n???\n\
             [special:cloudinit]\nname: old\nadded: cores,ide2\n",
        );
        assert_eq!(
            pairs(&config.main),
            [("cores", "2"), ("ide2", "none"), ("name", "a # b")]
        );
        assert_eq!(pairs(&config.pending), [("cores", "4")]);
        assert_eq!(config.other_sections, [("cloudinit".to_owned(), 7)]);
        assert_eq!(pairs(&config.last_applied()), [("name", "old")]);
        assert!(config.bad_lines.is_empty());
    }

    #[test]
    fn both_forms_of_a_description_read_alike() {
        for text in [
            "#caf%C3%A9%3A a+b\r\n# 100%\n#qmdump#map:scsi0:x\n",
            "description: caf%C3%A9%3A a+b%0A 100%25%0A",
        ] {
            assert_eq!(
                pairs(&Config::parse(text).main),
                [("description", "café: a+b\n 100%")]
            );
        }
    }

    #[test]
    fn lines_that_do_not_count_are_noted() {
        let config =
            Config::parse("cores: 1\n cores: 2\nCores: 3\ncores:\ncores 5\ncores: 6\na: b\rc: d\n");
        assert_eq!(
            config
                .bad_lines
                .iter()
                .map(|bad| bad.line)
                .collect::<Vec<_>>(),
            [2, 3, 4, 5, 7]
        );
        assert_eq!(
            (pairs(&config.main), &config.replaced[..]),
            (vec![("cores", "6")], &[("cores".into(), 1)][..])
        );
    }

    #[test]
    fn properties_split_at_the_first_equals_sign() {
        let mut options = Properties::parse("serial=YQ==,,local:a,ro=on", Some("file")).unwrap();
        assert_eq!(
            (options.take("file"), options.take("serial")),
            (Some("local:a"), Some("YQ=="))
        );
        assert_eq!(options.finish(), Err("has the unknown option `ro`".into()));
        assert_eq!(options.flag("ro"), Ok(true));
        for text in ["a,b", "a=1,a=2", "a=", "=1", "a=1, b=2"] {
            assert!(Properties::parse(text, Some("file")).is_err(), "{text}");
        }
    }

    #[test]
    fn numbers_are_digits_alone() {
        assert_eq!(integer("07", 1..=9), Ok(7));
        assert!(
            ["+7", "7.0", "0", "10", "", "99999999999"]
                .iter()
                .all(|text| integer(text, 1..=9).is_err())
        );
        assert_eq!(
            ["net3", "net03", "net32", "net"].map(|key| index_of(key, "net", 32)),
            [Some(3), None, None, None]
        );
    }
}
