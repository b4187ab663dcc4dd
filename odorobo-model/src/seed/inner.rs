//! The parts within a MIME message or an archive that the user wrote, as cloud-init finds them.

use std::borrow::Cow;

use mailparse::body::Body;
use mailparse::{MailHeaderMap, ParsedMail};

use super::gzip::is_gzip;
use super::kind::{Kind, classify};
use crate::diagnostic::Position;
use crate::yaml::{self, Dialect, Node, Style, Value};

/// The most parts that we read from one message or archive.
pub const MAX_INNER_PARTS: usize = 10_000;

/// For a part of one of these types, cloud-init goes by the header on its first line instead.
const GUESSED_TYPES: [&str; 3] = ["text/plain", "text/x-not-multipart", "text/x-shellscript"];

/// One part of a message or an archive.
pub struct InnerPart<'a> {
    /// Its MIME type, in lower case.
    pub content_type: String,
    file_name: Option<String>,
    /// Whether a header says how it is merged with the parts before it.
    pub says_how_to_merge: bool,
    /// Its content, which may still be compressed.
    pub body: Cow<'a, [u8]>,
    /// The part as it is written in its MIME message, with its headers. This is empty for a part of
    /// an archive.
    pub source: &'a [u8],
    pub position: InnerPosition,
}

/// Where a part lies in the payload around it.
#[derive(Clone, Copy)]
pub enum InnerPosition {
    /// Its content starts here, and its lines are the payload's own.
    Verbatim(Position),
    /// It starts here, and is encoded.
    Encoded(Position),
}

impl InnerPart<'_> {
    /// Whether the guest unpacks it.
    pub fn is_compressed(&self) -> bool {
        let is_gzip_type = ["gzip", "gunzip", "compress"]
            .iter()
            .any(|word| self.content_type.contains(word));
        is_gzip_type && is_gzip(&self.body)
    }

    /// The kind that cloud-init treats the part as. `unpacked` is its content, after any unpacking.
    pub fn kind(&self, unpacked: &[u8]) -> Option<Kind> {
        if self.is_compressed() || GUESSED_TYPES.contains(&self.content_type.as_str()) {
            // cloud-init looks for its own headers here, and for nothing else.
            let by_header = classify(unpacked).filter(|kind| kind.content_type().is_some());
            if by_header.is_some() {
                return by_header;
            }
        }
        Kind::of_content_type(&self.content_type)
    }

    /// The name under which the guest stores it, if it has one. That is always ASCII.
    pub fn stored_name(&self) -> Option<String> {
        let mut name = self
            .file_name
            .as_ref()
            .filter(|name| !name.is_empty())?
            .replace('/', "_");
        name.retain(|c| c.is_ascii_alphanumeric() || "_-.()".contains(c));
        Some(name)
    }

    /// Whether the guest may store it under its name, and run it from there.
    pub fn may_be_script(&self) -> bool {
        let kind = self.kind(&self.body);
        self.is_compressed() || matches!(kind, Some(Kind::Script | Kind::Jinja))
    }
}

/// The parts of a payload of this kind. Returns `None` if they cannot be read, or are too many.
pub fn inner_parts(bytes: &[u8], kind: Kind) -> Option<Vec<InnerPart<'_>>> {
    match kind {
        Kind::Mime => parts_of_message(bytes),
        Kind::Archive => parts_of_archive(bytes),
        _ => None,
    }
}

fn parts_of_message(bytes: &[u8]) -> Option<Vec<InnerPart<'_>>> {
    // The parser needs a few hundred bytes of memory for each part, however small the part is. So
    // the parts are counted roughly before it runs.
    let boundary_lines = bytes.windows(3).filter(|start| start == b"\n--").count();
    if boundary_lines > 10 * MAX_INNER_PARTS {
        return None;
    }
    let message = mailparse::parse_mail(bytes).ok()?;
    let mut lines = LineCounter::new(bytes);
    let mut parts = Vec::new();
    add_leaves(&message, &mut lines, &mut parts)?;
    (parts.len() <= MAX_INNER_PARTS).then_some(parts)
}

fn add_leaves<'a>(
    mail: &ParsedMail<'a>,
    lines: &mut LineCounter<'_>,
    parts: &mut Vec<InnerPart<'a>>,
) -> Option<()> {
    if mail.ctype.mimetype.starts_with("multipart/") {
        if has_false_boundary(mail) {
            return None;
        }
        for subpart in &mail.subparts {
            add_leaves(subpart, lines, parts)?;
        }
        return Some(());
    }

    let source = mail.raw_bytes;
    let (body, position) = match mail.get_body_encoded() {
        Body::Base64(encoded) | Body::QuotedPrintable(encoded) => (
            Cow::Owned(encoded.get_decoded().ok()?),
            InnerPosition::Encoded(lines.position_of(source)),
        ),
        Body::SevenBit(_) | Body::EightBit(_) | Body::Binary(_) => {
            let (_, body_start) = mailparse::parse_headers(source).ok()?;
            let body = &source[body_start..];
            let position = InnerPosition::Verbatim(lines.position_of(body));
            (Cow::Borrowed(body), position)
        }
    };
    let disposition = mail.get_content_disposition();
    let file_name = disposition.params.get("filename");
    let has_header = |name: &str| mail.headers.get_first_header(name).is_some();
    parts.push(InnerPart {
        content_type: mail.ctype.mimetype.clone(),
        file_name: file_name.or(mail.ctype.params.get("name")).cloned(),
        says_how_to_merge: has_header("Merge-Type") || has_header("X-Merge-Type"),
        body,
        source,
        position,
    });
    Some(())
}

/// Whether a line starts with the boundary and has other text after it. Our parser would end a part
/// there, and cloud-init's would not.
fn has_false_boundary(mail: &ParsedMail<'_>) -> bool {
    let Some(boundary) = mail.ctype.params.get("boundary") else {
        return false;
    };
    let delimiter = format!("--{boundary}");
    let lines = mail.raw_bytes.split(|&byte| byte == b'\n');
    let mut endings = lines.filter_map(|line| line.strip_prefix(delimiter.as_bytes()));
    endings.any(|ending| !matches!(ending.trim_ascii_end(), b"" | b"--"))
}

/// Finds the line on which each of several slices of one text starts. The slices must be passed in
/// the order in which they stand in the text.
struct LineCounter<'a> {
    rest: &'a [u8],
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self {
            rest: text,
            line: 1,
        }
    }

    fn position_of(&mut self, slice: &[u8]) -> Position {
        let distance = slice.as_ptr().addr().checked_sub(self.rest.as_ptr().addr());
        if let Some((passed, rest)) = distance.and_then(|at| self.rest.split_at_checked(at)) {
            self.line += passed.iter().filter(|&&byte| byte == b'\n').count();
            self.rest = rest;
        }
        Position {
            line: self.line,
            column: 1,
        }
    }
}

fn parts_of_archive(bytes: &[u8]) -> Option<Vec<InnerPart<'_>>> {
    let document = yaml::parse(str::from_utf8(bytes).ok()?, Dialect::Guest).ok()?;
    let entries = document.root.items()?;
    if entries.len() > MAX_INNER_PARTS {
        return None;
    }
    Some(entries.iter().filter_map(part_of_entry).collect())
}

/// An archive's entry is a mapping with `content`, or that content alone.
fn part_of_entry(entry: &Node) -> Option<InnerPart<'static>> {
    let content = entry.get("content").unwrap_or(entry);
    let text = content.text()?;
    let field = |name: &str| entry.get(name).and_then(Node::text);
    let by_header = classify(text.as_bytes()).and_then(Kind::content_type);
    let content_type = field("type").or(by_header).unwrap_or("text/cloud-config");
    let is_verbatim =
        matches!(content.value, Value::Scalar(_, Style::Literal)) && !text.starts_with('\n');
    Some(InnerPart {
        content_type: content_type.to_ascii_lowercase(),
        file_name: field("filename").map(str::to_owned),
        says_how_to_merge: field("Merge-Type").is_some() || field("X-Merge-Type").is_some(),
        body: Cow::Owned(text.into()),
        source: &[],
        position: if is_verbatim {
            InnerPosition::Verbatim(content.at)
        } else {
            InnerPosition::Encoded(content.at)
        },
    })
}
