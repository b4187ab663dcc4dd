//! Where PyYAML, which cloud-init reads with, parts from YAML 1.2.

use std::ops::Range;

use super::Fault;
use crate::diagnostic::Position;
use crate::text::line_of;

fn position(text: &str, offset: usize) -> Position {
    let line = text
        .get(..offset)
        .and_then(|before| before.rsplit('\n').next())
        .unwrap_or_default();
    Position {
        line: line_of(text.as_bytes(), offset),
        column: line.chars().count() + 1,
    }
}

/// PyYAML refuses control characters anywhere, even in quotes.
pub fn check_characters(text: &str) -> Result<(), Fault> {
    let refused = |c: char| {
        (c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}'))
            || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    text.find(refused).map_or(Ok(()), |offset| {
        let fix = "remove it, or write it as an escape such as \\e within double quotes";
        Err(Fault {
            at: position(text, offset),
            cause: "a control character".into(),
            fix,
        })
    })
}

/// PyYAML takes a tab only in a comment, or in a quoted or block scalar.
pub struct Tabs<'a> {
    text: &'a str,
    checked: usize,
}

impl<'a> Tabs<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            checked: if text.contains('\t') { 0 } else { text.len() },
        }
    }

    /// Checks the text up to `scalar`, and passes over that.
    pub fn allow(&mut self, scalar: Range<usize>) -> Result<(), Fault> {
        let mut offset = self.checked;
        for line in self
            .text
            .get(self.checked..scalar.start)
            .unwrap_or_default()
            .split_inclusive('\n')
        {
            if let Some((before, _)) = line.split_once('\t')
                && !before.starts_with('#')
                && !before.contains(" #")
            {
                let cause = "a tab, which cloud-init's YAML reader refuses outside quotes".into();
                return Err(Fault {
                    at: position(self.text, offset + before.len()),
                    cause,
                    fix: "use spaces",
                });
            }
            offset += line.len();
        }
        self.checked = self.checked.max(scalar.end);
        Ok(())
    }
}

/// Whether an unquoted scalar has the form of a MAC address and of a base-60 integer.
pub fn is_numeric_mac(text: &str) -> bool {
    let sexagesimal = |group: &str| matches!(group.as_bytes(), [b'0'..=b'5', b'0'..=b'9']);
    text.len() == 17
        && matches!(text.as_bytes(), [b'1'..=b'9', b'0'..=b'9', b':', ..])
        && text.split(':').skip(1).all(sexagesimal)
}
