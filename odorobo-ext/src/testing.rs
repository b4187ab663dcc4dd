//! What the unit tests share.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::error::Result;
use crate::manifest::{Checks, Origin, Vm};

pub const ID: &str = "01J8ZQ4M7T3V9XKD2B6RN5WC0H";

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x0d02_0b00),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Text without NUL, rich in the characters that some syntax gives a meaning to.
pub fn any_text() -> impl Strategy<Value = String> {
    r#"([\x01-\x7f]|[",\[\]='\\ \n%]|[é🦀\u{85}\u{2028}\u{202e}\u{feff}]){1,24}"#
}

/// A manifest in `/vms` whose `desired` holds `lines` beside a name and a size. `lines` starts on line 6.
pub fn vm_with(lines: &str) -> Result<Vm> {
    let indented: String = lines.lines().map(|line| format!("  {line}\n")).collect();
    vm_from(&format!(
        "api_version: 1\nid: {ID}\ndesired:\n  metadata: {{name: web01}}\n  compute: {{vcpus: 2, memory_bytes: 1G}}\n{indented}"
    ))
}

pub fn vm_from(text: &str) -> Result<Vm> {
    Vm::from_bytes(
        text.into(),
        Origin::new("vm.yaml".into(), None, "/vms".into()),
        Checks::All,
    )
}

/// Every error and warning that `vm_with(lines)` gives.
pub fn findings(lines: &str) -> String {
    match vm_with(lines) {
        Ok(vm) => vm
            .warnings
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("\n"),
        Err(error) => error.to_string(),
    }
}
