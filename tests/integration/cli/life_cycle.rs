//! `stop`, `rm`, `info` and `list`, their races with a start, and the checks that come before a
//! restore or follow a migration.

use rustix::process::Signal;
use serde_json::json;

use super::inspect::{assert_no_vm_files, digest, listed_vms, vm_id};
use super::set_up::{ID, add_id};
use crate::rig::{Cmd, Host, Test, in_parallel};

pub fn tests() -> Vec<Test> {
    tests![[]
        stop_is_graceful_and_forces_only_when_asked,
        rm_refuses_a_running_vm_and_leaves_only_the_disks,
        a_stuck_vmm_hangs_nothing,
        info_is_the_effective_manifest_with_what_is_observed,
        a_vm_is_named_by_name_id_or_path,
        a_restore_leases_the_snapshots_cid_or_starts_nothing,
        a_cid_that_differs_from_the_registrys_is_reported,
        start_and_rm_race,
        start_and_apply_race,
    ]
}

fn stop_is_graceful_and_forces_only_when_asked() {
    let mut host = Host::idle();
    host.manifest("vm", "");
    if cfg!(target_arch = "riscv64") {
        let mut vmm = host.start("vm", "");
        assert_has!(
            host.cli("stop vm").fails(),
            "on riscv64 the power button crashes the VMM"
        );
        assert!(!vmm.has_ended());
        return;
    }
    for flags in ["", "--no-shutdown"] {
        let mut vmm = host.start("vm", flags);
        host.order("vm", "vm.pause");
        assert_eq!(host.cli("stop vm").ok(), "vm has stopped\n");
        let status = vmm.0.try_wait().unwrap().expect("the VMM still runs");
        assert!(status.success(), "{status}");
    }
    assert_eq!(host.cli("stop vm").ok(), "vm is not running\n");

    // This guest ignores its power button.
    host.set_env("ODOROBO_STAND_IN", "deaf");
    let mut vmm = host.start("vm", "");
    assert_has!(
        host.cli("stop vm --timeout 500ms").fails(),
        "is still running",
        "--force"
    );
    assert!(!vmm.has_ended());
    host.cli("stop vm --force").ok();
    assert!(vmm.has_ended());
}

fn rm_refuses_a_running_vm_and_leaves_only_the_disks() {
    let host = Host::idle();
    host.write("disk", "data".repeat(1024));
    host.manifest(
        "vm",
        "cloud_init: {user_data: '#!/a'}\nvsock: {socket: own.sock}\nstorage: [{id: a, uri: disk}]",
    );
    let vmm = host.start("vm", "");
    host.edit("vm.yaml", "#!/a", "#!/b");
    host.cli("apply vm.yaml").exits(3);
    assert_has!(host.cli("rm vm").fails(), "is running", "stop it first");
    drop(vmm);
    assert!(host.path("own.sock").exists());
    host.cli("rm vm").ok();
    assert_no_vm_files(&host);
    assert!(!host.path("own.sock").exists());
    assert_eq!(host.read("disk"), "data".repeat(1024));
}

fn a_stuck_vmm_hangs_nothing() {
    let host = Host::idle();
    host.manifest("a", "");
    host.manifest("b", "");
    let mut stuck = host.start("a", "");
    let _healthy = host.start("b", "");
    stuck.signal(Signal::STOP);
    let listed = listed_vms(&host);
    assert_eq!(listed[0]["observed"]["status"], "unknown");
    assert_eq!(listed[1]["observed"]["status"], "running");
    assert_has!(listed[0]["observed"]["error"], "no answer in time");
    host.cli("stop a --force").ok();
    assert!(stuck.has_ended());
}

fn info_is_the_effective_manifest_with_what_is_observed() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "cloud_init: {user_data: '#!/a', instance_id: first}\nvsock: {guest_cid: 42}",
    );
    let vmm = host.start("vm", "");
    let info = host.cli("info --json vm").json();
    let checksum = Cmd::new("sha256sum").input("#!/a").ok();
    let user_data_digest = format!("sha256:{}", &checksum[..64]);
    assert_eq!(
        info["desired"]["cloud_init"]["user_data"],
        json!({"size": 4, "digest": user_data_digest})
    );
    assert_eq!(
        info["desired"]["compute"],
        json!({"vcpus": 1, "memory_bytes": 64 << 20})
    );
    assert_eq!(info["observed"]["status"], "running");
    assert_eq!(info["observed"]["vsock_guest_cid"], 42);
    assert_eq!(host.cli("list --json").json(), json!([info]));
    let seed = digest(&info["observed"]["seed"]["booted"]);
    let short_seed = &seed["sha256:".len()..][..8];
    assert_has!(
        host.cli("info vm").ok(),
        "CID             42\n",
        "Instance-id     first\n",
        format!("Booted seed     {seed}")
    );
    assert_has!(
        host.cli("list").ok(),
        "vm    running  42   ",
        format!("{short_seed}  {short_seed}  {short_seed}"),
        "first",
        "vsock.sock"
    );

    host.edit("vm.yaml", "#!/a", "#!/b");
    assert_ne!(digest(&host.observed("vm")["seed"]["desired"]), seed);
    drop(vmm);
    std::fs::remove_file(host.path("vm.yaml")).unwrap();
    assert_eq!(
        host.observed("vm")["seed"],
        json!({"desired": seed, "desired_is_current": false, "staged": null, "booted": null})
    );
}

fn a_vm_is_named_by_name_id_or_path() {
    let host = Host::idle();
    host.manifest("web", "");
    host.register("web").ok();
    let id = vm_id(&host, "web");
    for given in [&id.to_lowercase(), "web.yaml"] {
        assert_eq!(vm_id(&host, given), id);
    }
    assert_has!(
        host.cli("info wbe").fails(),
        "there is no VM wbe",
        "did you mean web?"
    );
    add_id(&host, "web.yaml", ID);
    host.register("web").ok();
    assert_has!(host.cli("rm web").fails(), "several VMs are called web", id);
    host.edit("web.yaml", "name: web", "name: \"a\\e[2J\"");
    host.register("web").ok();
    assert_has!(host.cli("list").ok(), r"a\u{1b}[2J");
}

/// A restored guest keeps the CID in its snapshot, so the VMM starts only if the VM can have that
/// CID.
fn a_restore_leases_the_snapshots_cid_or_starts_nothing() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {guest_cid: 42}");
    let config = host.cli("plan --json vm.yaml").json().to_string();
    host.edit("vm.yaml", "guest_cid: 42", "");
    host.script("vmm", "echo \"$@\"");
    let restore = || {
        host.cli("run vm.yaml -- --restore source_url=file://snapshot")
            .env("ODOROBO_VMM", "bin/vmm")
    };
    assert_has!(restore().fails(), "cannot read the snapshot's");
    for (old, new, expected) in [
        ("odorobo.id=", "odorobo.id=X", "is of the VM X"),
        (
            "/cidata",
            "/elsewhere",
            "use the ODOROBO_RUNTIME_DIR that it was taken with",
        ),
        ("\"cid\":42", "\"other\":42", "has no vsock device"),
    ] {
        host.write("snapshot/config.json", config.replace(old, new));
        assert_has!(restore().fails(), expected);
    }
    host.write("snapshot/config.json", config);
    host.manifest("holder", "vsock: {guest_cid: 42}");
    host.register("holder").ok();
    assert_has!(restore().fails(), "CID 42 is taken by the VM holder");
    host.cli("rm holder").ok();
    let arguments = restore().ok();
    assert_eq!(
        arguments,
        format!(
            "--restore source_url=file://snapshot --api-socket path={}\n",
            host.socket("vm", "api").display()
        )
    );
    assert_eq!(host.observed("vm")["vsock_guest_cid"], 42);
}

fn a_cid_that_differs_from_the_registrys_is_reported() {
    let host = Host::idle();
    host.manifest("vm", "vsock: {}");
    // This VMM has another CID than it was given, as can happen to the target of a migration.
    host.script(
        "vmm",
        r#"exec bin/cloud-hypervisor "$@" --vsock cid=9,socket=other.sock"#,
    );
    host.cli("run -d vm.yaml")
        .env("ODOROBO_VMM", "bin/vmm")
        .ok();
    assert_has!(
        host.cli("info vm").exits(0).stderr,
        "warning: vm: the VMM has CID 9, and the registry"
    );
    assert_eq!(host.observed("vm")["vmm_guest_cid"], 9);
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "restart required: vsock: CID: 9 -> "
    );
}

/// Whether the start or an `rm` comes first, the running VM must have its record, its CID, its seed
/// and its sockets.
fn start_and_rm_race() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {guest_cid: 42}");
    let commands = ["run -d vm.yaml", "rm vm.yaml", "rm vm.yaml", "rm vm.yaml"];
    for _ in 0..8 {
        let outputs = in_parallel(commands.len(), |racer| host.cli(commands[racer]).run());
        let (start, removals) = outputs.split_first().unwrap();
        assert!(start.succeeded(), "{}", start.text());
        for removal in removals {
            if removal.succeeded() {
                continue;
            }
            let said = &removal.stderr;
            assert_eq!(removal.code, Some(1), "{said}");
            assert!(
                said.contains("is running") || said.contains("there is no VM"),
                "{said}"
            );
        }
        assert!(host.path("state/registry/cids/42").is_symlink());
        assert!(host.socket("vm", "vsock").exists());
        // A reboot opens the seed again.
        host.order("vm", "vm.reboot");
        host.cli("stop --force vm").ok();
    }
}

/// An `apply` finds the VM not running, or stages a seed that the start does not undo.
fn start_and_apply_race() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {user_data: '#!/old'}");
    host.write("new.yaml", host.read("vm.yaml").replace("old", "new"));
    let commands = [
        "run -d vm.yaml",
        "apply new.yaml",
        "apply new.yaml",
        "apply new.yaml",
    ];
    for _ in 0..8 {
        let outputs = in_parallel(commands.len(), |racer| host.cli(commands[racer]).run());
        let (start, applies) = outputs.split_first().unwrap();
        assert!(start.succeeded(), "{}", start.text());
        let mut has_staged = false;
        for apply in applies {
            let said = apply.text();
            match apply.code {
                Some(0) => assert!(said.starts_with("vm is not running"), "{said}"),
                Some(3) => has_staged = true,
                code => panic!("the exit code is {code:?}: {said}"),
            }
        }
        assert_eq!(host.observed("vm")["reboot_required"], has_staged);
        host.cli("stop --force vm").ok();
    }
}
