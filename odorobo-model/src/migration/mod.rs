//! The rules of a migration that need no host: which VMMs can exchange a guest, how two manifests
//! differ, and how the VMM's stream is framed.

mod manifests;
mod releases;
mod stream;

pub use manifests::{differing_sections, portable_manifest};
pub use releases::{check_releases, check_source_release};
pub use stream::{Command, Header, UnknownFraming, bytes_in_ranges, reported_downtime};
