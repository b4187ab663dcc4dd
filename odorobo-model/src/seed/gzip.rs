//! Unpacks payloads that are compressed with gzip.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::limit::{MAX_PAYLOAD, past_the_limit};
use crate::diagnostic::Diagnostic;
use crate::manifest::Secret;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(GZIP_MAGIC)
}

/// Unpacks several payloads, which together may expand to [`MAX_PAYLOAD`] bytes.
pub struct Unpacker {
    bytes_left: usize,
}

impl Default for Unpacker {
    fn default() -> Self {
        Self {
            bytes_left: MAX_PAYLOAD,
        }
    }
}

impl Unpacker {
    /// Unpacks the next payload. One that is not compressed counts towards the limit too.
    pub fn unpack(&mut self, payload: &Secret) -> Result<Secret, Diagnostic> {
        let unpacked = unpack(payload, self.bytes_left)?;
        self.bytes_left = self.bytes_left.saturating_sub(unpacked.len());
        Ok(unpacked)
    }
}

/// Unpacks gzip to at most `limit` bytes. Any other payload is returned as it is, without a copy.
pub fn unpack(payload: &Secret, limit: usize) -> Result<Secret, Diagnostic> {
    if !is_gzip(payload) {
        return Ok(payload.clone());
    }
    inflate(payload, limit)
}

/// The decoder's state takes 40 KiB of the stack, which a start without gzip should not touch.
#[inline(never)]
fn inflate(payload: &[u8], limit: usize) -> Result<Secret, Diagnostic> {
    // One byte more than the limit is enough to show that the payload is past it.
    let mut decoder = MultiGzDecoder::new(payload).take(limit as u64 + 1);
    let mut unpacked = Vec::new();
    if decoder.read_to_end(&mut unpacked).is_err() {
        return Err(Diagnostic::error("this gzip data is damaged or cut short")
            .fix("compress the payload again"));
    }
    if unpacked.len() > limit {
        return Err(past_the_limit("expands past"));
    }
    unpacked.shrink_to_fit();
    Ok(unpacked.into())
}
