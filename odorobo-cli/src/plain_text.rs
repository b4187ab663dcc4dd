//! Turns a guest's console output into plain text, with no control sequences for a terminal to act
//! on.

use anstream::adapter::StripBytes;
use encoding_rs::{Decoder, UTF_8};
use odorobo_model::text::printable;

/// Converts one stream, which may be cut into pieces anywhere.
///
/// Colours and other escape sequences are left out. Nothing can be overwritten, so text after a
/// carriage return starts a new line.
pub struct PlainText {
    decoder: Decoder,
    escapes: StripBytes,
    line: Line,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    Empty,
    HasText,
    /// It has text, and a carriage return has followed.
    Returned,
}

impl Default for PlainText {
    fn default() -> Self {
        Self::new()
    }
}

impl PlainText {
    pub fn new() -> Self {
        Self {
            decoder: UTF_8.new_decoder_without_bom_handling(),
            escapes: StripBytes::new(),
            line: Line::Empty,
        }
    }

    /// The text of the stream's next piece. Its only control characters are tabs and line feeds.
    pub fn convert(&mut self, bytes: &[u8]) -> String {
        let room = self.decoder.max_utf8_buffer_length(bytes.len());
        let mut decoded = String::with_capacity(room.unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut decoded, false);

        let mut text = String::new();
        for character in decoded.chars() {
            if character == '\n' {
                text.push('\n');
                self.line = Line::Empty;
                // A sequence that is never ended must not hide the lines that follow.
                self.escapes = StripBytes::new();
            } else if self.is_text(character) {
                self.add(character, &mut text);
            }
        }
        text
    }

    /// Whether the stream's next character is text, and no part of an escape sequence.
    ///
    /// `StripBytes` gets one character at a time. Given more, it takes the rest of a sequence for
    /// text once a tab or a carriage return has come within that sequence.
    fn is_text(&mut self, character: char) -> bool {
        let mut buffer = [0; 4];
        let bytes = character.encode_utf8(&mut buffer).as_bytes();
        self.escapes.strip_next(bytes).count() > 0
    }

    fn add(&mut self, character: char, text: &mut String) {
        if character == '\r' {
            if self.line == Line::HasText {
                self.line = Line::Returned;
            }
            return;
        }
        if self.line == Line::Returned {
            text.push('\n');
        }
        self.line = Line::HasText;
        if character == '\t' {
            text.push(character);
        } else {
            text.push_str(&printable(character.encode_utf8(&mut [0; 4])));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_is_left_however_the_stream_is_cut() {
        let cases: [(&[u8], &str); 9] = [
            (b"[\x1b[0;32m  OK  \x1b[0m] up\r\n", "[  OK  ] up\n"),
            (b"\x1b]0;title\x07a\x1b[6n\x1b[2J\x07\x08\x00b", "ab"),
            (b"\x1b]52;never ended\nnext\n", "\nnext\n"),
            (b"a\x1b[1\r;32mb", "a\nb"),
            (b"\r10%\r\r20%\r\n", "10%\n20%\n"),
            ("é\t語🦀".as_bytes(), "é\t語🦀"),
            (b"a\xffb\x9b31m", "a\u{fffd}b\u{fffd}31m"),
            ("\u{9b}31m".as_bytes(), "\\u{9b}31m"),
            ("a\u{202e}b\x0c".as_bytes(), "a\\u{202e}b\\u{c}"),
        ];
        for (bytes, expected) in cases {
            for size in 1..=bytes.len() {
                let mut plain = PlainText::new();
                let text: String = bytes
                    .chunks(size)
                    .map(|piece| plain.convert(piece))
                    .collect();
                assert_eq!(text, expected, "in pieces of {size}");
            }
        }
    }
}
