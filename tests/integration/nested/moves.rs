//! Snapshots and live migration. The guest's memory must come along, and its next boot must find its seed.

use crate::rig::{Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![[Nested, Native] a_restored_guest_resumes_and_reboots, a_migrated_guest_resumes_and_reboots]
}

const ASK: &str = "cat /seed/user-data /tmp/mark 2>/dev/null; echo; expr $SOCAT_SOCKADDR + 0";

fn start(host: &Host, flags: &str) {
    host.manifest(
        "vm",
        &format!(
            "{}cloud_init: {{user_data: '#!/seed'}}\nvsock: {{guest_cid: 4242}}",
            guests::busybox()
        ),
    );
    host.cli("run --detach vm.yaml --").words(flags).ok();
    assert_eq!(
        host.shell("vm", &format!("printf :memory >/tmp/mark; {ASK}")),
        "#!/seed:memory\n4242"
    );
    host.edit("vm.yaml", "guest_cid: 4242", "");
}

fn assert_resumed_and_reboots(host: &Host) {
    assert_eq!(host.shell("vm", ASK), "#!/seed:memory\n4242");
    let observed = host.observed("vm");
    assert!(
        observed["vsock_guest_cid"] == 4242 && observed["error"].is_null(),
        "{observed}"
    );
    assert_has!(host.cli("apply vm.yaml").ok(), "up to date");

    host.shell("vm", "(sleep 1; reboot -f) </dev/null >/dev/null 2>&1 &");
    eventually("the guest has rebooted", || {
        host.shell("vm", ASK) == "#!/seed\n4242"
    });
    host.edit("vm.yaml", "#!/seed", "#!/edited");
    host.cli("apply vm.yaml --reboot=hard").ok();
    assert_eq!(host.shell("vm", ASK), "#!/edited\n4242");
}

fn a_restored_guest_resumes_and_reboots() {
    let host = Host::stock();
    start(&host, "--landlock --landlock-rules path=.,access=rw");
    let url = format!("file://{}", host.path("snapshot").display());
    std::fs::create_dir(host.path("snapshot")).unwrap();
    host.remote("vm", "pause").ok();
    host.remote("vm", "snapshot").arg(&url).ok();
    host.cli("stop --force vm").ok();
    host.cli("rm vm").ok();

    assert_has!(
        host.cli(&format!(
            "run --detach vm.yaml -- --restore source_url={url}"
        ))
        .ok(),
        "restored and paused",
        "4242"
    );
    host.remote("vm", "resume").ok();
    assert_resumed_and_reboots(&host);
}

fn a_migrated_guest_resumes_and_reboots() {
    // Two hosts: the runtime folder has the same path on both, and is not the same folder.
    let (mut source, mut target) = (Host::stock(), Host::stock());
    let _mounts = [&mut source, &mut target].map(|host| {
        host.set_env("ODOROBO_RUNTIME_DIR", "/run/odorobo");
        host.enter_mounts("mount -t tmpfs none /run")
    });
    start(&source, "");
    target.write(
        "vm.yaml",
        source.read("vm.yaml").replace("guest_cid: 4242", ""),
    );
    target
        .cli("run --detach vm.yaml -- --odorobo-incoming=4242")
        .ok();
    assert_eq!(target.observed("vm")["status"], "pending");

    let channel = target.path("migration.sock");
    let mut receiver = target
        .remote("vm", "receive-migration")
        .arg(format!("receiver_url=unix:{}", channel.display()))
        .spawn();
    eventually("the target listens", || channel.exists());
    source
        .remote("vm", "send-migration")
        .arg(format!("destination_url=unix:{}", channel.display()))
        .ok();
    assert!(receiver.0.wait().unwrap().success());
    eventually("the source has ended", || {
        source.observed("vm")["status"] == "stopped"
    });
    source.cli("rm vm").ok();
    assert_resumed_and_reboots(&target);
    target.cli("stop --force vm").ok();
}
