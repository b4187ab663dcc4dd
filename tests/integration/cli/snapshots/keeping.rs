//! What a snapshot holds, how it is named and listed, and how long it is kept.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::disks::{copy_of, host_with_disks, snapshot_names, start_of, versions, write_version};
use crate::cli::inspect::mode;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, files_below, fixtures};

pub fn tests() -> Vec<Test> {
    tests![
        []
        it_has_sparse_copies_and_the_manifest_and_no_payload,
        names_are_checked_and_never_overwritten,
        it_outlasts_the_vm,
        only_writable_disks_are_kept,
        a_newer_format_is_refused_untouched,
        a_snapshot_and_a_fence_of_format_1_are_read,
        a_terminal_shows_progress,
    ]
}

fn it_has_sparse_copies_and_the_manifest_and_no_payload() {
    let host = host_with_disks("cloud_init: {user_data: '#!/hunter2'}");
    let snapshot = host.cli("snapshot create vm first --json").json();
    write_version(&host, 2);

    assert_eq!(snapshot["consistency"], "stopped");
    for index in 0..2 {
        let copy = copy_of(&snapshot, index);
        assert_eq!(start_of(&host, copy)[0], 1);
        assert!(fs::metadata(copy).unwrap().blocks() * 512 < 1 << 20);
    }
    let folder = Path::new(snapshot["folder"].as_str().unwrap());
    for file in files_below(folder) {
        assert_eq!(mode(&file), 0o600, "{}", file.display());
    }
    host.command("grep -r hunter2").arg(folder).exits(1);
    let catalogue = fs::read_to_string(folder.join("snapshot.json")).unwrap();
    assert_has!(catalogue, "\"vcpus\": 1", "\"seed\": \"sha256:");
    assert_has!(
        host.cli("snapshot list vm").ok(),
        "first",
        "stopped",
        "2 disks"
    );
}

fn names_are_checked_and_never_overwritten() {
    let host = host_with_disks("");
    host.cli("snapshot create vm nightly").ok();
    write_version(&host, 2);
    let again = host.cli("snapshot create vm nightly").fails();
    assert_has!(again, "called nightly already");
    for name in ["../up", "a/b", ".scratch", "a b", "", &"a".repeat(300)] {
        host.cli("snapshot create vm").arg(name).exits(2);
    }
    for _ in 0..3 {
        host.cli("snapshot create vm").ok();
    }
    let names = snapshot_names(&host);
    assert_eq!(names.len(), 4);
    assert_eq!(names[0], "nightly");

    for verb in ["restore", "rm"] {
        let refusal = host.cli(&format!("snapshot {verb} vm nighty")).fails();
        assert_has!(refusal, "did you mean nightly?");
    }
    host.cli("snapshot restore vm nightly").ok();
    assert_eq!(versions(&host), [1, 1]);
    for name in names {
        host.cli("snapshot rm vm").arg(name).ok();
    }
    assert!(files_below(&host.path("state/snapshots")).is_empty());
}

fn it_outlasts_the_vm() {
    let host = host_with_disks("");
    host.cli("snapshot create vm last").ok();
    let removed = host.cli("rm --disks vm").ok();
    assert_has!(removed, "state/snapshots/");
    assert!(!host.path("data.raw").exists());

    assert_has!(host.cli("snapshot list vm").ok(), "last");
    host.cli("snapshot restore vm last").ok();
    assert_eq!(versions(&host), [1, 1]);
    let started = host.cli("run --detach vm.yaml").exits(0);
    assert_eq!(started.stderr, "");
}

fn only_writable_disks_are_kept() {
    let host = Host::idle();
    host.write("cd.raw", [1; 4096]);
    host.write("extra.raw", [2; 4096]);
    host.manifest("vm", "storage: [{id: cd, uri: cd.raw, read_only: true}]");
    host.register("vm").ok();
    assert_has!(host.cli("snapshot create vm").fails(), "no writable disk");

    let _vmm = host.start("vm", "--disk path=extra.raw,image_type=raw");
    let snapshot = host.cli("snapshot create vm one --json").json();
    assert_eq!(snapshot["disks"].as_array().unwrap().len(), 1);
    host.cli("stop --force vm").ok();
    host.write("extra.raw", [3; 4096]);
    host.cli("snapshot restore vm one").ok();
    assert_eq!(fs::read(host.path("extra.raw")).unwrap(), [2; 4096]);
}

fn a_newer_format_is_refused_untouched() {
    let host = host_with_disks("");
    let snapshot = host.cli("snapshot create vm new --json").json();
    let catalogue = format!("{}/snapshot.json", snapshot["folder"].as_str().unwrap());
    host.edit(&catalogue, "\"version\": 1", "\"version\": 2");
    let before = files_below(&host.path("state/snapshots"));
    for verb in ["restore", "rm"] {
        let refusal = host.cli(&format!("snapshot {verb} vm new")).fails();
        assert_has!(refusal, "snapshot.json", "upgrade");
    }
    assert_has!(host.cli("snapshot list vm").exits(0).stderr, "upgrade");
    assert_eq!(files_below(&host.path("state/snapshots")), before);
}

/// The fixture is the state of a host that a VM has left, and is never rewritten.
fn a_snapshot_and_a_fence_of_format_1_are_read() {
    let host = Host::idle();
    let fixture = fixtures().join("format-1-snapshot/.");
    host.command("cp -r").arg(fixture).arg(".").ok();
    host.command("chmod -R go= state").ok();
    assert_has!(host.register("web01").fails(), "has moved to host2");
    host.cli("reclaim web01").ok();
    host.cli("snapshot restore web01.yaml first").ok();
    assert_eq!(host.read("data.raw"), "as it was first\n".repeat(32));
    host.register("web01").ok();
    assert_eq!(host.observed("web01")["vsock_guest_cid"], 42);
}

fn a_terminal_shows_progress() {
    let host = host_with_disks("");
    let mut terminal = Terminal::run(host.cli("snapshot create vm").env("TERM", "xterm"));
    assert!(terminal.process.wait().success());
    terminal.await_text("kept the snapshot");
    assert_has!(terminal.screen(), "B/s");
}
