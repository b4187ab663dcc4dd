//! One manifest on each release of the VMM. The stand-in plays v53, and v54 as its notes describe
//! it.

use std::io::Write;
use std::os::unix::net::UnixStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::set_up::{ONE_BRIDGE, host_with_release};
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![
        []
        doctor_says_what_each_release_gets_wrong,
        a_launch_runs_the_vmm_once_and_does_not_refuse_v52,
        v54s_iommu_and_console_socket_are_written_and_read,
        a_disk_without_its_type_draws_a_warning,
        v54s_refusals_are_understood,
        a_guest_is_powered_off_only_if_its_vmm_can_boot_it_again,
        a_target_that_waits_for_a_migration_is_pending,
        a_stuck_vmm_whose_guest_has_arrived_is_not_pending,
        doctor_tells_the_last_event;
        [Root, Native]
        a_manifest_gives_the_same_vm_on_both,
    ]
}

/// The checks of `doctor --json`. Its exit code depends on whether this machine has KVM.
fn doctor(host: &Host, words: &str) -> Vec<Value> {
    serde_json::from_slice(&host.cli("doctor --json").words(words).run().stdout).unwrap()
}

fn check_named(checks: &[Value], name: &str) -> Value {
    let check = checks.iter().find(|check| check["name"] == name);
    check.cloned().unwrap_or_default()
}

fn doctor_says_what_each_release_gets_wrong() {
    let checks_on = |version: &str| {
        let mut host = Host::idle();
        host.script("vmm", &format!("echo cloud-hypervisor {version}"));
        host.set_env("ODOROBO_VMM", "bin/vmm");
        doctor(&host, "")
    };

    let v52 = check_named(&checks_on("v52.0"), "vmm");
    assert_eq!(v52["status"], "warning");
    assert_has!(v52["detail"], "not supported", "old data of its base");
    assert_eq!(v52["fix"], "install v53 or later");

    // A build from between two releases has only some of the later one's fixes.
    let v53 = checks_on("v53.0-246-gae44c2971");
    assert_eq!(check_named(&v53, "vmm")["status"], "ok");
    assert_has!(check_named(&v53, "vmm faults"), "live migration", "v54");
    assert_has!(check_named(&v53, "vmm features"), "--console socket=");

    for version in ["v54.0", "v55.0"] {
        let checks = checks_on(version);
        assert_eq!(check_named(&checks, "vmm")["status"], "ok");
        assert_eq!(check_named(&checks, "vmm faults"), Value::Null);
        assert_eq!(check_named(&checks, "vmm features"), Value::Null);
    }
}

fn a_launch_runs_the_vmm_once_and_does_not_refuse_v52() {
    let host = Host::idle();
    host.script("v52", "echo \"$1\" >>calls; echo cloud-hypervisor v52.0");
    host.manifest("vm", "cloud_init: {}");
    host.register("vm").env("ODOROBO_VMM", "bin/v52").ok();
    assert_eq!(host.read("calls"), "--cpus\n");
}

fn a_manifest_gives_the_same_vm_on_both() {
    enter_network(ONE_BRIDGE);
    for release in [53, 54] {
        for boots_at_once in [true, false] {
            let host = host_with_release(release);
            let start = |flags: &str| {
                host.manifest(
                    "vm",
                    &format!(
                        "boot: {{kernel: tiny.elf, start: {boots_at_once}}}\n\
                         networks: [{{id: a, bridge: br0}}]\nvmm_args: [{flags}]"
                    ),
                );
                host.cli("run --detach vm.yaml").ok();
                assert_has!(host.cli("apply vm.yaml").ok(), "up to date");
                let config = host.vm_info("vm")["config"].clone();
                host.cli("stop --force vm").ok();
                config
            };
            let offloads =
                |nic: &Value| json!([nic["offload_csum"], nic["offload_tso"], nic["offload_ufo"]]);

            let config = start("--net, tap=own");
            assert_eq!(config["cpus"]["nested"], true);
            assert_eq!(offloads(&config["net"][0]), json!([true, true, true]));
            assert_eq!(offloads(&config["net"][1]), json!([true, true, true]));

            let config = start("--cpus, nested=off, --net, offload_ufo=off, offload_csum=off");
            assert_eq!(config["cpus"]["nested"], false);
            assert_eq!(offloads(&config["net"][1]), json!([true, true, false]));
            assert_eq!(offloads(&config["net"][2]), json!([false, false, false]));
        }
    }
}

fn v54s_iommu_and_console_socket_are_written_and_read() {
    let host = host_with_release(54);
    host.write("disk", vec![0; 4096]);
    for iommu in ["virtio", "on"] {
        host.manifest(
            "vm",
            &format!(
                "boot: {{kernel: tiny.elf, start: false}}\nvmm_args: \
                 [--console, socket=hvc.sock, --disk, 'path=disk,image_type=raw,iommu={iommu}']"
            ),
        );
        host.cli("run --detach vm.yaml").ok();
        host.order("vm", "vm.boot");
        let config = &host.vm_info("vm")["config"];
        assert_eq!(config["disks"][0]["iommu"], "Virtio");
        assert_eq!(config["console"]["mode"], "Socket");
        assert_has!(host.cli("apply vm.yaml").ok(), "up to date");

        // The socket stays behind, and the next start must clear it.
        host.cli("stop --force vm").ok();
        assert!(host.path("hvc.sock").exists());
    }
    host.cli("rm vm").ok();
    assert!(!host.path("hvc.sock").exists());
}

fn a_disk_without_its_type_draws_a_warning() {
    let host = host_with_release(54);
    host.write("disk", vec![0; 4096]);
    host.manifest("vm", "vmm_args: [--disk, path=disk]");
    let warning = "--disk gives no image_type";
    assert_has!(host.cli("check vm.yaml").run().text(), "vmm_args", warning);
    assert_has!(host.cli("run --detach vm.yaml").fails(), warning);

    host.edit("vm.yaml", "path=disk", "'path=disk,image_type=raw'");
    assert_eq!(host.cli("run --detach vm.yaml").exits(0).stderr, "");
}

fn v54s_refusals_are_understood() {
    let host = host_with_release(54);
    // v54 replies with the status 400 to a configuration that is not valid.
    host.write("disk", vec![0; 4096]);
    host.manifest(
        "vm",
        "boot: {kernel: tiny.elf, start: false}\nvmm_args: [--disk, path=disk]",
    );
    assert_has!(
        host.cli("run --detach vm.yaml").fails(),
        "the VMM rejected the VM's configuration: a disk has no image_type"
    );

    // It replies with 409 to a request in the wrong state, and the reply's text must not matter.
    host.manifest("vm", "");
    host.cli("run --detach vm.yaml -- --odorobo-incoming").ok();
    assert_eq!(host.observed("vm")["status"], "pending");
}

/// The guest has no agent, so the only way to reboot it is to power it off and boot it.
fn a_guest_is_powered_off_only_if_its_vmm_can_boot_it_again() {
    for release in [53, 54] {
        let host = host_with_release(release);
        host.manifest("vm", "cloud_init: {user_data: '#!/one'}");
        let _vmm = host.start("vm", "--no-shutdown");
        host.edit("vm.yaml", "one", "two");
        let output = host.cli("apply --reboot vm.yaml").run().text();
        let expected = match (std::env::consts::ARCH, release) {
            ("x86_64", _) | ("aarch64", 54) => "rebooted on the new seed",
            (_, 53) => "before v54 a power-off ends the VMM",
            _ => "the power button crashes the VMM",
        };
        assert_has!(output, expected);
        assert_eq!(host.observed("vm")["status"], "running");
    }
}

/// Has the VMM wait for a migration, which blocks its API. The vmm tier runs this too.
pub fn waiting_target_is_pending(host: &Host) {
    host.manifest("vm", "cloud_init: {}\nvsock: {}");
    host.cli("run --detach vm.yaml -- --odorobo-incoming").ok();
    // Starting the target anew would boot a second guest on the source's disks, so both commands
    // warn against that.
    for command in ["doctor vm", "wait vm --for ssh --timeout 1"] {
        assert_has!(host.cli(command).run().text(), "do not start it anew");
    }

    let receiver = host.path("migration.sock");
    let body = json!({"receiver_url": format!("unix:{}", receiver.display())}).to_string();
    let mut request = UnixStream::connect(host.socket("vm", "api")).unwrap();
    let header = "PUT /api/v1/vm.receive-migration HTTP/1.1\r\nContent-Length:";
    write!(request, "{header} {}\r\n\r\n{body}", body.len()).unwrap();
    eventually("the target listens", || receiver.exists());

    let listed = host.cli("list --json").exits(0);
    assert_eq!(listed.stderr, "");
    let listed: Value = serde_json::from_slice(&listed.stdout).unwrap();
    assert_eq!(listed[0]["observed"]["status"], "pending");
    assert_eq!(listed[0]["observed"].get("error"), Some(&Value::Null));
    assert_has!(
        host.cli("stop vm").fails(),
        "waiting for its guest to arrive",
        "--force"
    );
    host.cli("stop --force vm").ok();
    assert_eq!(host.observed("vm")["status"], "stopped");
}

fn a_target_that_waits_for_a_migration_is_pending() {
    waiting_target_is_pending(&Host::idle());
}

fn a_stuck_vmm_whose_guest_has_arrived_is_not_pending() {
    let host = Host::idle();
    host.manifest("vm", "");
    let vmm = host
        .front_end("--odorobo-manifest vm.yaml --odorobo-incoming")
        .spawn();
    eventually("the VMM is up", || {
        host.cli("info vm").run().succeeded() && host.socket("vm", "api").exists()
    });
    host.order_with("vm", "vm.create", "{}");
    host.order("vm", "vm.boot");
    vmm.signal(Signal::STOP);
    assert_eq!(host.observed("vm")["status"], "unknown");
}

fn doctor_tells_the_last_event() {
    let host = Host::idle();
    host.manifest("vm", "vmm_args: [--event-monitor, path=events]");
    host.register("vm").ok();
    let last_event_after = |events: &[(&str, &str)]| {
        let mut log = String::new();
        for (source, event) in events {
            log += &format!("{:#}\n\n", json!({"source": source, "event": event}));
        }
        host.write("events", log);
        check_named(&doctor(&host, "vm"), "last event")
    };
    let started = last_event_after(&[("vmm", "starting"), ("vmm", "started")]);
    assert_eq!(started["detail"], "vmm.started");
    let cancelled =
        last_event_after(&[("vm", "migration-starting"), ("vm", "migration-cancelled")]);
    assert_eq!(cancelled["status"], "warning");
    assert_has!(cancelled["detail"], "may no longer lock its disks");
}
