//! Runs `import proxmox`, and reads what it gives.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::rig::{Cmd, Host, readers};

/// The command, with the flags that every import in these tests has.
pub const IMPORT: &str = "import proxmox --storage-cfg storage.cfg --secrets-dir secrets";
/// The flags that describe the Proxmox node.
pub const NODE: &str = "--resolv-conf resolv.conf --pve-version 8";

pub fn import(host: &Host, words: &str) -> Cmd {
    host.cli(IMPORT).words(words)
}

/// The JSON report, whether or not there are blockers. The exit code must agree with it.
pub fn json_report(command: Cmd) -> Value {
    let output = command.arg("--json").run();
    let Ok(report) = serde_json::from_slice::<Value>(&output.stdout) else {
        panic!("this is not JSON: {}", output.text());
    };
    let is_ok = report["ok"].as_bool().unwrap();
    let expected_code = if is_ok { 0 } else { 1 };
    assert_eq!(output.code, Some(expected_code), "{report:#}");
    assert_eq!(report["manifest"].is_string(), is_ok, "{report:#}");
    assert_eq!(output.stderr, "");
    report
}

/// The config's keys that a report gives as `translated`, `dropped` or `blocking`.
pub fn keys_with_outcome<'a>(report: &'a Value, outcome: &str) -> Vec<&'a str> {
    let mut keys = Vec::new();
    for entry in report["keys"].as_array().unwrap() {
        if entry["outcome"] == outcome {
            keys.push(entry["key"].as_str().unwrap());
        }
    }
    keys
}

/// The text of each file in the seed that a manifest gives.
pub fn seed_files(host: &Host, manifest: &str) -> BTreeMap<String, String> {
    host.cli("seed - -o new.iso").input(manifest).ok();
    readers::extract(&host.path("new.iso"))
        .into_iter()
        .map(|(name, bytes)| (name, String::from_utf8(bytes).unwrap()))
        .collect()
}
