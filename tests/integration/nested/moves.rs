//! Snapshots and live migration. The guest's memory must come along, and its next boot must find
//! its seed.

use serde_json::Value;

use crate::rig::{Host, Process, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![[Nested, Native]
        a_restored_guest_resumes_and_reboots,
        a_migrated_guest_resumes_and_reboots,
    ]
}

const CID: u32 = 4242;

/// A script that prints the guest's user-data, then the file /tmp/mark if there is one, and its CID
/// on a new line. /tmp is in memory, so the mark lasts until the guest reboots.
const DESCRIBE_GUEST: &str =
    "cat /seed/user-data /tmp/mark 2>/dev/null; echo; expr $SOCAT_SOCKADDR + 0";

fn a_restored_guest_resumes_and_reboots() {
    let host = Host::stock();
    start_and_mark(&host, "--landlock --landlock-rules path=.,access=rw");
    snapshot_and_stop(&host);
    host.cli("rm vm").ok();
    assert_has!(restore(&host), "restored and paused", CID);
    assert_resumed_and_reboots(&host);
}

fn snapshot_url(host: &Host) -> String {
    format!("file://{}", host.path("snapshot").display())
}

pub fn snapshot_and_stop(host: &Host) {
    std::fs::create_dir(host.path("snapshot")).unwrap();
    host.remote("vm", "pause").ok();
    host.remote("vm", "snapshot").arg(snapshot_url(host)).ok();
    host.cli("stop --force vm").ok();
}

/// Restores and resumes the VM, and returns what its start has printed.
pub fn restore(host: &Host) -> String {
    let source = format!("source_url={}", snapshot_url(host));
    let output = host
        .cli("run --detach vm.yaml -- --restore")
        .arg(source)
        .ok();
    host.remote("vm", "resume").ok();
    output
}

fn a_migrated_guest_resumes_and_reboots() {
    let mut source = Host::stock();
    let mut target = Host::stock();
    let _source_mounts = give_a_private_run_folder(&mut source);
    let _target_mounts = give_a_private_run_folder(&mut target);
    start_and_mark(&source, "");
    target.write("vm.yaml", source.read("vm.yaml"));
    target
        .cli(&format!("run --detach vm.yaml -- --odorobo-incoming={CID}"))
        .ok();
    assert_eq!(target.observed("vm")["status"], "pending");
    migrate(&source, &target);
    assert_resumed_and_reboots(&target);
    target.cli("stop --force vm").ok();
}

/// Moves the VM to a target that is waiting for it.
pub fn migrate(source: &Host, target: &Host) {
    let socket = target.path("migration.sock");
    let mut receiver = target
        .remote("vm", "receive-migration")
        .arg(format!("receiver_url=unix:{}", socket.display()))
        .spawn();
    eventually("the target listens", || socket.exists());
    source
        .remote("vm", "send-migration")
        .arg(format!("destination_url=unix:{}", socket.display()))
        .ok();
    assert!(receiver.wait().success());
    assert_eq!(source.await_exit("vm")["reason"], "migrated");
    source.cli("rm vm").ok();
}

/// As on two real machines, each host's runtime folder has the same path but is not the same
/// folder.
pub fn give_a_private_run_folder(host: &mut Host) -> Process {
    host.set_env("ODOROBO_RUNTIME_DIR", "/run/odorobo");
    host.enter_mounts("mount -t tmpfs none /run")
}

/// Starts the VM `vm`, and leaves a mark in its memory.
fn start_and_mark(host: &Host, flags: &str) {
    let busybox = guests::busybox();
    let guest_cid = format!("guest_cid: {CID}");
    host.manifest(
        "vm",
        &format!("{busybox}cloud_init: {{user_data: '#!/seed'}}\nvsock: {{{guest_cid}}}"),
    );
    host.cli("run --detach vm.yaml --").words(flags).ok();
    assert_eq!(
        host.shell(
            "vm",
            &format!("printf :memory >/tmp/mark; {DESCRIBE_GUEST}")
        ),
        format!("#!/seed:memory\n{CID}")
    );
    // From here on the CID must come from the guest that has moved, and not from the manifest.
    host.edit("vm.yaml", &guest_cid, "");
}

fn assert_resumed_and_reboots(host: &Host) {
    let describe_guest = || host.shell("vm", DESCRIBE_GUEST);
    assert_eq!(describe_guest(), format!("#!/seed:memory\n{CID}"));
    let observed = host.observed("vm");
    assert_eq!(observed["vsock_guest_cid"], CID, "{observed}");
    assert_eq!(observed.get("error"), Some(&Value::Null), "{observed}");
    assert_has!(host.cli("apply vm.yaml").ok(), "up to date");

    host.shell("vm", "(sleep 1; reboot -f) </dev/null >/dev/null 2>&1 &");
    eventually("the guest has rebooted", || {
        describe_guest() == format!("#!/seed\n{CID}")
    });
    host.await_logged("vm", "Restarting system");
    host.edit("vm.yaml", "#!/seed", "#!/edited");
    host.cli("apply vm.yaml --reboot=hard").ok();
    assert_eq!(describe_guest(), format!("#!/edited\n{CID}"));
}
