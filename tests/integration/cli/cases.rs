//! `check` on payloads whose verdicts are known, and which are kept outside the repository.

use std::fs;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::rig::{Host, Test, cases};

pub fn tests() -> Vec<Test> {
    tests![[Cases]
        each_kind_of_mistake_gets_its_verdict,
        cloud_inits_own_faulty_cases_are_found_and_its_valid_ones_pass,
    ]
}

fn read(name: &str) -> String {
    fs::read_to_string(cases().join(name)).unwrap()
}

/// Writes a manifest that has `text` as its payload `role`, and returns the manifest's name.
fn manifest_around(host: &Host, name: &str, role: &str, text: &str) -> String {
    host.write(&format!("{name}.payload"), text);
    let cloud_init = format!("cloud_init: {{{role}: {{file: {name}.payload}}}}");
    host.manifest(
        name,
        &format!("networks: [{{id: a, bridge: br0}}]\n{cloud_init}"),
    );
    format!("{name}.yaml")
}

/// The findings in each of these manifests.
fn check(host: &Host, manifests: &[String]) -> Vec<Vec<Value>> {
    let output = host.cli("check --json").words(&manifests.join(" ")).run();
    let reports: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(reports.len(), manifests.len());
    let findings_of = |report: &Value| report["findings"].as_array().unwrap().clone();
    reports.iter().map(findings_of).collect()
}

fn verdict(findings: &[Value]) -> &'static str {
    let has = |severity: &str| findings.iter().any(|found| found["severity"] == severity);
    if has("error") {
        "error"
    } else if has("warning") {
        "warning"
    } else {
        "clean"
    }
}

fn each_kind_of_mistake_gets_its_verdict() {
    let host = Host::idle();
    let expected: Map<String, Value> = serde_json::from_str(&read("expected.json")).unwrap();
    assert!(!expected.is_empty());
    for (file, case) in &expected {
        let manifest = match case["role"].as_str().unwrap() {
            // The importer's own tests have these kinds.
            "proxmox" => continue,
            "manifest" => cases().join(file).display().to_string(),
            role => manifest_around(&host, "vm", role, &read(file)),
        };
        let findings = &check(&host, &[manifest])[0];
        assert_eq!(verdict(findings), case["verdict"], "{file}: {findings:#?}");
        if let Some(word) = case["must_not_say"].as_str() {
            assert!(!format!("{findings:?}").contains(word), "{findings:#?}");
        }
    }
}

/// A line of `cloud-init.jsonl`.
#[derive(Deserialize)]
struct Example {
    source: String,
    role: String,
    cloud_init_says: String,
    everyday: bool,
    text: String,
}

fn cloud_inits_own_faulty_cases_are_found_and_its_valid_ones_pass() {
    let host = Host::idle();
    let mut examples = Vec::new();
    let mut manifests = Vec::new();
    for (index, line) in read("cloud-init.jsonl").lines().enumerate() {
        let example: Example = serde_json::from_str(line).unwrap();
        let name = format!("vm{index}");
        manifests.push(manifest_around(&host, &name, &example.role, &example.text));
        examples.push(example);
    }

    let mut clean = 0;
    let mut faulty = 0;
    let mut found = 0;
    for (example, findings) in examples.iter().zip(check(&host, &manifests)) {
        let verdict = verdict(&findings);
        if example.cloud_init_says == "valid" {
            assert_ne!(verdict, "error", "{}: {findings:#?}", example.source);
            clean += usize::from(verdict == "clean");
        } else if example.everyday {
            faulty += 1;
            found += usize::from(verdict != "clean");
        }
    }
    // If the manifest around each payload drew a warning, every faulty one would count as found.
    assert!(clean > faulty, "only {clean} valid files draw no warning");
    assert!(
        faulty > 0 && found * 10 >= faulty * 9,
        "{found} of {faulty}"
    );
}
