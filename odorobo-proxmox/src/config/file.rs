//! Parses a guest's config file, or the output of `qm config`, into sections of keys.

use std::collections::BTreeMap;

use odorobo_model::text::percent_decode;

use super::values::split_list;

/// The value that Proxmox reads if a key is followed only by blanks. Proxmox copies it into the
/// seed, so it affects the instance-id.
const BLANK: &str = " ";

/// The keys that may have a blank value. Proxmox skips any other line that has one.
const KEYS_THAT_MAY_BE_BLANK: [&str; 6] = [
    "cipassword",
    "ciuser",
    "ipconfig",
    "nameserver",
    "searchdomain",
    "tags",
];

/// One `key: value` line.
#[derive(Clone)]
pub struct Setting {
    /// The key, such as `net0`.
    pub key: String,
    /// The value, without the whitespace around it. A value of blanks alone is one space.
    pub value: String,
    /// The line's number, counted from 1.
    pub line: usize,
}

impl Setting {
    /// Whether the value consists only of blanks. Terraform's provider writes unset settings in
    /// this way.
    pub(crate) fn is_blank(&self) -> bool {
        self.value == BLANK
    }
}

/// The settings of one section, by key.
pub type Section = BTreeMap<String, Setting>;

/// A line that cannot be read. Proxmox would skip it, although its author meant something by it.
pub struct BadLine {
    /// The line's number, counted from 1.
    pub line: usize,
    /// What is wrong with it.
    pub cause: &'static str,
    /// What the user can do about it.
    pub fix: &'static str,
}

/// A guest's config.
#[derive(Default)]
pub struct Config {
    /// The keys before the first section header, which describe the guest as it runs.
    pub main: Section,
    /// The lines that cannot be read.
    pub bad_lines: Vec<BadLine>,
    /// `[PENDING]`: the edits that wait for the guest's next start.
    pub(crate) pending: Section,
    /// `[special:cloudinit]`: the old values of the keys that were edited after the seed was made.
    pub(crate) special_cloudinit: Section,
    /// The headers of snapshots and of any other sections. Their contents are not read.
    pub(crate) other_sections: Vec<Header>,
    /// The settings of the main section whose key a later line sets again.
    pub(crate) replaced: Vec<Setting>,
    /// The settings that Proxmox skips, because their value is blank.
    pub(crate) skipped_blanks: Vec<Setting>,
}

/// A line such as `[before-upgrade]`, which opens a section.
pub struct Header {
    /// The text between the brackets.
    pub name: String,
    /// The line's number, counted from 1.
    pub line: usize,
}

impl Config {
    /// Parses a config. This cannot fail: a line that cannot be read goes to `bad_lines`.
    ///
    /// A file has its description in `#` comments, and `qm config` prints it as a key. In both
    /// cases it becomes the decoded value of the key `description`.
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser::default();
        for (index, line_text) in text.lines().enumerate() {
            parser.read_line(line_text, index + 1);
        }
        parser.finish()
    }

    /// The main section as it was when Proxmox made the seed that is now attached to the guest.
    pub fn last_applied(&self) -> Section {
        let mut section = self.main.clone();
        section.extend(self.special_cloudinit.clone());
        // `added` lists the keys that did not exist yet.
        if let Some(added) = section.remove("added") {
            for key in split_list(&added.value) {
                section.remove(key);
            }
        }
        section
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum SectionKind {
    #[default]
    Main,
    Pending,
    SpecialCloudinit,
    Other,
}

#[derive(Default)]
struct Parser {
    config: Config,
    /// The section that the next line belongs to.
    section: SectionKind,
    /// The description so far, decoded.
    description: Vec<u8>,
    /// The line on which the description starts.
    description_line: Option<usize>,
}

impl Parser {
    fn read_line(&mut self, text: &str, line: usize) {
        let trimmed = text.trim_ascii_end();
        if let Some(name) = header_name(trimmed) {
            self.open_section(name, line);
            return;
        }
        if trimmed.is_empty() || self.section == SectionKind::Other {
            return;
        }
        if trimmed.contains('\r') {
            self.config.bad_lines.push(BadLine {
                line,
                cause: "this line has a carriage return within it",
                fix: "save the file with LF line ends",
            });
            return;
        }
        if let Some(comment) = text.strip_prefix('#') {
            self.add_comment(comment, line);
            return;
        }
        match parse_setting(text.trim_end_matches('\r'), line) {
            Ok(setting) => self.add_setting(setting),
            Err(bad_line) => self.config.bad_lines.push(bad_line),
        }
    }

    /// Starts a section. If two sections have the same name, the later one replaces the earlier.
    fn open_section(&mut self, name: &str, line: usize) {
        if name.eq_ignore_ascii_case("pending") {
            self.config.pending.clear();
            self.section = SectionKind::Pending;
        } else if name.eq_ignore_ascii_case("special:cloudinit") {
            self.config.special_cloudinit.clear();
            self.section = SectionKind::SpecialCloudinit;
        } else {
            let name = name.to_owned();
            self.config.other_sections.push(Header { name, line });
            self.section = SectionKind::Other;
        }
    }

    fn add_comment(&mut self, comment: &str, line: usize) {
        // A config from a backup lists its disks in comments that are no part of the description.
        let is_from_backup = comment.starts_with("qmdump#");
        if self.section == SectionKind::Main && !is_from_backup {
            self.add_to_description(comment.trim_end_matches('\r'), line);
            self.description.push(b'\n');
        }
    }

    fn add_to_description(&mut self, encoded: &str, line: usize) {
        if self.description_line.is_none() {
            self.description_line = Some(line);
        }
        self.description.extend(percent_decode(encoded));
    }

    fn add_setting(&mut self, setting: Setting) {
        let key = setting.key.clone();
        if setting.is_blank() && !KEYS_THAT_MAY_BE_BLANK.contains(&stem(&key)) {
            if key != "description" {
                self.config.skipped_blanks.push(setting);
            }
            return;
        }
        match self.section {
            SectionKind::Main => {
                if key == "description" {
                    self.add_to_description(&setting.value, setting.line);
                } else if let Some(earlier) = self.config.main.insert(key, setting) {
                    self.config.replaced.push(earlier);
                }
            }
            SectionKind::Pending => {
                self.config.pending.insert(key, setting);
            }
            SectionKind::SpecialCloudinit => {
                self.config.special_cloudinit.insert(key, setting);
            }
            SectionKind::Other => {}
        }
    }

    fn finish(mut self) -> Config {
        let description = String::from_utf8_lossy(&self.description);
        let description = description.trim_end();
        if let Some(line) = self.description_line
            && !description.is_empty()
        {
            let setting = Setting {
                key: "description".into(),
                value: description.to_owned(),
                line,
            };
            self.config.main.insert(setting.key.clone(), setting);
        }
        self.config
    }
}

fn header_name(text: &str) -> Option<&str> {
    text.strip_prefix('[')?.strip_suffix(']')
}

fn parse_setting(text: &str, line: usize) -> Result<Setting, BadLine> {
    if text.starts_with(char::is_whitespace) {
        return Err(BadLine {
            line,
            cause: "this line is indented",
            fix: "start it in the first column",
        });
    }
    let (key, value) = match text.split_once(':') {
        Some((key, value)) if is_key(key) => (key, value),
        _ => {
            return Err(BadLine {
                line,
                cause: "this line is not `key: value`, with the key in lower case",
                fix: "correct it, or remove it",
            });
        }
    };
    // An editor may have stripped trailing blanks. For these two keys, an empty value means the
    // same as a blank one.
    if value.is_empty() && !matches!(key, "tags" | "description") {
        return Err(BadLine {
            line,
            cause: "this key has no value",
            fix: "give it one, or remove the line",
        });
    }
    let value = match value.trim_ascii() {
        "" => BLANK,
        trimmed => trimmed,
    };
    // Proxmox takes `cdrom` as another name for `ide2`.
    let key = if key == "cdrom" { "ide2" } else { key };
    Ok(Setting {
        key: key.to_owned(),
        value: value.to_owned(),
        line,
    })
}

/// A key is a lower-case letter, then any such letters, `_` and `-`, and then any digits.
fn is_key(text: &str) -> bool {
    let stem = stem(text);
    stem.starts_with(|c: char| c.is_ascii_lowercase())
        && stem
            .chars()
            .all(|c| c.is_ascii_lowercase() || c == '_' || c == '-')
}

/// A key without its number, such as `net` for `net0`.
fn stem(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(section: &Section) -> Vec<(&str, &str)> {
        section
            .values()
            .map(|setting| (setting.key.as_str(), setting.value.as_str()))
            .collect()
    }

    #[test]
    fn sections_stay_apart() {
        let config = Config::parse(
            "cores: 2 \r\n\
             \r\n\
             cdrom: none\n\
             name: a # b\n\
             [Pending]\r\n\
             cores: 4\n\
             [cloudinit]\n\
             cores: 8\n\
             ???\n\
             [special:cloudinit]\n\
             name: old\n\
             added: cores,ide2\n",
        );
        assert_eq!(
            pairs(&config.main),
            [("cores", "2"), ("ide2", "none"), ("name", "a # b")]
        );
        assert_eq!(pairs(&config.pending), [("cores", "4")]);
        assert_eq!(config.other_sections.len(), 1);
        assert_eq!(config.other_sections[0].name, "cloudinit");
        assert_eq!(config.other_sections[0].line, 7);
        assert_eq!(pairs(&config.last_applied()), [("name", "old")]);
        assert!(config.bad_lines.is_empty());
    }

    #[test]
    fn both_forms_of_a_description_read_alike() {
        let in_a_file = "#caf%C3%A9%3A a+b\r\n# 100%\n#qmdump#map:scsi0:x\n";
        let from_qm_config = "description: caf%C3%A9%3A a+b%0A 100%25%0A";
        for text in [in_a_file, from_qm_config] {
            let config = Config::parse(text);
            assert_eq!(pairs(&config.main), [("description", "café: a+b\n 100%")]);
        }
    }

    #[test]
    fn a_line_that_cannot_be_read_is_noted_with_its_cause() {
        for (text, expected) in [
            (" cores: 2", "is indented"),
            ("Cores: 3", "is not `key: value`"),
            ("cores 5", "is not `key: value`"),
            ("cores:", "has no value"),
            ("a: b\rc: d", "has a carriage return"),
        ] {
            let config = Config::parse(&format!("cores: 1\n{text}\n"));
            assert_eq!(pairs(&config.main), [("cores", "1")], "{text}");
            assert_eq!(config.bad_lines.len(), 1, "{text}");
            assert_eq!(config.bad_lines[0].line, 2, "{text}");
            assert!(config.bad_lines[0].cause.contains(expected), "{text}");
        }
    }

    #[test]
    fn the_last_of_two_lines_with_one_key_wins() {
        let config = Config::parse("cores: 1\ncores: 6\n");
        assert_eq!(pairs(&config.main), [("cores", "6")]);
        assert_eq!(config.replaced.len(), 1);
        assert_eq!(config.replaced[0].key, "cores");
        assert_eq!(config.replaced[0].line, 1);
    }
}
