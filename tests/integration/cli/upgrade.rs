//! An upgrade stops no VM from starting, and what each release stored opens whole.

use std::fs;

use serde_json::Value;

use super::inspect::{record_path, state_contents};
use super::set_up::{OVERLAY, copy_fixture, overwrite, write_base};
use crate::rig::{Host, Test, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        []
        snapshots_that_a_vm_has_run_with_stay_accepted,
        a_changed_manifest_is_held_to_the_new_rules,
        a_base_that_two_vms_have_shared_stays_shared,
        a_base_that_a_stranger_writes_stays_shared,
        vms_from_one_file_still_start,
        an_old_vm_is_protected_before_its_next_start,
        a_registry_with_findings_opens_whole;
        [Native, Root] an_old_vm_starts_from_a_read_only_state_folder
    ]
}

/// Removes from the registry everything that the first release did not write.
fn make_registry_old(host: &Host) {
    fs::remove_dir_all(host.path("state/registry/paths")).unwrap();
    for file in files_below(&host.path("state/registry/vms")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        if name.starts_with("path-") {
            fs::remove_file(&file).unwrap();
        } else if name == "record.json" {
            let mut record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            record.as_object_mut().unwrap().remove("findings").unwrap();
            for seed in ["launched", "desired"] {
                if let Some(summary) = record[seed].as_object_mut() {
                    summary.remove("first_boot");
                }
            }
            fs::write(&file, record.to_string()).unwrap();
        }
    }
}

fn old_vm_with_a_snapshot() -> Host {
    let host = Host::idle();
    host.manifest(
        "vm",
        "storage: [{id: a, uri: disk, format: qcow2, size: 1MiB}]",
    );
    host.register("vm").ok();
    host.command("qemu-img snapshot -c first disk").ok();
    make_registry_old(&host);
    host
}

fn snapshots_that_a_vm_has_run_with_stay_accepted() {
    let host = old_vm_with_a_snapshot();
    host.cli("apply vm.yaml").ok();
    assert_has!(
        host.register("vm").exits(0).stderr,
        "warning: ",
        "internal snapshots"
    );
    host.edit("vm.yaml", "vcpus: 1", "vcpus: 2");
    host.register("vm").ok();
    host.command("qemu-img snapshot -c second disk").ok();
    assert_has!(host.register("vm").fails(), "internal snapshots (2)");
    host.command("qemu-img snapshot -d first disk").ok();
    assert_has!(host.register("vm").fails(), "internal snapshots (1)");
}

fn a_changed_manifest_is_held_to_the_new_rules() {
    let host = old_vm_with_a_snapshot();
    host.edit("vm.yaml", "vcpus: 1", "vcpus: 2");
    assert_has!(host.register("vm").fails(), "internal snapshots");
}

fn a_base_that_two_vms_have_shared_stays_shared() {
    let host = Host::idle();
    write_base(&host);
    host.manifest("clone", OVERLAY);
    host.manifest("template", "storage: [{id: a, uri: base}]");
    host.register("clone").ok();
    host.register("template").ok();
    make_registry_old(&host);

    for order in [["clone", "template"], ["template", "clone"]] {
        for vm in order {
            assert_has!(
                host.cli(&format!("run -d {vm}.yaml")).exits(0).stderr,
                "warning: "
            );
        }
        overwrite(&host, "base", 512, order[0].as_bytes());
        for vm in order {
            host.cli("stop --force").arg(vm).ok();
        }
    }
}

fn a_base_that_a_stranger_writes_stays_shared() {
    let host = Host::idle();
    write_base(&host);
    host.manifest("clone", OVERLAY);
    host.register("clone").ok();
    make_registry_old(&host);

    let other_host = Host::idle();
    let base = host.path("base");
    other_host.manifest("writer", &format!("storage: [{{id: a, uri: {base:?}}}]"));
    let _writer = other_host.start("writer", "");
    for _ in 0..2 {
        assert_has!(
            host.register("clone").exits(0).stderr,
            "warning: ",
            "writes the base"
        );
    }
}

fn vms_from_one_file_still_start() {
    let host = Host::idle();
    host.manifest("vm", "");
    host.register("vm").ok();
    let first = host.read("vm.yaml");
    let second = first.replace("name: vm", "name: second");
    host.write("vm.yaml", &second);
    host.register("vm").ok();
    make_registry_old(&host);

    host.write("vm.yaml", first);
    let _vmm = host.start("vm", "");
    host.write("vm.yaml", second);
    for _ in 0..2 {
        assert_has!(
            host.register("vm").exits(0).stderr,
            "warning: ",
            "still runs"
        );
    }
}

fn an_old_vm_is_protected_before_its_next_start() {
    let host = Host::idle();
    write_base(&host);
    host.manifest("old", &format!("{OVERLAY}\ncloud_init: {{}}"));
    let _vmm = host.start("old", "");
    make_registry_old(&host);
    assert_eq!(
        host.cli("apply --dry-run old.yaml").exits(0).text(),
        "old is up to date\n"
    );

    // The first refusal searches every record. The start of `other` then makes the index.
    host.manifest("writer", "storage: [{id: a, uri: base}]");
    host.manifest("other", "");
    for _ in 0..2 {
        assert_has!(host.register("writer").fails(), "the VM old (");
        host.register("other").ok();
    }
    host.command("sh -c")
        .arg("cp overlay copy; mv copy overlay")
        .ok();
    assert_has!(
        host.cli("apply old.yaml").exits(3).text(),
        "has been replaced"
    );
}

fn an_old_vm_starts_from_a_read_only_state_folder() {
    let mut host = Host::idle();
    write_base(&host);
    host.manifest("vm", &format!("{OVERLAY}\ncloud_init: {{}}\nvsock: {{}}"));
    host.register("vm").ok();
    make_registry_old(&host);
    let state = host.path("state").display().to_string();
    let _mounts = host.enter_mounts(&format!("mount --bind -o ro {state} {state}"));
    assert_has!(
        host.register("vm").exits(0).stderr,
        "warning: ",
        "Read-only file system"
    );
}

/// `fixtures/format-1-findings` was written by the first release that stored findings, in
/// `/srv/vms`, from the manifest beside it. Never rewrite it.
fn a_registry_with_findings_opens_whole() {
    let host = Host::idle();
    copy_fixture(&host, "format-1-findings");
    let stored = state_contents(&host);
    let info = host.cli("info --json web01").json();
    assert_eq!(info["desired"]["metadata"]["labels"]["tier"], "applied");
    assert_eq!(info["observed"]["vsock_guest_cid"], 42);
    assert_eq!(state_contents(&host), stored);

    // The record is pointed at this host's folder, where the base differs from the one that the VM
    // had.
    let record = record_path(&host, "web01");
    host.edit(&record, "/srv/vms", host.work().to_str().unwrap());
    host.write("base", "other".repeat(1 << 20));
    host.command("qemu-img create -q -f qcow2 -F raw -b base overlay")
        .ok();
    assert_has!(host.register("web01").fails(), "/base has changed since");

    write_base(&host);
    let said = host.register("web01").exits(0).stderr;
    assert_has!(said, "still has access", "(removed)");
    let instance_id = &host.observed("web01")["instance_id"];
    assert_eq!(
        instance_id.as_str(),
        Some(info["observed"]["instance_id"].as_str().unwrap())
    );
}
