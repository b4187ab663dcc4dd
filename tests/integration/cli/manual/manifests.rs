//! Runs `ch-odorobo check` on the manifests in the Markdown files and in `examples/`.
//!
//! A YAML block that starts with `api_version:` is a whole manifest, and one that starts with
//! `desired:` is a part of one. A block whose first line is `# FILE: NAME` is a file that the other
//! blocks of its page may name. Such a fragment is checked through the manifests that extend it.

use std::fs;
use std::path::PathBuf;

use super::page::Page;
use crate::rig::{Cmd, Host, Test, files_below, repository};

/// The fragment that a part of a manifest is merged over.
const MINIMAL: &str = "\
desired:
  compute: {vcpus: 1, memory_bytes: 1GiB}
  storage: [{id: root, uri: root.img}]
";

pub fn tests() -> Vec<Test> {
    tests![[] the_manifests_in_the_manual_are_valid, the_examples_draw_no_warning]
}

fn the_manifests_in_the_manual_are_valid() {
    let mut count = 0;
    let mut faults = Vec::new();
    for page in Page::all() {
        let host = host_with_files_of(&page);
        for block in &page.blocks {
            if block.language != "yaml" {
                continue;
            }
            let verdict = if block.text.starts_with("api_version:") {
                let name = block.file.as_deref().unwrap_or("block.yaml");
                check(&host, name, &block.text)
            } else if block.text.starts_with("desired:") && block.file.is_none() {
                check_part(&host, &block.text)
            } else {
                continue;
            };
            count += 1;
            if let Err(output) = verdict {
                faults.push(format!("{}:\n{output}", block.place));
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    assert!(count >= 10, "only {count} manifests were found");
}

/// A host whose folder `page` has the files that a page shows. They may name that folder's parent.
fn host_with_files_of(page: &Page) -> Host {
    let host = Host::idle();
    host.write("page/minimal.yaml", MINIMAL);
    for block in &page.blocks {
        // A diff is an edit of the file that it names.
        if let Some(file) = &block.file
            && block.language != "diff"
        {
            assert!(!file.starts_with('/'), "{}: not relative", block.place);
            host.write(&format!("page/{file}"), &block.text);
        }
    }
    host
}

fn check_part(host: &Host, part: &str) -> Result<(), String> {
    host.write("page/part.yaml", part);
    let extending =
        "{api_version: 1, extends: [minimal.yaml, part.yaml], desired: {metadata: {name: vm}}}";
    let Err(as_fragment) = check(host, "block.yaml", extending) else {
        return Ok(());
    };
    // A fragment cannot have a name, so a part that has one is checked as the VM's own file.
    let whole = format!("api_version: 1\nextends: minimal.yaml\n{part}");
    check(host, "block.yaml", &whole).map_err(|as_whole| as_fragment + &as_whole)
}

/// Warnings pass, since a page may show a manifest in order to explain one.
fn check(host: &Host, name: &str, manifest: &str) -> Result<(), String> {
    let path = format!("page/{name}");
    host.write(&path, manifest);
    let output = host.cli("check --allow-missing").arg(path).run();
    if output.succeeded() {
        Ok(())
    } else {
        Err(output.text())
    }
}

fn the_examples_draw_no_warning() {
    let host = Host::idle();
    for manifest in example_manifests() {
        check_strictly(&host).arg(manifest).ok();
    }
    // The VMs of a folder must not collide with each other either.
    let output = host
        .cli("check --strict")
        .arg(repository().join("examples/fleet"))
        .ok();
    assert_eq!(output.matches(": ok").count(), 3, "{output}");
}

fn check_strictly(host: &Host) -> Cmd {
    let check = host.cli("check --allow-missing");
    if cfg!(target_arch = "riscv64") {
        // There `check` warns about the demo's console.
        return check;
    }
    check.arg("--strict")
}

/// The other files in `examples/` are fragments, keys and a playbook.
pub fn example_manifests() -> Vec<PathBuf> {
    let mut manifests = files_below(&repository().join("examples"));
    manifests.retain(|path| fs::read_to_string(path).unwrap().contains("api_version"));
    assert!(manifests.len() >= 6, "{manifests:?}");
    manifests
}
