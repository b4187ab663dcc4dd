//! `--offline`: the VM stops, and its files are copied.

use super::outcome::{assert_is_bare, assert_moved, runs_on, start_with_local_disks};
use crate::cli::set_up::host_with_deaf_guests;
use crate::cli::snapshots::disks::{versions, write_version};
use crate::rig::{Host, Pair, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native]
        the_disks_go_there_and_back_and_none_is_deleted,
        the_targets_manifest_says_where_the_files_go,
        a_guest_that_does_not_stop_stays,
        a_vm_that_cannot_start_there_is_handed_back,
        a_full_target_is_refused_or_left_as_it_was,
        a_copy_that_arrives_damaged_is_refused,
    ]
}

fn the_disks_go_there_and_back_and_none_is_deleted() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_local_disks(&pair);
    let before = source.vm_info("vm")["config"].clone();
    let moved = source.cli("migrate vm target --offline").exits(0);
    assert_eq!(moved.stderr, "");
    assert_has!(moved.text(), "copied /run/host/base.raw");
    assert_moved(source, target);
    assert_eq!(target.vm_info("vm")["config"], before);
    assert_eq!([versions(source), versions(target)], [[1, 1]; 2]);
    let used = target.command("du -k data.raw").ok();
    let used_kib: u32 = used.split('\t').next().unwrap().parse().unwrap();
    assert!(used_kib < 1024, "the copy is not sparse: {used}");

    target.cli("stop vm").ok();
    write_version(target, 2);
    let back = target.cli("migrate vm source --offline").exits(0);
    assert_has!(back.stderr, "data.raw.before-");
    assert_moved(target, source);
    assert_eq!([versions(source), versions(target)], [[2, 2]; 2]);
    let kept = source.command("sh -c").arg("head -c1 data.raw.before-*");
    assert_eq!(kept.ok(), "\x01");
    assert_has!(target.cli("reclaim vm").exits(0).stderr, "data.raw lacks");
    pair.assert_never_two_copies();
}

fn the_targets_manifest_says_where_the_files_go() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_local_disks(&pair);
    source.cli("stop vm").ok();
    for host in [source, target] {
        host.edit("vm.yaml", "desired:", "desired:\n  state: stopped");
    }
    target.edit("vm.yaml", "base.raw", "images/debian.raw");
    let refusal = source.cli("migrate vm target --offline").fails();
    assert_has!(refusal, "images/debian.raw does not exist");

    let read_only = "mkdir images; mount -t tmpfs -o ro none images";
    target.command("sh -ec").arg(read_only).ok();
    let dry_run = || source.cli("migrate vm target --offline --dry-run");
    assert_has!(dry_run().fails(), "cannot write to /run/host/images");
    target.command("umount images").ok();
    assert_has!(dry_run().ok(), "would stay stopped");
    let moved = source.cli("migrate vm target --offline").ok();
    assert_has!(moved, "is stopped there");
    assert_eq!(versions(target), [1, 1]);
    assert!(!target.path("base.raw").exists());
    target.cli("run --detach vm.yaml").ok();
    assert_moved(source, target);
}

fn a_guest_that_does_not_stop_stays() {
    let pair = Pair::of(host_with_deaf_guests(), Host::idle());
    start_with_local_disks(&pair);
    let migrate = pair.source.cli("migrate vm target --offline --timeout 1");
    let refusal = migrate.fails();
    assert_has!(refusal, "--timeout", "runs on this host");
    assert_stayed(&pair);
}

/// The VM runs on the source, and the target has none of its writable disks.
#[track_caller]
fn assert_stayed(pair: &Pair) {
    assert!(runs_on(&pair.source));
    assert_eq!(versions(&pair.source), [1, 1]);
    assert_is_bare(&pair.target);
    let names = pair.target.command("ls -A").ok();
    assert!(
        !names.contains(".copy") && !names.contains("data.raw"),
        "{names}"
    );
    pair.assert_never_two_copies();
}

fn a_vm_that_cannot_start_there_is_handed_back() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_local_disks(&pair);
    let held = source.migrate_until("Commit", "vm target --offline");
    target.command("mv tiny.elf away").ok();
    let (succeeded, printed) = held.go_on();
    assert!(!succeeded);
    assert_has!(printed, "tiny.elf", "runs on this host");
    target.command("mv away tiny.elf").ok();
    assert_moved(target, source);

    source.cli("migrate vm target --offline").ok();
    assert_moved(source, target);
    pair.assert_never_two_copies();
}

fn a_full_target_is_refused_or_left_as_it_was() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_local_disks(&pair);
    target.edit("vm.yaml", "data.raw", "pool/data.raw");
    let mount = "mkdir pool; mount -t tmpfs -o size=4M none pool";
    target.command("sh -ec").arg(mount).ok();

    let held = source.migrate_until("File", "vm target --offline");
    target.command("cp /dev/zero pool/filler").fails();
    let (succeeded, printed) = held.go_on();
    assert!(!succeeded);
    assert_has!(
        printed,
        "No space left",
        "migrate again",
        "is booting again",
        "runs on this host"
    );
    assert_stayed(&pair);
    assert_eq!(target.command("ls -A pool").ok(), "filler\n");

    let mark = source.vm_info("vm")["mark"].as_u64().unwrap();
    let refusal = source.cli("migrate vm target --offline").fails();
    assert_has!(refusal, "not enough space in /run/host/pool");
    assert_eq!(source.vm_info("vm")["mark"], mark);
}

fn a_copy_that_arrives_damaged_is_refused() {
    let pair = Pair::idle();
    start_with_local_disks(&pair);
    let held = pair
        .source
        .migrate_until("EndOfFile", "vm target --offline");
    let damage = "until [ -s .odorobo-*.copy ]; do sleep 0.01; done; echo >>$(ls .odorobo-*.copy)";
    pair.target.command("sh -ec").arg(damage).ok();
    let (succeeded, printed) = held.go_on();
    assert!(!succeeded);
    assert_has!(printed, "does not match what was sent");
    assert_stayed(&pair);
}
