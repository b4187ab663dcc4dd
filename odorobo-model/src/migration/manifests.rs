//! Compares the manifests that two hosts have for one VM.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use crate::manifest::PowerState;
use crate::spec::{EffectiveDesired, change_paths, desired_json};

/// The manifest without what may differ between two hosts, which is its paths and `state`.
/// `cloud_init` is left out too. The caller compares the seed and the files behind the paths
/// separately.
pub fn portable_manifest(desired: &EffectiveDesired) -> Value {
    let mut desired = desired.clone();
    desired.state = PowerState::default();
    desired.cloud_init = None;
    change_paths(&mut desired, |path| *path = PathBuf::from("/"));
    desired_json(&desired)
}

/// The names of the sections, such as `compute`, in which two portable manifests differ.
pub fn differing_sections(one: &Value, other: &Value) -> Vec<String> {
    let mut names = BTreeSet::new();
    for manifest in [one, other] {
        if let Some(sections) = manifest.as_object() {
            names.extend(sections.keys().cloned());
        }
    }
    names.retain(|name| one[name] != other[name]);
    names.into_iter().collect()
}
