//! Checks MIME messages and archives themselves, apart from what their parts hold.

use std::collections::HashSet;

use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml;
use crate::seed::{self, InnerPart, Kind, MAX_INNER_PARTS};
use crate::yaml::Dialect;

const FIX_USE_LIST: &str = "give the parts as a list, and they are joined for you";

/// Returns the parts of a message or an archive, or `None` after reporting why.
pub fn open<'a>(
    bytes: &'a [u8],
    kind: Kind,
    findings: &mut PartFindings<'_, '_>,
) -> Option<Vec<InnerPart<'a>>> {
    let is_whole = match kind {
        Kind::Archive => check_archive(bytes, findings),
        _ => check_multipart(bytes, findings),
    };
    if !is_whole {
        return None;
    }
    let parts = seed::inner_parts(bytes, kind);
    if parts.is_none() {
        let cause = format!(
            "its parts were not checked: they cannot be told apart or decoded, \
             or are more than {MAX_INNER_PARTS}"
        );
        findings.warning(PAYLOAD_START, &cause, FIX_USE_LIST);
    }
    parts
}

/// Warns of each script that the guest stores over an earlier one.
pub fn check_names(parts: &[InnerPart<'_>], findings: &mut PartFindings<'_, '_>) {
    let mut seen = HashSet::new();
    for part in parts {
        // Scripts of different types are stored in different folders.
        if part.kind(&part.body) == Some(Kind::Script)
            && let Some(name) = part.stored_name()
            && !seen.insert((&part.content_type, name))
        {
            findings.enter(part.position).warning(
                PAYLOAD_START,
                "this script has the file name of an earlier one, so that one does not run",
                "give each its own `filename`",
            );
        }
    }
}

fn check_archive(bytes: &[u8], findings: &mut PartFindings<'_, '_>) -> bool {
    let Some(root) = guest_yaml::parse(bytes, Dialect::GuestOutline, findings) else {
        return false;
    };
    if root.items().is_none() {
        findings.error(
            PAYLOAD_START,
            "an archive is a list of parts, and this is not",
            "start each part with `- type:`",
        );
        return false;
    }
    true
}

fn check_multipart(message: &[u8], findings: &mut PartFindings<'_, '_>) -> bool {
    let headers = seed::mime_headers(message);
    if !headers.to_ascii_lowercase().contains("multipart/") {
        return true;
    }
    if let Some(boundary) = boundary_in(&headers)
        && has_part(message, boundary)
    {
        return true;
    }
    findings.error(
        PAYLOAD_START,
        "no part starts with this message's boundary, so cloud-init would find none",
        FIX_USE_LIST,
    );
    false
}

/// The value of the `boundary` parameter, which may be in quotes.
fn boundary_in(headers: &str) -> Option<&str> {
    const PARAMETER: &str = "boundary=";
    let start = headers.to_ascii_lowercase().find(PARAMETER)? + PARAMETER.len();
    let value = &headers[start..];
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split([';', '\r', '\n']).next(),
    }
}

fn has_part(message: &[u8], boundary: &str) -> bool {
    let delimiter = format!("--{}", boundary.trim_end());
    let mut lines = message.split(|&byte| byte == b'\n');
    lines.any(|line| line.trim_ascii_end() == delimiter.as_bytes())
}
