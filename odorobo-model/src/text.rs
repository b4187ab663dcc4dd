//! Decodes the text that users give us, quotes text for terminals, shells and YAML, and suggests
//! corrections for misspelt words.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

/// The bytes in a mebibyte.
pub(crate) const MIB: usize = 1 << 20;

/// The character that some editors put at the start of a file, to show its encoding.
pub(crate) const BYTE_ORDER_MARK: char = '\u{feff}';
const UTF8_MARK: &[u8] = "\u{feff}".as_bytes();

const PERCENT_ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b':');

/// A longer word cannot be a misspelling of any name that we know, and would be slow to compare.
const MAX_MISSPELT_BYTES: usize = 64;
/// A shorter word is not taken for the start or the end of a longer one.
const MIN_ABBREVIATION_BYTES: usize = 3;

/// Escapes what a terminal would act on: control characters, and those that reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(affects_terminal) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if affects_terminal(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// Escapes the same characters in JSON text, which then still stands for the same values.
///
/// JSON's own syntax is printable ASCII and line ends, so any other character is within a string.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\n' && affects_terminal(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn affects_terminal(character: char) -> bool {
    let breaks_or_reorders_lines = matches!(
        character,
        '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    character.is_control() || breaks_or_reorders_lines
}

/// Writes a double-quoted scalar that YAML 1.1 and 1.2 both read back as `text`.
///
/// Ordinary non-ASCII text is not escaped, because PyYAML does not join surrogate escapes.
pub fn yaml_quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        if character == '"' || character == '\\' {
            quoted.push('\\');
            quoted.push(character);
        } else if character == '\n' {
            quoted.push_str("\\n");
        } else if needs_yaml_escape(character) {
            quoted.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            quoted.push(character);
        }
    }
    quoted.push('"');
    quoted
}

fn needs_yaml_escape(character: char) -> bool {
    let is_line_break = matches!(character, '\u{2028}' | '\u{2029}');
    let is_refused = matches!(character, BYTE_ORDER_MARK | '\u{fffe}' | '\u{ffff}');
    character.is_control() || is_line_break || is_refused
}

/// Writes `word` so that a POSIX shell reads it back as one word.
///
/// Control characters are escaped within `$'...'`, so the result is safe to print.
pub fn shell_quote(word: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c);
    if !word.is_empty() && word.chars().all(is_safe) {
        return word.to_owned();
    }
    if !word.contains(affects_terminal) {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let mut quoted = String::from("$'");
    for byte in word.bytes() {
        let is_printable = byte == b' ' || byte.is_ascii_graphic();
        if is_printable && byte != b'\'' && byte != b'\\' {
            quoted.push(char::from(byte));
        } else {
            quoted.push_str(&format!("\\{byte:03o}"));
        }
    }
    quoted.push('\'');
    quoted
}

/// Percent-encodes all but letters, digits and `-._:`.
pub fn percent_encode(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, PERCENT_ENCODED).to_string()
}

/// Decodes `%XX`. A `%` that starts no escape stays as it is.
pub fn percent_decode(text: &str) -> Vec<u8> {
    percent_encoding::percent_decode_str(text).collect()
}

/// The candidate that `word` most likely stands for, if any is near enough.
///
/// A misspelling is preferred to an abbreviation. Of two candidates that are equally near, the
/// first is returned.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > MAX_MISSPELT_BYTES {
        return None;
    }
    let word = without_case_and_separators(word);
    let mut misspelt = None;
    let mut fewest_edits = usize::MAX;
    let mut abbreviated = None;
    for candidate in candidates {
        let spelling = without_case_and_separators(candidate);
        let edits = strsim::osa_distance(&word, &spelling);
        // One character in four may be wrong. Even the shortest word may have one mistake.
        let allowed_edits = (spelling.len() / 4).max(1);
        if edits <= allowed_edits && edits < fewest_edits {
            misspelt = Some(candidate);
            fewest_edits = edits;
        }
        if abbreviated.is_none() && is_abbreviation(&word, &spelling) {
            abbreviated = Some(candidate);
        }
    }
    misspelt.or(abbreviated)
}

fn without_case_and_separators(word: &str) -> String {
    word.to_lowercase().replace(['-', '_', ' '], "")
}

fn is_abbreviation(short: &str, long: &str) -> bool {
    short.len() >= MIN_ABBREVIATION_BYTES && (long.starts_with(short) || long.ends_with(short))
}

/// Decodes UTF-8 or UTF-16, and drops any byte-order mark.
///
/// The error is the line of the first bad byte.
pub fn decode(mut bytes: Vec<u8>) -> Result<String, usize> {
    if is_utf16(&bytes) {
        return decode_utf16(&bytes);
    }
    // This keeps the buffer, where a decoder would make a second copy of a large manifest.
    remove_utf8_mark(&mut bytes);
    String::from_utf8(bytes)
        .map_err(|error| line_of(error.as_bytes(), error.utf8_error().valid_up_to()))
}

fn decode_utf16(bytes: &[u8]) -> Result<String, usize> {
    // The decoder follows a byte-order mark by itself, if there is one.
    let mut decoder = encoding_without_mark(bytes).new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or_default());
    match decoder.decode_to_string_without_replacement(bytes, &mut text, true) {
        (DecoderResult::InputEmpty, _) => Ok(text),
        _ => Err(line_of(text.as_bytes(), text.len())),
    }
}

/// Detects the encoding of a text without a byte-order mark. YAML requires such a text to start
/// with an ASCII character, so a zero byte beside that character means UTF-16.
fn encoding_without_mark(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [0x01..=0x7f, 0, ..] => UTF_16LE,
        [0, 0x01..=0x7f, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// Whether [`decode`] would read these bytes as UTF-16.
pub(crate) fn is_utf16(bytes: &[u8]) -> bool {
    let marked = Encoding::for_bom(bytes).map(|(encoding, _length)| encoding);
    marked.unwrap_or(encoding_without_mark(bytes)) != UTF_8
}

/// Whether `bytes` start with a byte-order mark in UTF-8.
pub(crate) fn has_utf8_mark(bytes: &[u8]) -> bool {
    bytes.starts_with(UTF8_MARK)
}

/// Removes a byte-order mark in UTF-8 from the start of `bytes`, if there is one.
pub(crate) fn remove_utf8_mark(bytes: &mut Vec<u8>) {
    if has_utf8_mark(bytes) {
        bytes.drain(..UTF8_MARK.len());
    }
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_of(bytes: &[u8], offset: usize) -> usize {
    let before = bytes.get(..offset).unwrap_or(bytes);
    1 + before.iter().filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
#[expect(clippy::disallowed_types, reason = "a real shell judges the quoting")]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_text, seeded, utf16_be, utf16_le};
    use crate::yaml::{self, Dialect};

    #[test]
    fn only_a_near_word_is_suggested() {
        let fields = ["max_vcpus", "vcpus", "memory_bytes", "user_data"];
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
    fn what_editors_save_is_decoded() {
        for text in ["a: é語🦀", "\u{feff}a: é語🦀"] {
            for bytes in [text.into(), utf16_le(text), utf16_be(text)] {
                assert_eq!(decode(bytes).unwrap(), "a: é語🦀");
            }
        }
    }

    #[test]
    fn a_broken_text_gives_the_line_of_its_first_bad_byte() {
        assert_eq!(decode(b"a\nb: \xe9\n".to_vec()), Err(2));

        let lone_surrogate = vec![0x00, 0xd8];
        let bytes = [utf16_le("a\nb\n"), lone_surrogate, utf16_le("c\nd")].concat();
        assert_eq!(decode(bytes), Err(3));

        let mut cut_short = utf16_be("\u{feff}a\nb");
        cut_short.pop();
        assert_eq!(decode(cut_short), Err(2));
    }

    #[test]
    fn percent_coding_leaves_alone_what_needs_none() {
        assert_eq!(percent_encode("a-._:~/ é"), "a-._:%7E%2F%20%C3%A9");
        assert_eq!(percent_decode("%2f%zz+%4"), b"/%zz+%4");
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_shell_reads_back_what_was_quoted(word in any_text()) {
            let quoted = shell_quote(&word);
            prop_assert_eq!(printable(&quoted), quoted.as_str());
            // The brackets show where each word ends, in case the shell splits it.
            let script = format!("printf '[%s]' {quoted}");
            let output = Command::new("bash").args(["-c", &script]).output()?;
            prop_assert_eq!(output.stdout, format!("[{word}]").into_bytes());
        }

        #[test]
        fn yaml_reads_back_what_was_quoted(text in any_text()) {
            let document = yaml::parse(&yaml_quote(&text), Dialect::Guest).unwrap();
            prop_assert_eq!(document.root.text(), Some(text.as_str()));
        }

        #[test]
        fn percent_encoding_round_trips(text in any_text()) {
            prop_assert_eq!(percent_decode(&percent_encode(&text)), text.as_bytes());
        }
    }
}
