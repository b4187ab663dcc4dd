//! Reports on one VM or on all, as `info` and `list` show them.

mod addresses;
mod hardware;
mod report;
mod sighting;
mod survey;

pub use addresses::Patience;
pub use hardware::{DiskSummary, NicSummary};
pub use report::{SeedDigests, UNKNOWN_EDITS, VmReport};
pub use sighting::Detail;
pub use survey::{all, one};
