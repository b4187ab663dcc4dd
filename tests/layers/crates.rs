//! Checks that each crate of the workspace depends only on the crates below it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// Each crate, with those of ours that it may depend on. Its tests may not depend on others either.
const LAYERS: &[(&str, &[&str])] = &[
    ("odorobo-model", &[]),
    ("odorobo-host", &["odorobo-model"]),
    ("odorobo-ext", &["odorobo-model", "odorobo-host"]),
    ("odorobo-proxmox", &["odorobo-model"]),
    (
        "odorobo-cli",
        &[
            "odorobo-model",
            "odorobo-host",
            "odorobo-ext",
            "odorobo-proxmox",
        ],
    ),
];

/// A crate of the workspace.
pub struct Member {
    pub name: String,
    pub folder: PathBuf,
    /// The names of its dependencies of every kind, whether they are ours or not.
    pub dependencies: Vec<String>,
}

/// Asks cargo for the members, so that a renamed dependency has its true name.
pub fn workspace_members() -> Vec<Member> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--no-deps", "--offline"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .expect("cargo should start");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "cargo metadata failed: {errors}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();

    let mut members = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let manifest = Path::new(package["manifest_path"].as_str().unwrap());
        let mut dependencies = Vec::new();
        for dependency in package["dependencies"].as_array().unwrap() {
            dependencies.push(dependency["name"].as_str().unwrap().to_owned());
        }
        members.push(Member {
            name: package["name"].as_str().unwrap().to_owned(),
            folder: manifest.parent().unwrap().to_owned(),
            dependencies,
        });
    }
    members
}

pub fn faults(member: &Member) -> Vec<String> {
    let name = &member.name;
    let Some(allowed) = allowed_dependencies(name) else {
        return vec![format!("{name} has no layer in tests/layers/crates.rs")];
    };

    let mut faults = Vec::new();
    for dependency in &member.dependencies {
        let is_ours = allowed_dependencies(dependency).is_some();
        // A crate may depend on itself, to turn on a feature for its tests.
        if is_ours && dependency != name && !allowed.contains(&dependency.as_str()) {
            faults.push(format!("{name}/Cargo.toml must not name {dependency}"));
        }
    }
    faults
}

fn allowed_dependencies(name: &str) -> Option<&'static [&'static str]> {
    for (layer, allowed) in LAYERS {
        if *layer == name {
            return Some(allowed);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(name: &str, dependencies: &[&str]) -> Vec<String> {
        faults(&Member {
            name: name.to_owned(),
            folder: PathBuf::new(),
            dependencies: dependencies.iter().map(ToString::to_string).collect(),
        })
    }

    #[test]
    fn a_lower_crate_and_a_foreign_one_are_allowed() {
        assert!(check("odorobo-host", &["odorobo-model", "serde"]).is_empty());
    }

    #[test]
    fn a_crate_from_another_layer_is_refused() {
        assert_eq!(
            check("odorobo-proxmox", &["odorobo-model", "odorobo-host"]),
            ["odorobo-proxmox/Cargo.toml must not name odorobo-host"]
        );
    }

    #[test]
    fn a_new_crate_must_be_given_a_layer() {
        assert_eq!(
            check("odorobo-new", &[]),
            ["odorobo-new has no layer in tests/layers/crates.rs"]
        );
    }
}
