//! Makes large registries, faster than starting every VM would.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;

use crate::setup::{Bench, run, write_manifest};

/// The lowest CID that a guest can have.
const FIRST_CID: u32 = 3;

/// This spreads the CIDs of 100,000 VMs over most of the range that we allocate from.
const CID_STEP: u32 = 20_011;

/// Makes a state folder with `count` VMs, and returns it. One VM is really started, and the others
/// are its copies.
pub fn with_vms(bench: &Bench, count: u32) -> PathBuf {
    let state = tempfile::tempdir_in(".").unwrap().keep();
    run(bench.command_with_state("cloud-hypervisor --odorobo-manifest vm.yaml", &state));

    let registry = state.join("registry");
    let mut vm_folders = fs::read_dir(registry.join("vms")).unwrap();
    let first_vm = vm_folders.next().unwrap().unwrap().path();
    let record = fs::read(first_vm.join("record.json")).unwrap();
    let record: Value = serde_json::from_slice(&record).unwrap();
    for number in 1..count {
        add_copy(&registry, record.clone(), number);
    }
    // Otherwise the syncs of a timed command could wait for these files.
    rustix::fs::syncfs(File::open(&state).unwrap()).unwrap();
    state
}

/// Has the index hints of the copied VMs written, as the first start after an upgrade does.
pub fn index(bench: &Bench, state: &Path) {
    fs::remove_dir(state.join("registry/paths/complete/names")).unwrap();
    write_manifest("indexer", "user-data");
    for words in [
        "cloud-hypervisor --odorobo-manifest indexer.yaml",
        "ch-odorobo rm indexer",
    ] {
        run(bench.command_with_state(words, state));
    }
    rustix::fs::syncfs(File::open(state).unwrap()).unwrap();
}

fn add_copy(registry: &Path, mut record: Value, number: u32) {
    // An id has 26 characters, which may all be digits.
    let id = format!("{number:026}");
    let cid = FIRST_CID + number * CID_STEP;
    record["id"] = id.as_str().into();
    record["cid"] = cid.into();
    record["name"] = format!("vm{number}").into();

    let folder = registry.join("vms").join(&id);
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("record.json"), record.to_string()).unwrap();
    fs::write(folder.join("lease"), "").unwrap();
    fs::write(folder.join(format!("cid-{cid}")), "").unwrap();
    symlink(&id, registry.join(format!("cids/{cid}"))).unwrap();
}

/// Asserts that `list` reads all the VMs. It also succeeds if their records are damaged, but does
/// less work then.
pub fn assert_is_listed_whole(bench: &Bench, state: &Path, count: u32) {
    let mut list = bench.command_with_state("ch-odorobo list --json", state);
    let output = list.stdout(Stdio::piped()).output().unwrap();
    assert!(output.status.success(), "{list:?}");
    let vms: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(vms.len(), count as usize);
    for vm in vms {
        assert_eq!(vm["observed"]["status"], "stopped", "{vm}");
    }
}
