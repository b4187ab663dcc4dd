//! Which VM a file describes, after it has been copied, moved or renamed.

use std::fs;

use super::inspect::{listed_vms, state_contents, vm_id};
use super::set_up::{add_id, manifest_with_id};
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_copy_that_keeps_the_id_reaches_the_vm_by_no_command,
        two_files_without_ids_are_not_one_vm,
        a_moved_copied_or_piped_manifest_is_the_same_vm,
        adopting_makes_the_file_the_vms_own,
        a_rename_without_an_id_names_the_earlier_vm,
    ]
}

fn a_copy_that_keeps_the_id_reaches_the_vm_by_no_command() {
    let host = Host::idle();
    manifest_with_id(
        &host,
        "prod",
        "cloud_init: {user_data: '#!/prod'}\nvsock: {agent: {}}",
    );
    host.write("test.yaml", host.read("prod.yaml").replace("prod", "test"));
    let mut vmm = host.start("prod", "");
    let state = state_contents(&host);
    let observed = host.observed("prod");
    let both_files = format!(
        "which {} describes, but test.yaml has the name test",
        host.path("prod.yaml").display()
    );

    for command in [
        "apply test.yaml --reboot=hard",
        "apply test.yaml --dry-run",
        "stop test.yaml",
        "stop --force test.yaml",
        "rm test.yaml",
        "run test.yaml",
        "run -d test.yaml",
        "plan test.yaml",
        "seed test.yaml -o seed",
        "info test.yaml",
        "doctor test.yaml",
        "wait test.yaml",
        "exec test.yaml -- true",
        "ssh root@test.yaml",
        "connect test.yaml 1",
        "console test.yaml",
    ] {
        assert_has!(
            host.cli(command).fails(),
            "error: test.yaml:2:5: id: ",
            both_files,
            "--adopt"
        );
    }
    assert_has!(
        host.cli("check test.yaml").exits(0).stderr,
        "warning: ",
        both_files
    );
    assert_has!(
        host.cli("apply -").input(host.read("test.yaml")).fails(),
        "standard input has the name test"
    );
    assert!(!vmm.has_ended());
    assert_eq!(host.observed("prod"), observed);

    drop(vmm);
    assert_has!(host.register("test").fails(), both_files);
    assert_eq!(state_contents(&host), state);
}

fn two_files_without_ids_are_not_one_vm() {
    let host = Host::idle();
    host.manifest(
        "web",
        "boot: {kernel: ../tiny.elf}\nstorage: [{id: a, uri: disk, size: 1MiB}]",
    );
    for folder in ["prod", "staging"] {
        host.write(&format!("{folder}/web.yaml"), host.read("web.yaml"));
    }
    host.register("prod/web").ok();
    assert_has!(
        host.register("staging/web").fails(),
        "prod/web.yaml describes, but staging/web.yaml has the disk ",
        "change the name or add an `id`"
    );
    assert!(!host.path("staging/disk").exists());
}

fn a_moved_copied_or_piped_manifest_is_the_same_vm() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "boot: {kernel: ../tiny.elf}\nstorage: [{id: a, uri: ../disk, size: 1MiB}]",
    );
    host.write("a/vm.yaml", host.read("vm.yaml"));
    host.write(
        "b/vm.yaml",
        host.read("vm.yaml").replace("../disk", "../bin/../disk"),
    );
    let _vmm = host.start("a/vm", "");
    assert_has!(
        host.cli("apply b/vm.yaml").exits(0).text(),
        "vm is up to date\nnote: b/vm.yaml: this is now the manifest of vm"
    );

    // The VM must survive a move of its manifest's folder, so no path that the VMM has may lead
    // through that.
    fs::rename(host.path("a"), host.path("c")).unwrap();
    assert_eq!(host.cli("apply c/vm.yaml").ok(), "vm is up to date\n");
    host.order("vm", "vm.reboot");

    let piped = host.read("vm.yaml").replace("../", "");
    assert_eq!(
        host.cli("apply -").input(piped).exits(0).text(),
        "vm is up to date\n"
    );
    host.cli("apply c/vm.yaml").ok();
    host.edit("b/vm.yaml", "vcpus: 1", "vcpus: 2");
    assert_has!(
        host.cli("apply b/vm.yaml").exits(3).stderr,
        "the same VM as in ",
        "c/vm.yaml"
    );
}

fn adopting_makes_the_file_the_vms_own() {
    let host = Host::idle();
    manifest_with_id(&host, "old", "vsock: {}");
    manifest_with_id(&host, "new", "vsock: {}");
    host.register("old").ok();
    let cid = host.observed("old")["vsock_guest_cid"].as_u64().unwrap();

    host.cli("apply --adopt new.yaml").ok();
    assert_has!(host.register("old").fails(), "new.yaml describes");
    host.register("new").ok();
    host.register("old").arg("--odorobo-adopt").ok();
    assert_has!(host.cli("stop new.yaml").fails(), "old.yaml describes");
    host.cli("run -d --adopt new.yaml").ok();
    assert_eq!(host.observed("new")["vsock_guest_cid"], cid);
    assert_eq!(listed_vms(&host).len(), 1);
}

fn a_rename_without_an_id_names_the_earlier_vm() {
    let host = Host::idle();
    host.manifest("vm", "");
    let vmm = host.start("vm", "");
    let id = vm_id(&host, "vm");
    let line = format!("`id: {id}`");
    host.edit("vm.yaml", "name: vm", "name: web");
    for command in ["apply vm.yaml", "stop vm.yaml", "run -d vm.yaml"] {
        assert_has!(
            host.cli(command).fails(),
            "described the VM vm (",
            "still runs",
            line
        );
    }
    assert_has!(host.cli("doctor vm").fails(), "now describes another VM");

    drop(vmm);
    assert_has!(host.cli("apply vm.yaml").exits(0).stderr, "warning: ", line);
    add_id(&host, "vm.yaml", &id);
    assert_eq!(host.register("vm").exits(0).stderr, "");
    assert_eq!(vm_id(&host, "web"), id);

    // A script that starts many VMs from one file can allow that with `--odorobo-adopt`.
    let _vmm = host.start("vm", "");
    host.manifest("vm", "");
    host.edit("vm.yaml", "name: vm", "name: second");
    host.register("vm").fails();
    host.register("vm").arg("--odorobo-adopt").ok();
    host.register("vm").ok();
}
