//! The source's side of a migration, which is the command that the user runs.

mod disks;
mod handover;
mod live;
mod offer;
mod options;
mod run;
mod settle;
mod ssh;
mod transfer;

pub use options::{Downtime, Migrated, Options};
pub use run::migrate;
