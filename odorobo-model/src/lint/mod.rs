//! Finds mistakes in payloads on the host. In the guest they would only be logged, and not seen.
//!
//! An error is for what cloud-init would ignore or fail to parse. A warning is for what it would
//! take, but probably not as it was meant. A finding gives a position in the payload, and never
//! quotes its text.

mod boot_hints;
mod cloud_config;
mod findings;
mod guest_yaml;
mod ignored;
mod keys;
mod meta_data;
mod network;
mod tasks;
#[cfg(test)]
mod tests;
mod user_data;

use std::collections::BTreeMap;

pub use boot_hints::check_boot_hints;
use findings::PartFindings;
pub use tasks::{CloudConfigKeys, CloudInitTasks, first_boot_checksums};
use user_data::UserDataChecker;

use crate::diagnostic::Diagnostic;
use crate::manifest::{Desired, SeedFile};
use crate::seed::Part;

/// Checks each payload that the manifest does not list as `unchecked`, and adds to `findings`.
///
/// Returns what user-data and vendor-data ask cloud-init to do.
pub fn check(
    parts: &[Part<'_>],
    desired: &Desired,
    findings: &mut Vec<Diagnostic>,
) -> BTreeMap<SeedFile, CloudInitTasks> {
    let mut user_data = UserDataChecker::new(desired);
    for part in parts {
        if let Some(cloud_init) = &desired.cloud_init
            && cloud_init.unchecked.contains(&part.file)
        {
            user_data.tasks_of(part.file).opaque = true;
            continue;
        }
        let mut findings = PartFindings::new(part, findings);
        match part.file {
            SeedFile::UserData | SeedFile::VendorData => user_data.check(part, &mut findings),
            SeedFile::MetaData => meta_data::check(&part.bytes, &mut findings),
            SeedFile::NetworkConfig => network::check(&part.bytes, desired, &mut findings),
        }
    }
    user_data.into_tasks()
}
