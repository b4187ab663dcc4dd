//! Writes a new manifest: a whole one that boots a cloud image, or a short one that extends fragments.

mod extending;
mod file;
mod starter;

pub use extending::{Extending, extending_manifest};
pub use file::{check_is_new, new_id, save};
pub use starter::{Image, Starter, manifest};
