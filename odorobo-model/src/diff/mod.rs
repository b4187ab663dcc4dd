//! Finds the differences between a running VM and its manifest, and what it takes to apply each.
//!
//! [`diff`] compares every field of a manifest, and [`classify()`] gives every [`Change`] a
//! [`Class`]. A new field does not compile until `edits` compares it and `field` classifies it.

mod class;
mod classify;
mod compare;
mod edits;
mod field;
mod hardware;
mod hotplug;
mod live;
mod overrides;
mod seeds;
#[cfg(test)]
mod tests;

pub use class::{Class, Verdict};
pub use classify::classify;
pub use compare::{Change, Observed, Wanted, diff};
pub use edits::edits_between;
pub use field::{DISK_DOES_NOT_FIT, DiskField, Field, NicField};
pub use hardware::{DeviceChange, DeviceSetting, Drift, Transition};
pub use hotplug::Abilities;
pub use live::{DeviceKind, Growth, LiveChanges, Medium, OfflineVcpus};
pub use seeds::Seeds;
