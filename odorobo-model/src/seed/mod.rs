//! The cloud-init seed: the files in it, and the digests that identify it.
//!
//! [`read_parts`] reads the payloads that a manifest names, and [`assemble()`] makes the seed's
//! files from them. Digests of those files are stored, so their bytes must not change between
//! releases. Two things may change, and the digests leave them out: the text of our own parts of
//! vendor-data, and the new names that parts get when their names clash.

mod assemble;
mod files;
mod guest_keys;
mod gzip;
mod inner;
mod kind;
mod limit;
mod meta_data;
mod mime;
mod network_config;
mod own_parts;
mod part_names;
mod parts;
mod public_keys;
mod reader;
#[cfg(test)]
mod tests;

pub use assemble::assemble;
pub use files::{FileSummary, Seed, Summary};
pub use guest_keys::{GuestKeys, KeyChanges};
pub(crate) use gzip::{Unpacker, is_gzip};
pub(crate) use inner::{InnerPart, InnerPosition, MAX_INNER_PARTS, inner_parts};
pub(crate) use kind::{HEADERS, is_talos, lowercase_start, mentions_mime, mime_headers};
pub use kind::{Kind, classify};
pub use limit::MAX_PAYLOAD;
pub use own_parts::USE_ADDED_MEMORY;
pub use parts::{MayBeMissing, Part, Payloads, read_parts};
pub use public_keys::PublicKeys;
pub use reader::PayloadReader;
