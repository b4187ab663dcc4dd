//! `apply`, row by row.

use serde_json::{Value, json};

use super::inspect::digest;
use crate::rig::{Host, Test, files_below, in_parallel, readers};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_vm_that_is_not_running_needs_nothing,
        a_created_vm_gets_the_seed_at_its_boot,
        reboot_required_lasts_until_the_guest_has_rebooted,
        going_back_to_the_booted_seed_needs_no_reboot,
        a_reboot_is_graceful_or_explained_and_hard_only_when_asked,
        other_drift_needs_a_restart,
        the_effects_of_each_policy_are_spelled_out,
        state_that_cannot_be_read_is_an_error,
        racing_applies_leave_one_whole_seed,
    ]
}

const VM: &str = "cloud_init: {user_data: '#!/one'}\nvsock: {}";

fn apply(host: &Host, flags: &str, code: i32) -> Value {
    serde_json::from_slice(
        &host
            .cli("apply --json vm.yaml")
            .words(flags)
            .exits(code)
            .stdout,
    )
    .unwrap()
}

fn staged_user_data(host: &Host) -> String {
    readers::user_data(&host.socket("vm", "api").with_file_name("cidata"))
}

fn images(host: &Host) -> usize {
    files_below(host.runtime())
        .iter()
        .filter(|path| path.extension().is_some_and(|end| end == "img"))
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
    assert_eq!(
        (&outcome["action"], &outcome["changed_files"], images(&host)),
        (&json!("none"), &json!(["user-data"]), 0)
    );
}

pub fn created_vm_gets_the_seed_at_its_boot(host: &Host) {
    host.manifest(
        "vm",
        &format!("{VM}\nboot: {{kernel: tiny.elf, start: false}}"),
    );
    let mut vmm = host.front_end("--odorobo-manifest vm.yaml").spawn();
    crate::rig::eventually("it is created", || {
        assert!(!vmm.has_ended());
        host.cli("info vm")
            .run()
            .text()
            .contains("pending (created)")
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

pub fn reboot_required_lasts(host: &Host, flags: &str) {
    host.manifest("vm", VM);
    let _vmm = host.start("vm", flags);
    assert_eq!(apply(host, "--dry-run", 0)["action"], "none");
    let mut old = "one";
    for new in ["two", "three", "one"] {
        host.edit("vm.yaml", old, "passing");
        apply(host, "", 3);
        host.edit("vm.yaml", "passing", new);
        let before = (super::registry::snapshot(host), files_below(host.runtime()));
        assert_eq!(apply(host, "--dry-run", 3)["action"], "stage");
        assert_eq!(
            (super::registry::snapshot(host), files_below(host.runtime())),
            before
        );

        assert_has!(
            host.cli("apply vm.yaml").exits(3).text(),
            "staged the new seed",
            "changed: user-data\n",
            "reboot required"
        );
        assert_eq!(
            (
                apply(host, "", 3)["action"].as_str(),
                staged_user_data(host)
            ),
            (Some("none"), format!("#!/{new}"))
        );
        let observed = host.observed("vm");
        assert!(
            observed["reboot_required"] == true
                && digest(&observed["seed"]["booted"]) != digest(&observed["seed"]["desired"])
        );
        assert!(images(host) <= 2);

        host.order("vm", "vm.reboot");
        assert_eq!(
            digest(&host.observed("vm")["seed"]["booted"]),
            digest(&observed["seed"]["desired"])
        );
        assert_eq!(
            (host.cli("apply vm.yaml").ok().as_str(), images(host)),
            ("vm is up to date\n", 1)
        );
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
    assert_eq!(
        (
            apply(&host, "", 0)["action"].as_str(),
            staged_user_data(&host).as_str()
        ),
        (Some("stage"), "#!/one")
    );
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
    host.order("vm", "vm.resume");
    if cfg!(target_arch = "riscv64") {
        assert_has!(
            apply(&host, "", 3)["reboot_obstacle"],
            "the power button crashes the VMM"
        );
    } else {
        assert_eq!(apply(&host, "", 0)["action"], "reboot");
    }
}

fn other_drift_needs_a_restart() {
    let host = Host::idle();
    ["a", "b"]
        .iter()
        .for_each(|disk| host.write(disk, vec![0; 4096]));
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
    let said = || host.cli("apply vm.yaml --dry-run").exits(3).text();
    assert_has!(
        said(),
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
        said(),
        "The instance-id becomes",
        "repeat its first-boot work",
        "SSH host keys will be replaced"
    );
    host.edit("vm.yaml", "runcmd", "ssh_deletekeys: false\\nruncmd");
    assert_has!(said(), "kept, by `ssh_deletekeys: false`");
}

fn state_that_cannot_be_read_is_an_error() {
    let host = Host::idle();
    host.manifest("vm", VM);
    let _vmm = host.start("vm", "");
    host.edit("vm.yaml", "one", "two");
    let api = host.socket("vm", "api");
    let _peer = super::mock::serve(&api, |mut client| {
        std::io::Write::write_all(&mut client, b"HTTP/1.1 200 \r\nContent-Length: 2\r\n\r\n{}")?;
        std::io::copy(&mut client, &mut std::io::sink()).map(drop)
    });
    assert_has!(
        host.cli("apply vm.yaml --reboot=hard").fails(),
        "cannot read the state of vm"
    );
    assert_eq!(images(&host), 0);
}

fn racing_applies_leave_one_whole_seed() {
    let host = Host::idle();
    host.manifest("vm", VM);
    let _vmm = host.start("vm", "");
    (0..12).for_each(|racer| {
        host.write(
            &format!("{racer}.yaml"),
            host.read("vm.yaml").replace("one", &format!("r{racer}")),
        )
    });
    in_parallel(16, |racer| match racer {
        0..12 => {
            let output = host.cli(&format!("apply {racer}.yaml")).run();
            assert!(matches!(output.code, Some(0 | 3)), "{}", output.text());
        }
        _ => (0..10).for_each(|_| host.order("vm", "vm.reboot")),
    });
    let observed = host.observed("vm");
    let winner = std::path::Path::new(observed["manifest"].as_str().unwrap())
        .file_stem()
        .unwrap()
        .display()
        .to_string();
    assert_eq!(
        (staged_user_data(&host), digest(&observed["seed"]["staged"])),
        (
            format!("#!/r{winner}"),
            digest(&observed["seed"]["desired"])
        )
    );
    assert!(images(&host) <= 2);
}
