//! What differs between a VM as it is and as its manifest wants it, and what each difference takes.
//!
//! [`diff`] is pure and total: every field of a manifest is compared, and every [`Change`] has a
//! [`Class`]. A new field does not compile until `edits` compares it and `field` classifies it.

mod class;
mod compare;
mod edits;
mod field;
mod hardware;
mod overrides;
mod seeds;
#[cfg(test)]
mod tests;

pub use class::Class;
pub use compare::{Change, Observed, Wanted, diff};
pub use edits::edits_between;
pub use field::{DiskField, Field, NicField};
pub use hardware::{DeviceChange, DeviceSetting, Drift, Transition};
pub use seeds::Seeds;
