//! Any bytes as each kind of file in the state folder: a record, a fence and a snapshot's catalogue.
#![no_main]

use std::fs;
use std::path::{Component, Path};

use odorobo_fuzz::{assert_json_is_stable, assert_printable, assert_survives_json};
use odorobo_host::env::Dirs;
use odorobo_host::registry::{Fence, Record, Registry, Stored};
use odorobo_host::snapshots::Folder;
use odorobo_model::values::VmId;

/// The VM of the fixtures that this target starts from.
const ID: &str = "6RFCTENTS86DGCMMJNWVY5W28C";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let id: VmId = ID.parse().unwrap();
    let state = tempfile::tempdir().unwrap();
    check_record(bytes, id, state.path());
    check_catalogue(bytes, state.path());

    if let Ok(fence) = serde_json::from_slice::<Fence>(bytes) {
        assert_survives_json(&fence);
        assert_printable(&fence.refusal(id).to_string());
    }
});

fn check_record(bytes: &[u8], id: VmId, state: &Path) {
    let registry = Registry::open(&Dirs::new(state.into(), state.join("run"))).unwrap();
    let entry = state.join("registry/vms").join(ID);
    fs::create_dir_all(&entry).unwrap();
    fs::write(entry.join("record.json"), bytes).unwrap();
    match registry.read(id) {
        Ok(Stored::Valid(record)) => {
            assert_eq!(record.id, id);
            assert_survives_json(&record.launched.manifest);
            assert_survives_json(&record.findings);
            use_record(&record);
        }
        Ok(Stored::Absent) => panic!("a record that exists was taken to be absent"),
        Ok(Stored::Damaged(error)) | Err(error) => assert_printable(&error.to_string()),
    }
}

/// A record does not pass the manifest's rules, so what is derived from it must not rely on them.
fn use_record(record: &Record) {
    record.nics();
    record.public_keys();
    record.guest_keys();
    record.applied_disks();
    record.desired().bridged_addresses();
    let _ = record.stock_flags();
}

fn check_catalogue(bytes: &[u8], folder: &Path) {
    fs::write(folder.join("snapshot.json"), bytes).unwrap();
    match Folder(folder.into()).catalogue() {
        Ok(catalogue) => {
            assert_json_is_stable(&catalogue);
            // A backup may come from anywhere, and must not name a file outside its folder.
            for kept in catalogue.files() {
                assert!(kept.file.is_relative());
                let mut parts = kept.file.components();
                assert!(!parts.any(|part| part == Component::ParentDir));
            }
        }
        Err(error) => assert_printable(&error.to_string()),
    }
}
