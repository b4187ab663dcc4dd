//! Finds mistakes in payloads before the VM starts. In the guest, cloud-init would only write them
//! to a log that nobody reads.
//!
//! An error is for what cloud-init would ignore or fail to parse. A warning is for what it would
//! take, but probably not as it was meant. A finding gives a position in the payload, and never
//! quotes its text.
//!
//! `modules` and `network` hold tables of what cloud-init takes, in the terms of `shape`, and
//! `conform` checks a value against them. `logins` and `owners` have the rules that span parts.

mod boot_hints;
mod cloud_config;
mod conform;
mod containers;
mod findings;
mod guest_yaml;
mod ignored;
mod jinja;
mod logins;
mod merged;
mod meta_data;
mod mismatch;
mod modules;
mod network;
mod other_readers;
mod owners;
mod rules;
mod scripts;
mod shape;
mod tasks;
#[cfg(test)]
mod tests;
mod user_data;

use std::collections::BTreeMap;

pub use boot_hints::check_boot_hints;
use findings::{Findings, Locator};
pub use tasks::{CloudConfigKeys, CloudInitTasks, OtherReader, first_boot_checksums};
use user_data::UserDataChecker;

use crate::diagnostic::Diagnostic;
use crate::manifest::{CloudInit, Desired, Origin, SeedFile};
use crate::seed::Payloads;

/// Which of a seed's files are checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// All four.
    All,
    /// Only meta-data and network-config, which are small.
    WithoutUserData,
}

/// What the checks have found in a seed.
pub struct Outcome {
    /// The errors and warnings. Those of a seed that would lock its users out come first.
    pub findings: Vec<Diagnostic>,
    /// What user-data and vendor-data ask cloud-init to do.
    pub tasks: BTreeMap<SeedFile, CloudInitTasks>,
}

/// Checks each payload that the manifest does not list as `unchecked`.
pub fn check(
    payloads: &Payloads<'_>,
    desired: &Desired,
    cloud_init: &CloudInit,
    origin: &Origin,
    scope: Scope,
) -> Outcome {
    let mut lock_outs = Findings::default();
    let mut others = Findings::default();
    let mut keys =
        meta_data::check_manifest_keys(&cloud_init.ssh_authorized_keys, origin, &mut lock_outs);
    let mut user_data = UserDataChecker::new(desired);
    user_data.merged.is_incomplete = !payloads.missing.is_empty();

    for part in &payloads.parts {
        if cloud_init.unchecked.contains(&part.file) {
            user_data.tasks_of(part.file).opaque = true;
            user_data.merged.is_incomplete |= part.file.takes_parts();
            continue;
        }
        let findings = &mut others.about(Locator::of(part));
        match part.file {
            SeedFile::UserData | SeedFile::VendorData if scope == Scope::WithoutUserData => {}
            SeedFile::UserData | SeedFile::VendorData => user_data.check(part, findings),
            SeedFile::MetaData => keys = meta_data::check(&part.bytes, findings),
            SeedFile::NetworkConfig => network::check(&part.bytes, desired, findings),
        }
    }
    logins::check(&user_data.merged, &keys, &mut lock_outs);
    owners::check(&user_data.merged, &mut others);

    let mut findings = lock_outs.into_diagnostics();
    findings.extend(others.into_diagnostics());
    Outcome {
        findings,
        tasks: user_data.tasks,
    }
}
