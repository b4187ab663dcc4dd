//! `apply`: stages a changed seed, makes live changes and reboots the guest if asked to, and says
//! what is still pending.

mod args;
mod effects;
mod json;
mod text;

pub use args::Args;
pub use text::{details_for_sync, remarks_for_sync};
