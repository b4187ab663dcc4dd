//! CIDs, leases and socket paths, with real processes racing for them.

use std::collections::HashSet;
use std::fs;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::inspect::digest;
use crate::rig::{Cmd, Host, Test, files_below, in_parallel, repository};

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

fn cid(host: &Host, vm: &str) -> u64 {
    host.observed(vm)["vsock_guest_cid"].as_u64().unwrap()
}

/// Every name, link and byte in the state folder.
pub fn snapshot(host: &Host) -> Vec<String> {
    let content = |path: &std::path::Path| {
        path.read_link()
            .map(|target| target.display().to_string())
            .or(fs::read_to_string(path))
    };
    let files = files_below(&host.path("state"));
    assert!(!files.is_empty(), "the state folder is empty");
    files
        .iter()
        .map(|path| format!("{} {}", path.display(), content(path).unwrap()))
        .collect()
}

fn two_hundred_starts_get_two_hundred_cids_while_list_runs() {
    let host = Host::idle();
    (0..200).for_each(|vm| host.manifest(&format!("vm{vm}"), "vsock: {}"));
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut lists = 0;
            while !done.load(Ordering::Relaxed) {
                host.cli("list").ok();
                lists += 1;
            }
            assert!(lists > 0, "`list` never ran");
        });
        // The second round meets leases that `list` is probing.
        let outputs =
            [0, 1].map(|_| in_parallel(200, |vm| host.register(&format!("vm{vm}")).run()));
        done.store(true, Ordering::Relaxed);
        outputs
            .iter()
            .flatten()
            .for_each(|output| assert!(output.succeeded(), "{}", output.text()));
    });
    let listed = host.cli("list --json").json();
    let cids: HashSet<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|vm| vm["observed"]["vsock_guest_cid"].as_u64().unwrap())
        .collect();
    assert_eq!(cids.len(), 200);
    assert!(cids.iter().all(|cid| (3..1 << 31).contains(cid)));
}

fn forty_that_ask_for_one_cid_have_one_winner() {
    let host = Host::idle();
    (0..40).for_each(|vm| host.manifest(&format!("vm{vm}"), "vsock: {guest_cid: 77}"));
    let outputs = in_parallel(40, |vm| host.register(&format!("vm{vm}")).run());
    let listed = host.cli("list --json").json();
    assert_eq!(
        (
            outputs.iter().filter(|output| output.succeeded()).count(),
            listed.as_array().unwrap().len()
        ),
        (1, 1)
    );
    for output in outputs.iter().filter(|output| !output.succeeded()) {
        assert_has!(
            output.stderr,
            "desired.vsock.guest_cid: CID 77 is taken by the VM",
            listed[0]["id"].as_str().unwrap()
        );
    }
}

fn a_cid_outlives_a_stop_a_kill_and_a_host_reboot_until_rm() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {guest_cid: 77}");
    host.manifest("other", "vsock: {guest_cid: 77}");
    host.cli("run -d vm.yaml").ok();
    host.cli("stop --force vm").ok();
    host.edit("vm.yaml", "guest_cid: 77", "");
    drop(host.start("vm", ""));
    assert!(
        host.socket("vm", "vsock").exists(),
        "SIGKILL leaves sockets behind"
    );
    drop(host.start("vm", ""));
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

fn allocation_is_the_same_on_every_host_and_probes_past_a_holder() {
    let hosts = [Host::idle(), Host::idle()];
    hosts
        .iter()
        .for_each(|host| host.manifest("vm", "vsock: {}"));
    hosts[0].register("vm").ok();
    let first = cid(&hosts[0], "vm");
    assert_eq!(
        hosts[1].cli("plan --json vm.yaml").json()["vsock"]["cid"],
        first
    );
    hosts[1].manifest("holder", &format!("vsock: {{guest_cid: {first}}}"));
    hosts[1].register("holder").ok();
    let planned = hosts[1].cli("plan --json vm.yaml").json()["vsock"]["cid"].take();
    hosts[1].register("vm").ok();
    assert!(planned != first && planned == cid(&hosts[1], "vm"));
}

fn a_vm_runs_once() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {}");
    let outputs = in_parallel(12, |_| host.cli("run -d vm.yaml").run());
    assert_eq!(
        outputs.iter().filter(|output| output.succeeded()).count(),
        1
    );
    outputs
        .iter()
        .filter(|output| !output.succeeded())
        .for_each(|output| assert_has!(output.stderr, "is already running"));
    let elsewhere = tempfile::tempdir().unwrap();
    assert_has!(
        host.register("vm")
            .env("ODOROBO_RUNTIME_DIR", elsewhere.path())
            .fails(),
        "is already running"
    );
    // Another registry, such as the Odorobo agent's, has only the sockets to go by.
    assert_has!(
        host.register("vm")
            .env("ODOROBO_STATE_DIR", elsewhere.path())
            .fails(),
        "ch.sock is in use"
    );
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
    let (other, file) = ("01J00000000000000000000005", "state/vsock-cids.json");
    host.manifest("vm", "vsock: {}");
    let hashed = host.cli("plan --json vm.yaml").json()["vsock"]["cid"].take();
    host.write(
        file,
        json!({"version": 2, "assignments": {other: hashed}, "processes": {}}).to_string(),
    );
    let before = host.read(file);
    host.register("vm").ok();
    assert_ne!(hashed, cid(&host, "vm"));

    host.manifest("asks", &format!("vsock: {{guest_cid: {hashed}}}"));
    assert_has!(
        host.register("asks").fails(),
        "taken by the Odorobo agent's VM",
        other
    );
    host.manifest("theirs", "vsock: {}");
    host.edit("theirs.yaml", "desired:", &format!("id: {other}\ndesired:"));
    host.register("theirs").ok();
    assert_eq!(
        (hashed, host.read(file)),
        (json!(cid(&host, "theirs")), before)
    );

    host.write(file, "{");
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
    let before = snapshot(&host);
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
        assert_eq!(snapshot(&host), before);
    }
    assert_eq!(
        files_below(host.runtime()),
        [host.runtime().join("sockets.lock")]
    );
}

fn record_of(host: &Host, vm: &str) -> String {
    format!(
        "state/registry/vms/{}/record.json",
        host.cli("info --json").arg(vm).json()["id"]
            .as_str()
            .unwrap()
    )
}

fn a_damaged_record_is_reported_and_harms_nobody() {
    let host = Host::idle();
    for (vm, cid) in [("a", "guest_cid: 5"), ("b", ""), ("thief", "guest_cid: 5")] {
        host.manifest(vm, &format!("vsock: {{{cid}}}"));
    }
    host.register("a").ok();
    host.edit("a.yaml", "guest_cid: 5", "");
    let record = record_of(&host, "a");
    let whole = host.read(&record);
    for length in [0, 1, whole.len() / 2, whole.len() - 2] {
        host.write(&record, &whole[..length]);
        host.register("b").ok();
        let listed = host.cli("list --json").exits(0);
        assert_has!(listed.stderr, "record.json is damaged");
        let listed: Value = serde_json::from_slice(&listed.stdout).unwrap();
        assert_eq!(
            [
                &listed[0]["observed"]["status"],
                &listed[1]["observed"]["status"]
            ],
            ["error", "stopped"]
        );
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
    let refuses = |commands: &[&str]| {
        let before = snapshot(&host);
        commands.iter().for_each(|command| {
            assert_has!(
                host.cli(command).fails(),
                "has format 2",
                "upgrade odorobo-ext"
            )
        });
        assert_eq!(snapshot(&host), before);
    };
    host.edit(&record_of(&host, "vm"), "\"version\": 1", "\"version\": 2");
    refuses(&["run vm.yaml", "rm vm.yaml", "apply vm.yaml"]);
    host.command("ln -sfn 2 state/registry/format").ok();
    refuses(&["run vm.yaml", "rm vm.yaml", "apply vm.yaml", "list"]);
}

/// `fixtures/format-1` was written by the first release, from the manifest beside it. Never rewrite it.
fn the_registry_of_format_1_opens_whole() {
    let host = Host::idle();
    let fixture = repository().join("tests/integration/fixtures/format-1");
    Cmd::new("cp")
        .arg("-dR")
        .arg(fixture.join("."))
        .arg(host.path(""))
        .ok();
    let stored: Value = serde_json::from_str(&host.read(&record_of(&host, "web01"))).unwrap();
    let info = host.cli("info --json web01").json();
    assert_eq!(info["desired"]["metadata"]["name"], "web01");
    assert_eq!(info["desired"], stored["manifest"]["desired"]);
    assert_eq!(
        digest(&info["observed"]["seed"]["desired"]),
        digest(&stored["launched"]["digest"])
    );

    // The manifest still means the same seed, so no guest is provisioned again by an upgrade.
    let applied = host.cli("apply --dry-run --json web01.yaml").json();
    assert_eq!(
        (&applied["seed"]["desired"], &applied["changed_files"]),
        (&stored["launched"]["digest"], &json!([]))
    );
    host.manifest("thief", "vsock: {guest_cid: 42}");
    assert_has!(
        host.register("thief").fails(),
        "CID 42 is taken by the VM web01"
    );
    host.edit("web01.yaml", "guest_cid: 42, ", "");
    host.register("web01").ok();
    assert_eq!(cid(&host, "web01"), 42);
}
