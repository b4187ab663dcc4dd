//! From a manifest's bytes to a [`Spec`]: parsed, validated, and with its seed assembled.

mod checked;
mod effective;
mod key_files;
mod reading;
mod resolve;

pub use checked::Spec;
pub use effective::{EffectiveDesired, EffectiveManifest, change_paths, desired_json};
pub use reading::{Checks, Reading, SYSTEM_STATE_FOLDER, SeedHistory};
pub use resolve::{disks_folder, images_folder, stored_image};
