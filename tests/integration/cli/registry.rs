//! The registry: CIDs, socket paths and one VMM for each VM, with real processes racing for them.

use std::collections::HashSet;
use std::fs;
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use super::inspect::{assert_no_runtime_files, digest, listed_vms, record_path, state_contents};
use super::set_up::{add_id, copy_fixture};
use crate::rig::{Host, Test, files_below, in_parallel};

pub fn tests() -> Vec<Test> {
    tests![
        [Native] two_hundred_starts_get_two_hundred_cids_while_list_runs;
        []
        forty_that_ask_for_one_cid_have_one_winner,
        a_cid_outlives_a_stop_a_kill_and_a_host_reboot_until_rm,
        allocation_is_the_same_on_every_host_and_probes_past_a_holder,
        a_vm_runs_once,
        a_socket_path_has_one_vm_and_only_stale_sockets_go,
        the_agents_assignments_are_respected_and_never_written,
        a_failed_start_leaves_the_registry_as_it_was,
        a_damaged_record_is_reported_and_harms_nobody,
        a_newer_format_is_refused_untouched,
        the_registry_of_format_1_opens_whole,
    ]
}

/// The CID that the registry has for a VM.
fn cid(host: &Host, vm: &str) -> u64 {
    host.observed(vm)["vsock_guest_cid"].as_u64().unwrap()
}

/// The CID that `plan` says a start of `vm.yaml` would get.
fn planned_cid(host: &Host) -> u64 {
    let plan = host.cli("plan --json vm.yaml").json();
    plan["vsock"]["cid"].as_u64().unwrap()
}

fn two_hundred_starts_get_two_hundred_cids_while_list_runs() {
    let host = Host::idle();
    for vm in 0..200 {
        host.manifest(&format!("vm{vm}"), "vsock: {}");
    }
    let start_all = || in_parallel(200, |vm| host.register(&format!("vm{vm}")).run());
    let starts = std::thread::scope(|scope| {
        let starter = scope.spawn(|| {
            let mut starts = start_all();
            // The second round takes locks that exist already, while `list` tests them.
            starts.extend(start_all());
            starts
        });
        let mut lists = 0;
        while !starter.is_finished() {
            host.cli("list").ok();
            lists += 1;
        }
        assert!(lists > 0, "`list` never ran");
        starter.join().unwrap()
    });
    for start in starts {
        assert!(start.succeeded(), "{}", start.text());
    }

    let mut cids = HashSet::new();
    for vm in listed_vms(&host) {
        let cid = vm["observed"]["vsock_guest_cid"].as_u64().unwrap();
        assert!((3..1 << 31).contains(&cid), "CID {cid} is out of range");
        cids.insert(cid);
    }
    assert_eq!(cids.len(), 200);
}

fn forty_that_ask_for_one_cid_have_one_winner() {
    let host = Host::idle();
    for vm in 0..40 {
        host.manifest(&format!("vm{vm}"), "vsock: {guest_cid: 77}");
    }
    let starts = in_parallel(40, |vm| host.register(&format!("vm{vm}")).run());
    let losers: Vec<_> = starts.iter().filter(|start| !start.succeeded()).collect();
    assert_eq!(losers.len(), 39);
    let listed = listed_vms(&host);
    assert_eq!(listed.len(), 1);
    let winner_id = listed[0]["id"].as_str().unwrap();
    for loser in losers {
        assert_has!(
            loser.stderr,
            "desired.vsock.guest_cid: CID 77 is taken by the VM",
            winner_id
        );
    }
}

fn a_cid_outlives_a_stop_a_kill_and_a_host_reboot_until_rm() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {guest_cid: 77}");
    host.manifest("other", "vsock: {guest_cid: 77}");
    host.cli("run -d vm.yaml").ok();
    host.cli("stop --force vm").ok();

    // From here on only the registry knows the CID. Dropping a VMM kills it.
    host.edit("vm.yaml", "guest_cid: 77", "");
    drop(host.start("vm", ""));
    assert!(
        host.socket("vm", "vsock").exists(),
        "SIGKILL leaves sockets behind"
    );
    drop(host.start("vm", ""));
    // A reboot of the host empties the runtime folder.
    fs::remove_dir_all(host.runtime()).unwrap();
    let vmm = host.start("vm", "");
    assert_eq!(host.observed("vm")["vmm_guest_cid"], 77);
    drop(vmm);
    assert_has!(
        host.register("other").fails(),
        "CID 77 is taken by the VM vm ("
    );
    host.cli("rm vm").ok();
    host.register("other").ok();
    host.edit("other.yaml", "77", "78");
    host.register("other").ok();
    assert_eq!(
        files_below(&host.path("state/registry/cids")),
        [host.path("state/registry/cids/78")]
    );
}

/// A VM gets the same CID on any host where that is free, and otherwise the one that `plan`
/// predicts.
fn allocation_is_the_same_on_every_host_and_probes_past_a_holder() {
    let first_host = Host::idle();
    first_host.manifest("vm", "vsock: {}");
    first_host.register("vm").ok();
    let preferred = cid(&first_host, "vm");

    let second_host = Host::idle();
    second_host.manifest("vm", "vsock: {}");
    assert_eq!(planned_cid(&second_host), preferred);

    second_host.manifest("holder", &format!("vsock: {{guest_cid: {preferred}}}"));
    second_host.register("holder").ok();
    let planned = planned_cid(&second_host);
    assert_ne!(planned, preferred);
    second_host.register("vm").ok();
    assert_eq!(cid(&second_host, "vm"), planned);
}

fn a_vm_runs_once() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {}");
    let starts = in_parallel(12, |_| host.cli("run -d vm.yaml").run());
    let losers: Vec<_> = starts.iter().filter(|start| !start.succeeded()).collect();
    assert_eq!(losers.len(), 11);
    for loser in losers {
        assert_has!(loser.stderr, "is already running");
    }

    let elsewhere = tempfile::tempdir().unwrap();
    assert_has!(
        host.register("vm")
            .env("ODOROBO_RUNTIME_DIR", elsewhere.path())
            .fails(),
        "is already running"
    );
    // A start with another state folder, such as the Odorobo agent's, can tell only from the
    // sockets that the VM runs.
    assert_has!(
        host.register("vm")
            .env("ODOROBO_STATE_DIR", elsewhere.path())
            .fails(),
        "ch.sock is in use"
    );
    // The refused starts have left the running VM its socket and its seed.
    host.order("vm", "vm.reboot");
}

fn a_socket_path_has_one_vm_and_only_stale_sockets_go() {
    let host = Host::idle();
    std::os::unix::fs::symlink(".", host.path("here")).unwrap();
    host.manifest("a", "vsock: {socket: s}");
    host.manifest("b", "vsock: {socket: here/s}");
    let a = host.start("a", "");
    // Between two boots there is no socket, and the path is still taken.
    host.order("a", "vm.shutdown");
    assert_has!(host.register("b").fails(), "is in use by the VM a (");
    drop(a);

    let listener = UnixListener::bind(host.path("s")).unwrap();
    assert_has!(host.register("b").fails(), "is in use by another process");
    drop(listener);
    let _b = host.start("b", "");
    host.cli("rm a").ok();
    assert!(host.path("s").exists(), "the path is b's by now");

    host.manifest("c", "vsock: {socket: c.yaml}");
    assert_has!(host.register("c").fails(), "is in the way of a socket");
    assert_has!(host.read("c.yaml"), "api_version");
}

fn the_agents_assignments_are_respected_and_never_written() {
    let host = Host::idle();
    let agents_vm = "01J00000000000000000000005";
    let agents_file = "state/vsock-cids.json";
    host.manifest("vm", "vsock: {}");
    let preferred = planned_cid(&host);
    host.write(
        agents_file,
        json!({"version": 2, "assignments": {agents_vm: preferred}, "processes": {}}).to_string(),
    );
    let before = host.read(agents_file);
    host.register("vm").ok();
    assert_ne!(cid(&host, "vm"), preferred);

    host.manifest("asks", &format!("vsock: {{guest_cid: {preferred}}}"));
    assert_has!(
        host.register("asks").fails(),
        "taken by the Odorobo agent's VM",
        agents_vm
    );
    host.manifest("theirs", "vsock: {}");
    add_id(&host, "theirs.yaml", agents_vm);
    host.register("theirs").ok();
    assert_eq!(cid(&host, "theirs"), preferred);
    assert_eq!(host.read(agents_file), before);

    // When the file is damaged, a VM that has its CID still starts, and a new one does not.
    host.write(agents_file, "{");
    assert_has!(
        host.register("vm").exits(0).stderr,
        "warning: cannot read the Odorobo agent's CIDs"
    );
    assert_has!(
        host.register("asks").fails(),
        "cannot read the Odorobo agent's CIDs"
    );
}

fn a_failed_start_leaves_the_registry_as_it_was() {
    let host = Host::idle();
    host.manifest("old", "vsock: {guest_cid: 5}");
    host.register("old").ok();
    let before = state_contents(&host);
    let logs_of_old = files_below(host.runtime());
    host.edit("old.yaml", "5", "6");
    host.manifest("new", "cloud_init: {}\nvsock: {}");
    host.script("refuses", "echo 'no such \x1b[2Jluck' >&2; exit 1");
    host.script("broken", "");
    host.write("bin/broken", "#!/nowhere\n");
    for vm in ["old.yaml", "new.yaml"] {
        assert_has!(
            host.cli("run -d")
                .arg(vm)
                .env("ODOROBO_VMM", "bin/refuses")
                .fails(),
            r"VMM: no such \u{1b}[2Jluck"
        );
        assert_has!(
            host.cli("run")
                .arg(vm)
                .env("ODOROBO_VMM", "bin/broken")
                .fails(),
            "cannot run"
        );
        assert_eq!(state_contents(&host), before);
    }
    assert_eq!(files_below(host.runtime()), logs_of_old);
    host.cli("rm old").ok();
    assert_no_runtime_files(&host);
}

fn a_damaged_record_is_reported_and_harms_nobody() {
    let host = Host::idle();
    host.manifest("a", "vsock: {guest_cid: 5}");
    host.manifest("b", "vsock: {}");
    host.manifest("thief", "vsock: {guest_cid: 5}");
    host.register("a").ok();
    host.edit("a.yaml", "guest_cid: 5", "");
    let record = record_path(&host, "a");
    let whole = host.read(&record);
    for length in [0, 1, whole.len() / 2, whole.len() - 2] {
        host.write(&record, &whole[..length]);
        host.register("b").ok();
        let listed = host.cli("list --json").exits(0);
        assert_has!(listed.stderr, "record.json is damaged");
        let listed: Value = serde_json::from_slice(&listed.stdout).unwrap();
        assert_eq!(listed[0]["observed"]["status"], "error");
        assert_eq!(listed[1]["observed"]["status"], "stopped");
        assert_has!(host.register("thief").fails(), "CID 5 is taken");
        assert_has!(host.cli("apply a.yaml").fails(), "is damaged");
        assert_has!(host.register("a").exits(0).stderr, "it is written anew");
        assert_eq!(cid(&host, "a"), 5);
    }
    host.write(&record, "");
    host.cli("rm a.yaml").ok();
    host.register("thief").ok();
}

fn a_newer_format_is_refused_untouched() {
    let host = Host::idle();
    host.manifest("vm", "vsock: {}");
    host.register("vm").ok();
    let assert_refused = |commands: &[&str]| {
        let before = state_contents(&host);
        for command in commands {
            assert_has!(
                host.cli(command).fails(),
                "has format 2",
                "upgrade odorobo-ext"
            );
        }
        assert_eq!(state_contents(&host), before);
    };
    host.edit(
        &record_path(&host, "vm"),
        "\"version\": 1",
        "\"version\": 2",
    );
    assert_refused(&["run vm.yaml", "rm vm.yaml", "apply vm.yaml"]);
    host.command("ln -sfn 2 state/registry/format").ok();
    assert_refused(&["run vm.yaml", "rm vm.yaml", "apply vm.yaml", "list"]);
}

/// `fixtures/format-1` was written by the first release, from the manifest beside it. Never rewrite
/// it.
fn the_registry_of_format_1_opens_whole() {
    let host = Host::idle();
    copy_fixture(&host, "format-1");
    let stored: Value = serde_json::from_str(&host.read(&record_path(&host, "web01"))).unwrap();
    let stored_digest = digest(&stored["launched"]["digest"]);
    let info = host.cli("info --json web01").json();
    assert_eq!(info["desired"]["metadata"]["name"], "web01");
    assert_eq!(info["desired"], stored["manifest"]["desired"]);
    assert_eq!(digest(&info["observed"]["seed"]["desired"]), stored_digest);

    // The manifest still means the same seed, so no guest is provisioned again by an upgrade.
    let applied = host.cli("apply --dry-run --json web01.yaml").json();
    assert_eq!(digest(&applied["seed"]["desired"]), stored_digest);
    assert_eq!(applied["changed_files"], json!([]));
    host.manifest("thief", "vsock: {guest_cid: 42}");
    assert_has!(
        host.register("thief").fails(),
        "CID 42 is taken by the VM web01"
    );
    host.edit("web01.yaml", "guest_cid: 42, ", "");
    host.register("web01").ok();
    assert_eq!(cid(&host, "web01"), 42);
}
