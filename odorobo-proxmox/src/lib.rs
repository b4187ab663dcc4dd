//! Translates the config of a Proxmox VE guest into a manifest, and reports on every key of it.
//!
//! A caller parses the config with [`Config::parse`], gathers the other inputs in [`Options`], and
//! calls [`translate()`]. If the [`ImportReport`] then has no blocker, [`Guest::manifest`] gives
//! the manifest's text. A blocker is an error that stops the import until the user resolves it.
//!
//! No key can be overlooked. Each module adds an entry to the report for each key that it handles,
//! and a key that has no entry at the end is dropped with a reason, or becomes a blocker.
//!
//! This crate opens no file, reads no environment variable and prints nothing. It reads cloud-init
//! snippets through a function that the caller gives. It is not a stable interface.
//!
//! The inputs come first, then the report, then the steps of a translation, and last its result.
//!
//! Each module uses only the modules before it: `config`, `storage`, `dns`, `version`, `old_seed`,
//! `options`, `report`, `drop_flag`, `machine`, `disks`, `nics`, `cloud_init`, `untranslated`,
//! `guest`, `translate`.
#![forbid(unsafe_code)]

mod cloud_init;
mod config;
mod disks;
mod dns;
mod drop_flag;
mod guest;
mod machine;
mod nics;
mod old_seed;
mod options;
mod report;
mod storage;
#[cfg(test)]
mod tests;
mod translate;
mod untranslated;
mod version;

pub use cloud_init::Seed;
pub use config::{BadLine, Config, Properties, Section, Setting};
pub use dns::Dns;
pub use guest::Guest;
pub use old_seed::OldSeed;
pub use options::{MAX_INPUT, Options, ReadFile};
pub use report::{Entry, ImportReport, Outcome};
pub use storage::Storages;
pub use translate::translate;
pub use version::Version;
