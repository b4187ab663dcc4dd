//! A disk grows when its `size` is edited, and only then. It never shrinks.

use super::look::{MIB, edits, in_state, size_of};
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_file_that_has_been_replaced_is_not_resized;
        [PowerButton]
        only_an_edit_of_size_grows_a_disk,
        no_edit_shrinks_a_disk,
        an_overlay_grows_at_the_next_start_that_boots,
        the_guest_is_told_of_a_file_that_was_grown_by_hand,
        a_disk_grows_under_a_new_id_too,
        a_read_only_disk_stays_as_it_is;
    ]
}

fn start_with(host: &Host, disk: &str) {
    host.manifest("vm", &format!("storage: [{{id: a, uri: a, {disk}}}]"));
    host.cli("run --detach vm.yaml").ok();
}

fn only_an_edit_of_size_grows_a_disk() {
    let host = Host::idle();
    host.write("a", [7; 4096]);
    start_with(&host, "size: 1MiB");
    assert_has!(
        host.cli("apply vm --live").exits(3).text(),
        "never: disks",
        "only an edit of `size`"
    );
    host.cli("restart vm").ok();
    assert_eq!(size_of(&host, "a"), 4096);

    host.edit("vm.yaml", "size: 1MiB", "size: 2MiB");
    assert_has!(
        host.cli("apply vm --live").ok(),
        "must still grow its partition"
    );
    assert_eq!(size_of(&host, "a"), 2 * MIB);
    assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");

    host.cli("stop vm").ok();
    host.edit("vm.yaml", "size: 2MiB", "size: 3MiB");
    assert_has!(host.cli("apply vm --live").ok(), "the next start grows");
    assert_has!(host.cli("run --detach vm").exits(0).text(), "grew ");
    assert_eq!(size_of(&host, "a"), 3 * MIB);
    assert!(host.read("a").starts_with(&"\x07".repeat(4096)));
}

fn no_edit_shrinks_a_disk() {
    let host = Host::idle();
    start_with(&host, "size: 1MiB");
    host.edit("vm.yaml", "size: 1MiB", "size: 4MiB");
    host.cli("apply vm --live").ok();
    // The first of these is larger than at the start, and the second is the size of the start.
    for (old, new) in [("size: 4MiB", "size: 2MiB"), ("size: 2MiB", "size: 1MiB")] {
        host.edit("vm.yaml", old, new);
        assert_has!(
            host.cli("apply vm --live").exits(3).text(),
            "never: disks",
            "would lose data"
        );
    }
    host.edit("vm.yaml", "size: 1MiB", "size: 3MiB");
    assert_ne!(
        host.cli("info vm --field desired.storage.0.size").ok(),
        format!("{}\n", 3 * MIB)
    );
    assert_has!(host.cli("restart vm").exits(0).text(), "would lose data");
    assert_eq!(size_of(&host, "a"), 4 * MIB);
}

fn an_overlay_grows_at_the_next_start_that_boots() {
    let host = Host::idle();
    host.write("base", [7; 4096]);
    start_with(&host, "base: base, size: 1MiB");
    let size = || host.command("qemu-img info -U --output=json a").json()["virtual-size"].clone();
    host.edit("vm.yaml", "size: 1MiB", "size: 2MiB");
    assert_eq!(
        in_state(&edits(&host, "--live", 3), "pending"),
        ["restart a: bytes: 1048576 -> 2097152"]
    );

    // Neither a start that resumes a guest, nor one whose `qemu-img` fails, forgets the edit.
    host.cli("stop vm").ok();
    host.cli("run --detach vm -- --odorobo-incoming").ok();
    host.cli("stop --force vm").ok();
    host.script("qemu-img", "echo no space >&2; exit 1");
    assert_has!(
        host.cli("run --detach vm").fails(),
        "cannot grow",
        "no space"
    );
    std::fs::remove_file(host.path("bin/qemu-img")).unwrap();
    assert_eq!(size(), MIB);

    host.cli("run --detach vm").ok();
    assert_eq!(size(), 2 * MIB);
    assert_eq!(size_of(&host, "base"), 4096);
    assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
}

fn a_read_only_disk_stays_as_it_is() {
    let host = Host::idle();
    host.write("a", [7; 4096]);
    start_with(&host, "read_only: true");
    host.edit("vm.yaml", "read_only: true", "read_only: true, size: 1MiB");
    assert_has!(host.cli("apply vm --live").exits(3).text(), "never: disks");
    host.cli("restart vm").ok();
    assert_eq!(size_of(&host, "a"), 4096);
}

/// The VMM would resize the file that it has open, which is larger.
fn a_file_that_has_been_replaced_is_not_resized() {
    let host = Host::idle();
    start_with(&host, "size: 4MiB");
    host.command("mv a earlier").ok();
    host.command("truncate -s 1M a").ok();
    for (old, new) in [("size: 4MiB", "size: 2MiB"), ("size: 2MiB", "size: 8MiB")] {
        host.edit("vm.yaml", old, new);
        assert_has!(
            host.cli("apply vm --live").exits(3).text(),
            "not known to be the file"
        );
        assert_eq!(
            [size_of(&host, "earlier"), size_of(&host, "a")],
            [4 * MIB, MIB]
        );
    }
}

fn the_guest_is_told_of_a_file_that_was_grown_by_hand() {
    let host = Host::idle();
    start_with(&host, "size: 1MiB");
    host.command("truncate -s 2M a").ok();
    host.edit("vm.yaml", "size: 1MiB", "size: 2MiB");
    assert_eq!(
        in_state(&edits(&host, "--live", 0), "done"),
        ["live a: bytes: 1048576 -> 2097152"]
    );

    // A guest that has been started with the larger file knows its size.
    host.command("truncate -s 3M a").ok();
    host.cli("restart vm").ok();
    host.edit("vm.yaml", "size: 2MiB", "size: 3MiB");
    assert_eq!(host.cli("list").exits(0).stderr, "");
    assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
}

fn a_disk_grows_under_a_new_id_too() {
    let host = Host::idle();
    start_with(&host, "size: 1MiB");
    host.manifest("vm", "storage: [{id: b, uri: a, size: 2MiB}]");
    host.cli("restart vm").ok();
    assert_eq!(size_of(&host, "a"), 2 * MIB);
}
