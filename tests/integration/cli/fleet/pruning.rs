//! `sync --prune`, and all that it must not remove.

use std::os::unix::fs::symlink;

use super::folder::{disk_of, statuses, write_fleet};
use crate::cli::inspect::vmm_pid;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_vm_of_another_folder_stays,
        a_vm_whose_file_is_only_broken_stays,
        a_moved_manifest_is_the_same_vm,
        a_folder_behind_a_broken_link_is_not_gone,
        a_folder_with_no_manifests_is_refused;
        [PowerButton] a_vm_whose_file_is_gone_is_removed_and_its_disk_stays;
    ]
}

fn running_fleet() -> Host {
    let host = Host::idle();
    write_fleet(&host, "storage: [{id: root, size: 1MiB}]", &["a", "b"]);
    host.cli("sync fleet").ok();
    host
}

fn a_vm_whose_file_is_gone_is_removed_and_its_disk_stays() {
    let host = running_fleet();
    let disk = disk_of(&host, "b", 0);
    host.command("mv fleet/b.yaml b.away").ok();
    assert_has!(
        host.cli("list").exits(0).stderr,
        "b: its manifest is gone: "
    );
    assert_eq!(host.observed("b")["manifest_is_gone"], true);
    assert_eq!(host.observed("a")["manifest_is_gone"], false);
    assert_has!(host.cli("sync fleet").ok(), "--prune stops and removes it");
    host.cli("sync fleet --prune -l a=b").ok();
    host.cli("sync fleet/a.yaml --prune").ok();
    assert_eq!(statuses(&host), "a running, b running");

    assert_has!(
        host.cli("sync fleet --prune").ok(),
        "b: pruned",
        disk.display()
    );
    assert_eq!(statuses(&host), "a running");

    // Putting the file back undoes it.
    host.command("mv b.away fleet/b.yaml").ok();
    assert_eq!(host.cli("sync fleet").exits(0).stderr, "");
    assert_eq!(disk_of(&host, "b", 0), disk);
}

fn a_vm_of_another_folder_stays() {
    let host = running_fleet();
    for (name, path) in [
        ("c", "fleet2/c.yaml"),
        ("d", "fleet/.hidden/d.yaml"),
        ("e", "fleet/e.conf"),
    ] {
        host.manifest(
            name,
            &format!("boot: {{kernel: {}}}", host.path("tiny.elf").display()),
        );
        host.write(path, host.read(&format!("{name}.yaml")));
        host.cli("run --detach").arg(path).ok();
    }
    host.command("rm -r fleet2").ok();
    host.manifest("piped", "");
    host.cli("run --detach -")
        .input(host.read("piped.yaml"))
        .ok();
    assert_eq!(host.cli("sync fleet --prune").ok(), "2 VMs: 2 unchanged\n");
    assert_eq!(statuses(&host).matches("running").count(), 6);
}

fn a_vm_whose_file_is_only_broken_stays() {
    let host = running_fleet();
    let whole = host.read("fleet/b.yaml");
    let prune_fails = || assert_has!(host.cli("sync fleet --prune").fails(), "b.yaml");
    for broken in [
        String::new(),
        whole.replace("api_version", "apiversion"),
        format!("<<<<<<< HEAD\n{whole}"),
        "\0\0".into(),
    ] {
        host.write("fleet/b.yaml", broken);
        prune_fails();
    }
    host.command("rm fleet/b.yaml").ok();
    host.write(
        "fleet/moved/b.yaml",
        whole.replace("api_version", "apiVersion"),
    );
    prune_fails();
    host.command("rm -r fleet/moved").ok();
    symlink("unmounted/b.yaml", host.path("fleet/b.yaml")).unwrap();
    prune_fails();
    assert_eq!(statuses(&host), "a running, b running");
}

fn a_moved_manifest_is_the_same_vm() {
    let host = running_fleet();
    let pid = vmm_pid(&host, "a");
    for (from, to) in [("a", "aside"), ("b", "a"), ("aside", "c")] {
        host.command(&format!("mv fleet/{from}.yaml fleet/{to}.yaml"))
            .ok();
    }
    host.cli("sync fleet --prune").ok();
    assert_eq!(vmm_pid(&host, "a"), pid);
    assert_has!(host.observed("a")["manifest"], "fleet/c.yaml");
    assert_eq!(statuses(&host), "a running, b running");
}

fn a_folder_behind_a_broken_link_is_not_gone() {
    let host = running_fleet();
    host.write(
        "fleet/sub/c.YAML",
        host.read("fleet/b.yaml").replace("shared/", "../shared/"),
    );
    host.command("rm fleet/b.yaml").ok();
    host.cli("sync fleet --prune").ok();
    host.command("rm -r fleet/sub").ok();
    symlink("unmounted", host.path("fleet/sub")).unwrap();
    assert_has!(
        host.cli("sync fleet --prune").fails(),
        "sub: this link leads nowhere"
    );
    assert_eq!(statuses(&host), "a running, b running");
}

fn a_folder_with_no_manifests_is_refused() {
    let host = running_fleet();
    host.command("rm fleet/a.yaml fleet/b.yaml").ok();
    assert_has!(
        host.cli("sync fleet --prune").fails(),
        "has no manifests, so --prune is refused"
    );
    assert_has!(host.cli("sync fleet").exits(0).stderr, "has no manifests");
    host.command("rm -r fleet").ok();
    assert_has!(host.cli("sync fleet --prune").fails(), "cannot read fleet");
    assert_eq!(statuses(&host), "a running, b running");
}
