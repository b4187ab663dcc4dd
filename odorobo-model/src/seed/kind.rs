//! What cloud-init takes user-data or vendor-data to be, by its own rules, and why it would ignore one.

use std::borrow::Cow;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::parts::MAX_PAYLOAD;
use crate::diagnostic::Diagnostic;
use crate::text::{UTF8_MARK, closest, utf16_order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    CloudConfig,
    Archive,
    JsonPatch,
    Script,
    Boothook,
    Include,
    IncludeOnce,
    PartHandler,
    Jinja,
    Mime,
    /// Not cloud-init's, but read from the same disk.
    Ignition,
}

/// Each header, and its MIME type. A longer header stands before any that it starts with.
const HEADERS: [(&str, Kind, &str); 9] = [
    (
        "#cloud-config-archive",
        Kind::Archive,
        "text/cloud-config-archive",
    ),
    (
        "#cloud-config-jsonp",
        Kind::JsonPatch,
        "text/cloud-config-jsonp",
    ),
    ("#cloud-config", Kind::CloudConfig, "text/cloud-config"),
    ("#cloud-boothook", Kind::Boothook, "text/cloud-boothook"),
    (
        "#include-once",
        Kind::IncludeOnce,
        "text/x-include-once-url",
    ),
    ("#include", Kind::Include, "text/x-include-url"),
    ("#part-handler", Kind::PartHandler, "text/part-handler"),
    ("## template: jinja", Kind::Jinja, "text/jinja2"),
    ("#!", Kind::Script, "text/x-shellscript"),
];

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

impl Kind {
    pub fn content_type(self) -> Option<&'static str> {
        HEADERS
            .iter()
            .find(|(_, kind, _)| *kind == self)
            .map(|(_, _, content_type)| *content_type)
    }
}

/// The payload, unpacked if it is gzip.
pub fn gunzip(bytes: &[u8], limit: usize) -> Result<Cow<'_, [u8]>, Diagnostic> {
    if !bytes.starts_with(GZIP_MAGIC) {
        return Ok(bytes.into());
    }
    let mut plain = Vec::new();
    match flate2::read::MultiGzDecoder::new(bytes)
        .take(limit as u64 + 1)
        .read_to_end(&mut plain)
    {
        Ok(size) if size <= limit => Ok(plain.into()),
        Ok(_) => Err(Diagnostic::error(format!(
            "expands past the limit of {} MiB",
            MAX_PAYLOAD >> 20
        ))
        .fix("put large files on a disk, or fetch them in the guest")),
        Err(_) => Err(Diagnostic::error("this gzip data is damaged or cut short")
            .fix("compress the payload again")),
    }
}

/// The start of the payload, as cloud-init compares it.
fn opening(bytes: &[u8], length: usize) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(length)]).to_lowercase()
}

/// cloud-init parses as e-mail whatever has this in its first 4096 bytes.
pub fn mentions_mime(bytes: &[u8]) -> bool {
    opening(bytes, 4096).contains("mime-version:")
}

/// The lines that an e-mail parser takes for headers.
pub fn mime_headers(bytes: &[u8]) -> String {
    let is_header = |line: &&str| {
        line.starts_with([' ', '\t'])
            || line.starts_with("From ")
            || line
                .split_once(':')
                .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_graphic()))
    };
    String::from_utf8_lossy(&bytes[..bytes.len().min(1 << 16)])
        .split_inclusive('\n')
        .take_while(is_header)
        .collect()
}

/// The kind of an unpacked payload; none if cloud-init would ignore it.
pub fn classify(bytes: &[u8]) -> Option<Kind> {
    if mentions_mime(bytes)
        && mime_headers(bytes)
            .to_lowercase()
            .lines()
            .any(|line| line.starts_with("content-type:"))
    {
        return Some(Kind::Mime);
    }
    let start = opening(bytes.trim_ascii_start(), 32);
    let by_header = HEADERS
        .iter()
        .find(|(header, ..)| start.starts_with(header))
        .map(|(_, kind, _)| *kind);
    by_header.or_else(|| is_ignition(bytes).then_some(Kind::Ignition))
}

fn is_ignition(bytes: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Config {
        #[serde(rename = "ignition")]
        _ignition: serde::de::IgnoredAny,
    }
    bytes.trim_ascii_start().starts_with(b"{") && serde_json::from_slice::<Config>(bytes).is_ok()
}

fn is_base64_of_payload(bytes: &[u8]) -> bool {
    let letters: Vec<u8> = bytes
        .iter()
        .copied()
        .filter(|byte| !byte.is_ascii_whitespace())
        .take(1024)
        .collect();
    STANDARD
        .decode(letters)
        .is_ok_and(|plain| plain.starts_with(GZIP_MAGIC) || classify(&plain).is_some())
}

/// Why a payload is not text that cloud-init can decode.
pub fn explain_encoding(bytes: &[u8]) -> Diagnostic {
    let cause = if utf16_order(bytes).is_some() {
        "is UTF-16"
    } else {
        "is not UTF-8"
    };
    Diagnostic::error(format!("{cause}, which cloud-init cannot read")).fix("save it as UTF-8")
}

/// Why cloud-init would ignore a payload that has no kind.
pub fn explain_unknown(bytes: &[u8]) -> Diagnostic {
    let start = opening(bytes.trim_ascii_start(), 4096);
    let first_line = start.lines().next().unwrap_or_default().trim_end();
    let near = closest(
        first_line,
        HEADERS
            .iter()
            .map(|(header, ..)| *header)
            .filter(|header| header.len() > 2),
    );
    let (cause, fix): (_, Cow<'_, str>) = if utf16_order(bytes).is_some() {
        return explain_encoding(bytes);
    } else if bytes.starts_with(UTF8_MARK) {
        (
            "starts with a byte-order mark",
            "save it without one before compressing it".into(),
        )
    } else if first_line.starts_with("---") {
        (
            "starts with `---`",
            "make `#cloud-config` the first line; `---` may follow it".into(),
        )
    } else if let Some(header) = near {
        (
            "has a misspelt header",
            format!("did you mean `{header}`?").into(),
        )
    } else if is_base64_of_payload(bytes) {
        (
            "is in base64",
            "decode it with `base64 -d`; gzip may stay".into(),
        )
    } else if first_line.starts_with("content-type:") || first_line.starts_with("mime-version:") {
        (
            "is no whole MIME message",
            "start with both `Content-Type:` and `MIME-Version: 1.0`, on the first lines".into(),
        )
    } else if start
        .lines()
        .any(|line| HEADERS.iter().any(|(header, ..)| line.starts_with(header)))
    {
        (
            "has text above its header",
            "move the header to the first line".into(),
        )
    } else if !start.trim_end().contains(char::is_whitespace) && start.contains(['.', '/']) {
        ("looks like a file's name", "write {file: PATH}".into())
    } else {
        (
            "has no header",
            "start it with `#cloud-config`, or with `#!` for a script".into(),
        )
    };
    Diagnostic::error(format!("{cause}, so cloud-init would ignore it")).fix(fix)
}
