//! Translates the cloud-init keys into a NoCloud seed that keeps the guest's instance-id.
//!
//! The new seed's contents follow the config as it is now. Its id follows the config as it was when
//! the guest last received a seed, because a guest that sees another id repeats its first boot.

mod entries;
mod instance_id;
mod ipconfig;
mod network_data;
mod payloads;
mod purpose;
mod seed;
mod settings;
mod sources;
mod translate;
mod user_data;

pub use entries::report_without_drive;
pub use seed::{Part, Seed};
pub use sources::Sources;
pub use translate::translate;
