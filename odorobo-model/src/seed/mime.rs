//! Joins payloads into one MIME message, which is how cloud-init takes several.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::gzip::Unpacker;
use super::inner::{InnerPart, inner_parts};
use super::kind::{Kind, classify};
use super::part_names::{Names, UniqueNames, numbered};
use crate::diagnostic::Diagnostic;
use crate::manifest::{Merge, Secret};
use crate::values::Digest;

/// This many bytes make 76 characters of base64, the longest line that MIME allows.
const BYTES_PER_LINE: usize = 57;

/// How cloud-init is told to merge under `merge: append`.
///
/// cloud-init merges the contents of a key that two parts share only under `no_replace`, which lets
/// the earlier part's other values win. We want the later part to win. So the cloud-configs go into
/// the message in reverse order, and each puts its list items in front.
const APPEND_IN_REVERSE: &str = "list(prepend)+dict(no_replace,recurse_list)";

/// Joins our own parts, each a name and a text, and then the user's.
pub fn join(
    parts: &[Secret],
    own_parts: &[(&str, &str)],
    names: Names,
    merge: Merge,
) -> Result<Vec<u8>, Diagnostic> {
    // The boundary comes from the parts, so that the same parts always give the same message.
    let digest = Digest::of_parts(parts.iter().map(|part| &part[..]));
    let boundary = format!("=_{}", digest.short());
    let mut message =
        format!("Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n")
            .into_bytes();

    for (name, text) in own_parts {
        append_part(&mut message, &boundary, name, text.as_bytes(), None)?;
    }
    if merge == Merge::Append && parts.len() > 1 {
        append_for_merging(&mut message, &boundary, parts)?;
    } else {
        append_in_order(&mut message, &boundary, parts, names, own_parts.len())?;
    }
    message.extend(format!("\n--{boundary}--\n").bytes());
    Ok(message)
}

/// Appends the parts for `merge: append`, with the cloud-configs last and in reverse. Scripts keep
/// their order, because cloud-init runs them in the order of their names.
fn append_for_merging(
    message: &mut Vec<u8>,
    boundary: &str,
    parts: &[Secret],
) -> Result<(), Diagnostic> {
    let mut configs = Vec::new();
    let mut unpacker = Unpacker::default();
    for (index, part) in parts.iter().enumerate() {
        let body = unpacker.unpack(part)?;
        let name = numbered(index + 1);
        match classify(&body) {
            Some(Kind::CloudConfig | Kind::Jinja) => configs.push((name, body)),
            Some(
                Kind::Mime | Kind::Archive | Kind::Include | Kind::IncludeOnce | Kind::JsonPatch,
            ) => {
                let cause = format!(
                    "part {} is a MIME message, an archive, an include or a JSON patch, \
                     which `merge: append` cannot merge",
                    index + 1
                );
                return Err(Diagnostic::error(cause)
                    .fix("give its parts as items of the list, or write `merge: replace`"));
            }
            _ => append_part(message, boundary, &name, &body, None)?,
        }
    }
    for (name, body) in configs.iter().rev() {
        append_part(message, boundary, name, body, Some(APPEND_IN_REVERSE))?;
    }
    Ok(())
}

fn append_in_order(
    message: &mut Vec<u8>,
    boundary: &str,
    parts: &[Secret],
    names: Names,
    own_count: usize,
) -> Result<(), Diagnostic> {
    let mut unique_names = UniqueNames::after(own_count);
    let mut unpacker = Unpacker::default();
    for (index, part) in parts.iter().enumerate() {
        let body = unpacker.unpack(part)?;
        match names {
            Names::ByIndex => append_part(message, boundary, &numbered(index + 1), &body, None)?,
            Names::Unique => append_renamed(message, boundary, &mut unique_names, &body)?,
        }
    }
    Ok(())
}

/// Appends a part under a unique name. A part that is a MIME message is taken apart, so that each
/// script in it can be renamed.
fn append_renamed(
    message: &mut Vec<u8>,
    boundary: &str,
    names: &mut UniqueNames,
    body: &[u8],
) -> Result<(), Diagnostic> {
    let prefix = names.next_prefix(body);
    let inner = match classify(body) {
        Some(Kind::Mime) => inner_parts(body, Kind::Mime),
        _ => None,
    };
    let Some(inner) = inner else {
        return append_part(message, boundary, &format!("{prefix}-item"), body, None);
    };
    for (part, name) in inner.iter().zip(UniqueNames::within(&prefix, &inner)) {
        message.extend(format!("\n--{boundary}\n").bytes());
        append_inner_part(message, part, name.as_deref());
    }
    Ok(())
}

/// Appends a part of the user's own message as it was written, but for any new name.
fn append_inner_part(message: &mut Vec<u8>, part: &InnerPart<'_>, new_name: Option<&str>) {
    let (Some(name), Ok((headers, body_start))) = (new_name, mailparse::parse_headers(part.source))
    else {
        message.extend_from_slice(part.source);
        return;
    };
    for header in headers {
        let key = header.get_key_raw();
        if !key.eq_ignore_ascii_case(b"content-disposition") {
            message.extend([key, b": ", header.get_value_raw(), b"\n"].concat());
        }
    }
    message.extend(format!("Content-Disposition: attachment; filename=\"{name}\"\n\n").bytes());
    message.extend_from_slice(&part.source[body_start..]);
}

fn append_part(
    message: &mut Vec<u8>,
    boundary: &str,
    file_name: &str,
    body: &[u8],
    merge_type: Option<&str>,
) -> Result<(), Diagnostic> {
    let kind = classify(body);
    if kind == Some(Kind::Ignition) {
        return Err(
            Diagnostic::error("Ignition's JSON cannot be joined with other parts")
                .fix("give it as the only payload, without `vsock.agent.setup` or `builtin`"),
        );
    }
    message.extend(format!("\n--{boundary}\n").bytes());
    if kind == Some(Kind::Mime) {
        // A part that is a MIME message brings its own headers.
        message.extend_from_slice(body);
        return Ok(());
    }

    // The body goes in base64, because cloud-init corrupts non-ASCII text in any other encoding.
    let content_type = kind.and_then(Kind::content_type).unwrap_or("text/plain");
    let headers = format!(
        "Content-Type: {content_type}; charset=\"utf-8\"\n\
         Content-Transfer-Encoding: base64\n\
         Content-Disposition: attachment; filename=\"{file_name}\"\n"
    );
    message.extend(headers.bytes());
    if let Some(merge_type) = merge_type {
        message.extend(format!("Merge-Type: {merge_type}\n").bytes());
    }
    for line in body.chunks(BYTES_PER_LINE) {
        message.push(b'\n');
        message.extend(BASE64.encode(line).bytes());
    }
    Ok(())
}
