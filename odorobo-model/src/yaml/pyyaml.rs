//! Where PyYAML, the parser that cloud-init uses, differs from YAML 1.2.

use super::document::ParseError;
use crate::diagnostic::Position;
use crate::text::line_of;

/// Refuses control characters. PyYAML does so anywhere, even in quotes.
pub fn check_characters(text: &str) -> Result<(), ParseError> {
    if let Some(offset) = text.find(is_refused_character) {
        return Err(ParseError {
            at: position_at(text, offset),
            cause: "a control character".into(),
            fix: "remove it, or write it as an escape such as \\e within double quotes",
        });
    }
    Ok(())
}

fn is_refused_character(character: char) -> bool {
    match character {
        '\t' | '\n' | '\r' | '\u{85}' => false,
        '\u{fffe}' | '\u{ffff}' => true,
        _ => character.is_control(),
    }
}

/// Looks for tabs that PyYAML refuses. PyYAML accepts a tab only in a comment, a quoted scalar or a
/// block scalar. So the caller checks the text up to each such scalar, and then skips the scalar.
pub struct TabChecker<'a> {
    text: &'a str,
    /// The byte offset at which the next check starts.
    start: usize,
}

impl<'a> TabChecker<'a> {
    pub fn new(text: &'a str) -> Self {
        // Most texts have no tab, and then there is nothing to check.
        let start = if text.contains('\t') { 0 } else { text.len() };
        Self { text, start }
    }

    /// Checks the text between the last skip and the byte offset `end`.
    pub fn check_up_to(&self, end: usize) -> Result<(), ParseError> {
        let unchecked = self.text.get(self.start..end).unwrap_or_default();
        let mut line_start = self.start;
        for line in unchecked.split_inclusive('\n') {
            if let Some((before_tab, _)) = line.split_once('\t')
                && !opens_comment(before_tab)
            {
                return Err(ParseError {
                    at: position_at(self.text, line_start + before_tab.len()),
                    cause: "a tab, which cloud-init's YAML reader refuses outside quotes".into(),
                    fix: "use spaces",
                });
            }
            line_start += line.len();
        }
        Ok(())
    }

    /// Leaves all text before the byte offset `end` out of later checks.
    pub fn skip_to(&mut self, end: usize) {
        self.start = self.start.max(end);
    }
}

fn opens_comment(text: &str) -> bool {
    text.starts_with('#') || text.contains(" #")
}

/// Whether an unquoted scalar has the form of a MAC address, and also that of a base-60 integer.
pub fn is_numeric_mac(text: &str) -> bool {
    if text.len() != "52:54:00:12:34:56".len() {
        return false;
    }
    let Some((first, rest)) = text.split_once(':') else {
        return false;
    };
    let is_below_60 = |pair: &str| matches!(pair.as_bytes(), [b'0'..=b'5', b'0'..=b'9']);
    matches!(first.as_bytes(), [b'1'..=b'9', b'0'..=b'9']) && rest.split(':').all(is_below_60)
}

fn position_at(text: &str, offset: usize) -> Position {
    let before = text.get(..offset).unwrap_or_default();
    let before_on_line = before.rsplit('\n').next().unwrap_or_default();
    Position {
        line: line_of(text.as_bytes(), offset),
        column: before_on_line.chars().count() + 1,
    }
}
