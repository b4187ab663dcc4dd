//! The guest's id, metadata, CPUs, memory and vsock device.

use serde_json::json;

use super::fixture::{complete_options, import, import_dropping, import_with};

const MIB: u64 = 1 << 20;

#[test]
fn cpus_and_memory_have_proxmoxs_defaults() {
    for (config, expected) in [
        ("name: a", json!({"vcpus": 1, "memory_bytes": 512 * MIB})),
        (
            "smp: 2\ncores: 3\nmemory: current=16",
            json!({"vcpus": 6, "memory_bytes": 16 * MIB}),
        ),
        (
            "smp: 9\nsockets: 2\ncores: 2\nvcpus: 3",
            json!({"vcpus": 3, "max_vcpus": 4, "memory_bytes": 512 * MIB}),
        ),
    ] {
        assert_eq!(import(config).desired()["compute"], expected, "{config}");
    }
}

#[test]
fn the_cid_is_taken_from_args_whose_values_are_never_shown() {
    let config = "args: -spice password=hunter2 -device 'vhost-vsock-pci,id=v,guest-cid=42' #x";
    let report = import(config).report_text();
    assert!(report.contains("(-spice)"), "{report}");
    assert!(!report.contains("hunter2"), "{report}");

    let desired = import_dropping(config, "args.other").desired();
    assert_eq!(desired["vsock"]["guest_cid"], 42);
}

#[test]
fn a_hash_sign_in_args_does_not_hide_the_words_after_it() {
    let report = import("args: -device vhost-vsock-pci,guest-cid=42 # -cpu host").report_text();
    assert!(report.contains("(-cpu)"), "{report}");
}

#[test]
fn free_text_becomes_neither_yaml_nor_terminal_codes() {
    let imported = import(
        "#a%3A \"b\"%0A%1B[2J\n\
         name: 1.10\n\
         tags: no;a\"b;no\n\
         [\x1b]\n",
    );
    let expected = json!({
        "name": "1.10",
        "labels": {"no": "true", "a\"b": "true"},
        "annotations": {"proxmox-vmid": "7", "description": "a: \"b\"\n\x1b[2J"},
    });
    assert_eq!(imported.desired()["metadata"], expected);
    assert!(!imported.manifest().contains('\x1b'));
    assert!(!imported.report_text().contains('\x1b'));
}

#[test]
fn the_vm_id_follows_the_vmid_and_the_uuid_alone() {
    let config = "smbios1: uuid=0A000000-0000-4000-8000-000000000001";
    let id = import(config).guest.id;

    let edited = "smbios1: uuid=0a000000-0000-4000-8000-000000000001\nname: b\ncores: 4";
    assert_eq!(import(edited).guest.id, id);
    assert_eq!(import_dropping(config, "smbios1").guest.id, id);

    let other_uuid = "smbios1: uuid=0A000000-0000-4000-8000-000000000002";
    assert_ne!(import(other_uuid).guest.id, id);

    let mut other_vmid = complete_options();
    other_vmid.vmid = 8;
    assert_ne!(import_with(config, &other_vmid).guest.id, id);
}
