//! What a migration finds out before it changes anything.

use std::fs;

use super::outcome::{assert_is_bare, runs_on, start_with_local_disks, start_with_shared_disk};
use crate::cli::inspect::state_contents;
use crate::rig::{Pair, Test, files_below};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native]
        a_dry_run_changes_neither_host,
        each_fault_of_the_target_is_named,
        a_disk_with_the_same_path_and_content_is_not_the_same_disk,
        the_releases_must_fit,
        a_host_that_cannot_be_asked_is_named,
        the_source_must_run_as_its_manifest_says,
    ]
}

/// Runs a migration that must be refused, as must its dry run. Returns the output of the real run.
#[track_caller]
fn refusal(pair: &Pair, words: &str) -> String {
    let migrate = || pair.source.cli("migrate vm").words(words);
    let of_dry_run = migrate().arg("--dry-run").fails();
    let refusal = migrate().fails();
    assert_eq!(refusal.lines().count(), of_dry_run.lines().count());
    assert!(runs_on(&pair.source));
    refusal
}

fn a_dry_run_changes_neither_host() {
    let pair = Pair::idle();
    start_with_local_disks(&pair);
    let before = state_contents(&pair.source);
    let printed = pair
        .source
        .cli("migrate vm target --offline --dry-run")
        .ok();
    assert_has!(printed, "would copy /run/host/base.raw", "can move");
    assert_eq!(state_contents(&pair.source), before);
    assert!(runs_on(&pair.source));
    assert!(files_below(&pair.target.path("state")).is_empty());
    assert!(files_below(pair.target.runtime()).is_empty());
    assert_is_bare(&pair.target);
}

fn each_fault_of_the_target_is_named() {
    let pair = Pair::idle();
    let target = &pair.target;
    start_with_shared_disk(&pair);
    let manifest = target.read("vm.yaml");
    for (old, new, cause) in [
        ("#!/seed", "#!/other", "the digest of its seed"),
        ("vcpus: 1", "vcpus: 2", "manifest in compute"),
        ("name: vm", "name: other", "is the manifest of the VM"),
        ("vcpus: 1", "vcpus: many", "vm.yaml:4"),
    ] {
        target.edit("vm.yaml", old, new);
        assert_has!(refusal(&pair, "target"), "on target", cause);
        target.write("vm.yaml", &manifest);
    }
    fs::rename(target.path("vm.yaml"), target.path("moved.yaml")).unwrap();
    assert_has!(refusal(&pair, "target"), "no manifest at /run/host/vm.yaml");

    // Several faults are reported at once.
    let cid = &pair.source.observed("vm")["vsock_guest_cid"];
    target.manifest("squatter", &format!("vsock: {{guest_cid: {cid}}}"));
    target.register("squatter").ok();
    target.write("meminfo", "MemAvailable: 10240 kB\n");
    target.command("mount --bind meminfo /proc/meminfo").ok();
    target.command("sh -ec").arg(RENAME_BRIDGE).ok();
    let elsewhere = "target --target-manifest /run/host/moved.yaml";
    assert_has!(
        refusal(&pair, elsewhere),
        "taken by the VM squatter",
        "only 10 MiB are available",
        "br0"
    );
}

const RENAME_BRIDGE: &str = "ip link set br0 down; ip link set br0 name br1; ip link set br1 up";

fn a_disk_with_the_same_path_and_content_is_not_the_same_disk() {
    let pair = Pair::idle();
    start_with_local_disks(&pair);
    assert_has!(refusal(&pair, "target"), "data.raw does not exist");
    for name in ["base.raw", "root.qcow2", "data.raw"] {
        fs::copy(pair.source.path(name), pair.target.path(name)).unwrap();
    }
    for words in ["target", "target --offline"] {
        let refusal = refusal(&pair, words);
        assert_has!(refusal, "root.qcow2", "data.raw", "is not the very disk");
        assert!(!refusal.contains("base.raw"), "{refusal}");
    }
    for name in ["root.qcow2", "data.raw"] {
        fs::remove_file(pair.target.path(name)).unwrap();
    }
    pair.target.write("base.raw", vec![7; 1 << 20]);
    assert_has!(
        refusal(&pair, "target --offline"),
        "base.raw has other content"
    );
}

fn the_releases_must_fit() {
    let pair = Pair::of_releases(54, 53);
    start_with_shared_disk(&pair);
    assert_has!(refusal(&pair, "target --allow-old-vmm"), "older release");

    pair.source.cli("migrate vm target --offline").ok();
    let refusal = pair.target.cli("migrate vm source").fails();
    assert_has!(refusal, "can corrupt the guest", "--allow-old-vmm");
    pair.target.cli("migrate vm source --allow-old-vmm").ok();
    assert!(runs_on(&pair.source));
}

fn a_host_that_cannot_be_asked_is_named() {
    let pair = Pair::idle();
    start_with_shared_disk(&pair);
    assert_has!(refusal(&pair, "nobody@target"), "Permission denied");
    assert_has!(pair.source.cli("migrate vm source").fails(), "another host");
    let as_option = pair
        .source
        .cli("migrate vm -- -oProxyCommand=touch${IFS}ran");
    as_option.fails();
    assert!(!pair.source.path("ran").exists());

    pair.set_target_reachable(false);
    assert_has!(refusal(&pair, "target"), "cannot run ch-odorobo on target");
    pair.set_target_reachable(true);
    let key = pair.target.read(".ssh/authorized_keys");
    let forcing = |command| {
        let line = format!("command=\"{command}\" {key}");
        pair.target.write(".ssh/authorized_keys", line);
    };
    forcing("no-such-program");
    assert_has!(refusal(&pair, "target"), "not found", "install");
    forcing("echo odorobo-migration 2");
    assert_has!(refusal(&pair, "target"), "same release");
    forcing("printf 'Welcome!'; exec $SSH_ORIGINAL_COMMAND");
    pair.source.cli("migrate vm root@target").ok();
    assert!(runs_on(&pair.target));
}

fn the_source_must_run_as_its_manifest_says() {
    let pair = Pair::idle();
    start_with_shared_disk(&pair);
    for host in [&pair.source, &pair.target] {
        host.edit("vm.yaml", "vcpus: 1", "vcpus: 2");
    }
    assert_has!(refusal(&pair, "target"), "an edit is pending", "--offline");
    pair.source.cli("stop vm").ok();
    let stopped = pair.source.cli("migrate vm target").fails();
    assert_has!(stopped, "is not running", "--offline");
    pair.source.cli("migrate vm target --offline").ok();
    assert_eq!(pair.target.vm_info("vm")["config"]["cpus"]["boot_vcpus"], 2);
}
