//! Explains why cloud-init would ignore a payload, by looking for the usual mistakes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::diagnostic::Diagnostic;
use crate::seed::{HEADERS, Kind, classify, is_gzip, lowercase_start};
use crate::text::{closest, has_utf8_mark, is_utf16};

/// How much of a payload is searched for a mistake.
const SEARCHED_BYTES: usize = 4096;
/// How much of a payload is decoded to see whether it is base64. It is a multiple of four.
const BASE64_SAMPLE_CHARS: usize = 1024;

/// The error for a payload that is not UTF-8.
pub fn explain_encoding(bytes: &[u8]) -> Diagnostic {
    let cause = if is_utf16(bytes) {
        "is UTF-16"
    } else {
        "is not UTF-8"
    };
    Diagnostic::error(format!("{cause}, which cloud-init cannot read")).fix("save it as UTF-8")
}

/// The error for user-data or vendor-data that is of no kind that cloud-init knows.
pub fn explain_unknown_kind(bytes: &[u8]) -> Diagnostic {
    if is_utf16(bytes) {
        return explain_encoding(bytes);
    }
    if has_utf8_mark(bytes) {
        return ignored(
            "starts with a byte-order mark",
            "save it without one before compressing it",
        );
    }

    let start = lowercase_start(bytes.trim_ascii_start(), SEARCHED_BYTES);
    let first_line = start.lines().next().unwrap_or_default().trim_end();
    if first_line.starts_with("---") {
        return ignored(
            "starts with `---`",
            "make `#cloud-config` the first line; `---` may follow it",
        );
    }
    if let Some(header) = closest_header(first_line) {
        return ignored(
            "has a misspelt header",
            &format!("did you mean `{header}`?"),
        );
    }
    if is_payload_in_base64(bytes) {
        return ignored("is in base64", "decode it with `base64 -d`; gzip may stay");
    }
    if first_line.starts_with("content-type:") || first_line.starts_with("mime-version:") {
        return ignored(
            "is no whole MIME message",
            "start with both `Content-Type:` and `MIME-Version: 1.0`, on the first lines",
        );
    }
    if start.lines().any(starts_with_header) {
        return ignored(
            "has text above its header",
            "move the header to the first line",
        );
    }
    if looks_like_path(&start) {
        return ignored("looks like a file's name", "write {file: PATH}");
    }
    ignored(
        "has no header",
        "start it with `#cloud-config`, or with `#!` for a script",
    )
}

fn ignored(cause: &str, fix: &str) -> Diagnostic {
    Diagnostic::error(format!("{cause}, so cloud-init would ignore it")).fix(fix)
}

fn closest_header(line: &str) -> Option<&'static str> {
    // A script's `#!` is so short that any brief line would pass for a misspelling of it.
    let headers = HEADERS
        .into_iter()
        .filter(|(_, kind)| *kind != Kind::Script)
        .map(|(header, _)| header);
    closest(line, headers)
}

fn starts_with_header(line: &str) -> bool {
    HEADERS.iter().any(|(header, _)| line.starts_with(header))
}

fn is_payload_in_base64(bytes: &[u8]) -> bool {
    let sample: Vec<u8> = bytes
        .iter()
        .copied()
        .filter(|byte| !byte.is_ascii_whitespace())
        .take(BASE64_SAMPLE_CHARS)
        .collect();
    let Ok(decoded) = BASE64.decode(sample) else {
        return false;
    };
    is_gzip(&decoded) || classify(&decoded).is_some()
}

fn looks_like_path(text: &str) -> bool {
    let is_one_word = !text.trim_end().contains(char::is_whitespace);
    is_one_word && text.contains(['.', '/'])
}
