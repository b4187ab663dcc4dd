//! `apply`, for each state that a VM can be in and each kind of change to its manifest.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::inspect::{digest, has_extension, staged_user_data, state_contents};
use super::mock;
use super::set_up::manifest_with_id;
use crate::rig::{Host, Test, eventually, files_below, in_parallel};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_vm_that_is_not_running_needs_nothing,
        a_created_vm_gets_the_seed_at_its_boot,
        reboot_required_lasts_until_the_guest_has_rebooted,
        going_back_to_the_booted_seed_needs_no_reboot,
        a_reboot_is_graceful_or_explained_and_hard_only_when_asked,
        other_drift_needs_a_restart,
        the_effects_of_each_policy_are_spelled_out,
        reprovision_is_not_advised_where_it_is_on,
        state_that_cannot_be_read_is_an_error,
        racing_applies_leave_one_whole_seed,
    ]
}

const VM: &str = "cloud_init: {user_data: '#!/one'}\nvsock: {}";

/// Applies `vm.yaml`, and returns the outcome. The code is 3 while a reboot or a restart is
/// pending.
fn apply(host: &Host, flags: &str, code: i32) -> Value {
    let output = host.cli("apply --json vm.yaml").words(flags).exits(code);
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The number of staged seed images in the runtime folder.
fn image_count(host: &Host) -> usize {
    let files = files_below(host.runtime());
    files
        .iter()
        .filter(|path| has_extension(path, "img"))
        .count()
}

fn a_vm_that_is_not_running_needs_nothing() {
    let host = Host::idle();
    host.manifest("vm", VM);
    assert_has!(host.cli("apply vm.yaml").ok(), "vm is not running");
    assert!(!host.path("state").exists());
    host.register("vm").ok();
    host.edit("vm.yaml", "one", "two");
    let outcome = apply(&host, "--reboot", 0);
    assert_eq!(outcome["action"], "none");
    assert_eq!(outcome["changed_files"], json!(["user-data"]));
    assert_eq!(image_count(&host), 0);
}

/// A VM that has not booted yet needs no reboot. The vmm tier runs this with the real VMM too.
pub fn created_vm_gets_the_seed_at_its_boot(host: &Host) {
    host.manifest(
        "vm",
        &format!("{VM}\nboot: {{kernel: tiny.elf, start: false}}"),
    );
    let mut vmm = host.front_end("--odorobo-manifest vm.yaml").spawn();
    eventually("the VM is created", || {
        assert!(!vmm.has_ended());
        let info = host.cli("info vm").run();
        info.text().contains("pending (created)")
    });
    host.edit("vm.yaml", "one", "two");
    let outcome = apply(host, "", 0);
    assert_eq!(outcome["action"], "stage");
    host.order("vm", "vm.boot");
    assert_eq!(
        digest(&host.observed("vm")["seed"]["booted"]),
        digest(&outcome["seed"]["desired"])
    );
}

fn a_created_vm_gets_the_seed_at_its_boot() {
    created_vm_gets_the_seed_at_its_boot(&Host::idle());
}

/// Stages a new seed three times, and checks each time that a reboot is required until the guest
/// has booted with it. The third seed equals the one that the VM started with. The vmm tier runs
/// this with the real VMM too.
pub fn reboot_required_lasts(host: &Host, flags: &str) {
    host.manifest("vm", VM);
    let _vmm = host.start("vm", flags);
    assert_eq!(apply(host, "--dry-run", 0)["action"], "none");
    let mut old = "one";
    for new in ["two", "three", "one"] {
        // This seed is replaced before the guest ever boots with it.
        host.edit("vm.yaml", old, "interim");
        apply(host, "", 3);
        host.edit("vm.yaml", "interim", new);

        let state_before = state_contents(host);
        let runtime_before = files_below(host.runtime());
        assert_eq!(apply(host, "--dry-run", 3)["action"], "stage");
        assert_eq!(state_contents(host), state_before);
        assert_eq!(files_below(host.runtime()), runtime_before);

        assert_has!(
            host.cli("apply vm.yaml").exits(3).text(),
            "staged the new seed",
            "changed: user-data\n",
            "reboot required"
        );
        assert_eq!(apply(host, "", 3)["action"], "none");
        assert_eq!(staged_user_data(host, "vm"), format!("#!/{new}"));
        let observed = host.observed("vm");
        let desired = digest(&observed["seed"]["desired"]);
        assert_eq!(observed["reboot_required"], true);
        assert_ne!(digest(&observed["seed"]["booted"]), desired);
        assert!(image_count(host) <= 2);

        host.order("vm", "vm.reboot");
        assert_eq!(digest(&host.observed("vm")["seed"]["booted"]), desired);
        assert_eq!(host.cli("apply vm.yaml").ok(), "vm is up to date\n");
        assert_eq!(image_count(host), 1);
        old = new;
    }
}

fn reboot_required_lasts_until_the_guest_has_rebooted() {
    reboot_required_lasts(&Host::idle(), "");
}

fn going_back_to_the_booted_seed_needs_no_reboot() {
    let host = Host::idle();
    host.manifest("vm", VM);
    let _vmm = host.start("vm", "");
    host.edit("vm.yaml", "one", "two");
    apply(&host, "", 3);
    host.edit("vm.yaml", "two", "one");
    assert_eq!(apply(&host, "", 0)["action"], "stage");
    assert_eq!(staged_user_data(&host, "vm"), "#!/one");
}

fn a_reboot_is_graceful_or_explained_and_hard_only_when_asked() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "cloud_init: {apply_mode: reboot, user_data: '#!/one'}",
    );
    let vmm = host.start("vm", "");
    host.edit("vm.yaml", "one", "two");
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "not rebooted: ",
        "without --no-shutdown",
        "--reboot=hard"
    );
    assert_eq!(apply(&host, "--reboot=hard", 0)["action"], "reboot");
    assert_eq!(apply(&host, "--reboot=hard", 0)["action"], "none");
    drop(vmm);

    let _vmm = host.start("vm", "--no-shutdown");
    host.edit("vm.yaml", "two", "three");
    host.order("vm", "vm.pause");
    assert_eq!(apply(&host, "", 3)["reboot_obstacle"], "it is paused");
}

/// A change to anything but the seed is reported, and not even a hard reboot applies it.
fn other_drift_needs_a_restart() {
    let host = Host::idle();
    host.write("a", vec![0; 4096]);
    host.write("b", vec![0; 4096]);
    let disk = "storage: [{id: root, uri: a}]";
    host.manifest("vm", &format!("{VM}\n{disk}"));
    let _vmm = host.start("vm", "--disk path=b,image_type=raw");
    let started = host.read("vm.yaml");
    assert_eq!(apply(&host, "", 0)["restart_required"], json!([]));
    for (old, new, expected) in [
        ("vcpus: 1", "vcpus: 2", "cpus: vCPUs: 1 -> 2"),
        ("64MiB", "1GiB", "memory: bytes: 67108864 -> 1073741824"),
        ("uri: a", "uri: c", "disks: root: path changed"),
        (disk, "", "disks: root removed"),
        (
            disk,
            &format!("{disk}\n  networks: [{{id: lan}}]"),
            "nics: lan added",
        ),
        ("vsock: {}", "vsock: {guest_cid: 9}", " -> 9"),
        ("vsock: {}", "", " -> none"),
        (
            "cloud_init: {user_data: '#!/one'}",
            "",
            "cloud_init: removed",
        ),
        (
            "vsock: {}",
            "vsock: {}\n  vmm_args: [--watchdog]",
            "vmm_args: changed",
        ),
    ] {
        host.write("vm.yaml", started.replace(old, new));
        assert_has!(
            host.cli("apply vm.yaml --reboot=hard").exits(3).text(),
            "restart required: ",
            expected
        );
    }
    host.manifest("bare", "");
    let _bare = host.start("bare", "");
    host.manifest("bare", "cloud_init: {}");
    assert_has!(
        host.cli("apply bare.yaml").exits(3).text(),
        "restart required: cloud_init: added"
    );
}

/// `apply` says what cloud-init will do with the new seed under each value of `on_change`.
fn the_effects_of_each_policy_are_spelled_out() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "cloud_init:\n  user_data: \"#cloud-config\\nbootcmd: [a]\\nruncmd: [a]\"",
    );
    let _vmm = host.start("vm", "");
    host.edit(
        "vm.yaml",
        "[a]\"",
        "[b]\"\n    network_config: 'version: 2'",
    );
    let dry_run = || host.cli("apply vm.yaml --dry-run").exits(3).text();
    assert_has!(
        dry_run(),
        "changed: user-data, network-config",
        "the SSH host keys are kept",
        "such as bootcmd (here: bootcmd)",
        "have no effect (here: runcmd)",
        "skip the new network-config"
    );
    host.edit(
        "vm.yaml",
        "cloud_init:",
        "cloud_init:\n    on_change: reprovision",
    );
    assert_has!(
        dry_run(),
        "The instance-id becomes",
        "repeat its first-boot work",
        "SSH host keys will be replaced"
    );
    host.edit("vm.yaml", "runcmd", "ssh_deletekeys: false\\nruncmd");
    assert_has!(dry_run(), "kept, by `ssh_deletekeys: false`");
}

/// The host name is no part of what `reprovision` derives the instance-id from.
fn reprovision_is_not_advised_where_it_is_on() {
    let host = Host::idle();
    manifest_with_id(&host, "vm", "cloud_init: {on_change: reprovision}");
    let _vmm = host.start("vm", "");
    host.edit("vm.yaml", "name: vm", "name: renamed");
    let effects = apply(&host, "", 3)["effects"].to_string();
    assert_has!(effects, "The instance-id stays", "set a new instance-id");
    assert!(!effects.contains("reprovision"), "{effects}");
}

fn state_that_cannot_be_read_is_an_error() {
    let host = Host::idle();
    host.manifest("vm", VM);
    let _vmm = host.start("vm", "");
    host.edit("vm.yaml", "one", "two");
    let api = host.socket("vm", "api");
    // The reply is valid JSON, and says nothing about the VM.
    let _peer = mock::serve(&api, |mut client| {
        client.write_all(b"HTTP/1.1 200 \r\nContent-Length: 2\r\n\r\n{}")?;
        io::copy(&mut client, &mut io::sink()).map(drop)
    });
    assert_has!(
        host.cli("apply vm.yaml --reboot=hard").fails(),
        "cannot read the state of vm"
    );
    assert_eq!(image_count(&host), 0);
}

/// Twelve `apply` commands race with each other and with reboots. The seed that is staged in the
/// end must be that of the manifest which the registry names.
fn racing_applies_leave_one_whole_seed() {
    const APPLIERS: usize = 12;
    const REBOOTERS: usize = 4;
    let host = Host::idle();
    host.manifest("vm", VM);
    let _vmm = host.start("vm", "");
    for racer in 0..APPLIERS {
        let manifest = host.read("vm.yaml").replace("one", &format!("r{racer}"));
        host.write(&format!("{racer}.yaml"), manifest);
    }
    in_parallel(APPLIERS + REBOOTERS, |racer| {
        if racer < APPLIERS {
            let output = host.cli(&format!("apply {racer}.yaml")).run();
            assert!(matches!(output.code, Some(0 | 3)), "{}", output.text());
        } else {
            for _ in 0..10 {
                host.order("vm", "vm.reboot");
            }
        }
    });

    let observed = host.observed("vm");
    let last_manifest = Path::new(observed["manifest"].as_str().unwrap());
    let winner = last_manifest.file_stem().unwrap().display();
    assert_eq!(staged_user_data(&host, "vm"), format!("#!/r{winner}"));
    assert_eq!(
        digest(&observed["seed"]["staged"]),
        digest(&observed["seed"]["desired"])
    );
    assert!(image_count(&host) <= 2);
}
