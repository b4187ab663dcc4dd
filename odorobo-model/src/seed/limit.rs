//! The limit on the size of payloads.

use crate::diagnostic::Diagnostic;
use crate::text::MIB;

/// The most bytes in one seed file, with all its parts. It also holds after gzip is unpacked.
pub const MAX_PAYLOAD: usize = 32 * MIB;

/// The error for a payload past the limit. `lead` is the part of the sentence before "the limit".
pub fn past_the_limit(lead: &str) -> Diagnostic {
    Diagnostic::error(format!("{lead} the limit of {} MiB", MAX_PAYLOAD / MIB))
        .fix("put large files on a disk, or fetch them in the guest")
}
