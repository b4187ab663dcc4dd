//! Reading users' text, and keeping it text wherever it is written.

use std::borrow::Cow;
use std::fmt::Write;

/// Escapes what a terminal would act on: control characters, and those that reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if acts(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// A double-quoted scalar that YAML 1.1 and 1.2 both read as this very text.
///
/// Other non-ASCII text stays literal, because PyYAML does not join surrogate escapes.
pub fn yaml_quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            _ if c.is_control()
                || matches!(
                    c,
                    '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
                ) =>
            {
                let _ = write!(quoted, "\\u{:04x}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// One word for a POSIX shell. Control characters are written in `$'...'`, so it is safe to print.
pub fn shell_quote(word: &str) -> String {
    if !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c))
    {
        return word.to_owned();
    }
    if printable(word) == word {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"'\\".contains(&byte);
    let body: String = word
        .bytes()
        .map(|byte| {
            if plain(byte) {
                char::from(byte).to_string()
            } else {
                format!("\\{byte:03o}")
            }
        })
        .collect();
    format!("$'{body}'")
}

/// Percent-encodes all but letters, digits and `-._:`.
pub fn percent_encode(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
    text.bytes()
        .map(|byte| {
            if plain(byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        })
        .collect()
}

/// Decodes `%XX`. A `%` that starts no escape stays as it is.
pub fn percent_decode(text: &str) -> Vec<u8> {
    let digit = |byte: &u8| {
        char::from(*byte)
            .to_digit(16)
            .and_then(|digit| u8::try_from(digit).ok())
    };
    let (mut decoded, mut rest) = (Vec::new(), text.as_bytes());
    while let Some((&byte, after)) = rest.split_first() {
        match (
            byte,
            after.first().and_then(digit),
            after.get(1).and_then(digit),
        ) {
            (b'%', Some(high), Some(low)) => {
                decoded.push(high << 4 | low);
                rest = &after[2..];
            }
            _ => {
                decoded.push(byte);
                rest = after;
            }
        }
    }
    decoded
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 64 {
        return None;
    }
    let fold = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    let word = fold(word);
    let distance = |candidate: &str| {
        let candidate = fold(candidate);
        let edits = strsim::osa_distance(&word, &candidate);
        let shortened =
            word.len() >= 3 && (candidate.starts_with(&word) || candidate.ends_with(&word));
        (edits <= (candidate.len() / 4).max(1))
            .then_some(edits)
            .or(shortened.then_some(usize::MAX))
    };
    candidates
        .into_iter()
        .filter_map(|c| Some((distance(c)?, c)))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, c)| c)
}

pub const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// How to read a code unit, when `bytes` is UTF-16. Without a mark, the first character is taken to be ASCII.
pub fn utf16_order(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

/// Decodes UTF-8 or UTF-16, less any byte-order mark. The error is the line of the first bad byte.
pub fn decode(mut bytes: Vec<u8>) -> Result<String, usize> {
    let mut text = String::new();
    if let Some(unit) = utf16_order(&bytes) {
        let (pairs, odd) = bytes.as_chunks();
        let whole = char::decode_utf16(pairs.iter().copied().map(unit))
            .all(|c| c.map(|c| text.push(c)).is_ok());
        if !whole || !odd.is_empty() {
            return Err(text.matches('\n').count() + 1);
        }
        bytes = text.into_bytes();
    }
    if bytes.starts_with(UTF8_MARK) {
        bytes.drain(..UTF8_MARK.len());
    }
    String::from_utf8(bytes)
        .map_err(|error| line_of(error.as_bytes(), error.utf8_error().valid_up_to()))
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_of(bytes: &[u8], offset: usize) -> usize {
    bytes
        .iter()
        .take(offset)
        .filter(|&&byte| byte == b'\n')
        .count()
        + 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_text, seeded};

    #[test]
    fn suggests_only_what_is_near() {
        let fields = ["vcpus", "max_vcpus", "memory_bytes", "user_data"];
        for (word, expected) in [
            ("vcpu", Some("vcpus")),
            ("cpus", Some("vcpus")),
            ("memory", Some("memory_bytes")),
            ("userData", Some("user_data")),
            ("colour", None),
        ] {
            assert_eq!(closest(word, fields), expected, "{word}");
        }
    }

    #[test]
    fn decodes_what_editors_save() {
        let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| {
            format!("{mark}a: é🦀")
                .encode_utf16()
                .flat_map(unit)
                .collect()
        };
        for bytes in [
            "\u{feff}a: é🦀".into(),
            utf16("\u{feff}", u16::to_le_bytes),
            utf16("\u{feff}", u16::to_be_bytes),
            utf16("", u16::to_le_bytes),
        ] {
            assert_eq!(decode(bytes).unwrap(), "a: é🦀");
        }
        assert_eq!(decode(b"a\nb: \xe9".to_vec()), Err(2));
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_shell_reads_back_what_was_quoted(word in any_text()) {
            let quoted = shell_quote(&word);
            prop_assert_eq!(printable(&quoted), quoted.as_str());
            let output = std::process::Command::new("bash").args(["-c", &format!("printf %s {quoted}")]).output()?;
            prop_assert_eq!(output.stdout, word.as_bytes());
        }

        #[test]
        fn yaml_reads_back_what_was_quoted(text in any_text()) {
            let document = crate::yaml::parse(&yaml_quote(&text), crate::yaml::Dialect::Guest).unwrap();
            prop_assert_eq!(document.root.text(), Some(text.as_str()));
        }

        #[test]
        fn percent_encoding_round_trips(text in any_text()) {
            prop_assert_eq!(percent_decode(&percent_encode(&text)), text.as_bytes());
        }
    }
}
