//! Joins payloads into one MIME message, as cloud-init takes several.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::kind::{Kind, classify, gunzip};
use super::parts::MAX_PAYLOAD;
use crate::diagnostic::Diagnostic;
use crate::manifest::Secret;
use crate::values::Digest;

/// Parts are in base64, because cloud-init corrupts non-ASCII text in any other encoding.
pub fn join(parts: &[Secret], agent_boothook: Option<&str>) -> Result<Vec<u8>, Diagnostic> {
    let boundary = format!(
        "=_{}",
        Digest::of_parts(parts.iter().map(|part| &part[..])).short()
    );
    let mut message =
        format!("Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n")
            .into_bytes();
    let named = parts
        .iter()
        .enumerate()
        .map(|(index, part)| (format!("part-{:03}", index + 1), &part[..]));
    let boothook = agent_boothook.map(|text| ("odorobo-agent".to_owned(), text.as_bytes()));
    let mut room = MAX_PAYLOAD + agent_boothook.map_or(0, str::len);
    for (name, bytes) in boothook.into_iter().chain(named) {
        let bytes = gunzip(bytes, room)?;
        room = room.saturating_sub(bytes.len());
        message.extend(format!("\n--{boundary}\n").bytes());
        let content_type = match classify(&bytes) {
            // A message is its own headers and body.
            Some(Kind::Mime) => {
                message.extend_from_slice(&bytes);
                continue;
            }
            Some(Kind::Ignition) => {
                let fault = Diagnostic::error("Ignition's JSON cannot be joined with other parts");
                return Err(fault.fix("give it as the only payload, without `vsock.agent.setup`"));
            }
            kind => kind.and_then(Kind::content_type).unwrap_or("text/plain"),
        };
        let headers = format!(
            "Content-Type: {content_type}; charset=\"utf-8\"\nContent-Transfer-Encoding: base64\n\
             Content-Disposition: attachment; filename=\"{name}\"\n"
        );
        message.extend(headers.bytes());
        for line in bytes.chunks(57) {
            message.push(b'\n');
            message.extend(STANDARD.encode(line).bytes());
        }
    }
    message.extend(format!("\n--{boundary}--\n").bytes());
    Ok(message)
}
