//! `apply`, `info` and `doctor` call a VM up to date only when it is.

use std::fs;
use std::sync::mpsc;

use serde_json::{Value, json};

use super::inspect::{digest, seed_link, staged_user_data};
use super::mock;
use super::set_up::{ONE_BRIDGE, OVERLAY, manifest_with_id, new_ssh_key, write_base};
use crate::rig::namespaces::enter_network;
use crate::rig::{Cmd, Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        new_metadata_takes_effect_at_once,
        a_new_size_or_base_is_reported_until_the_disk_has_it,
        a_disk_that_goes_from_under_a_vm_is_reported,
        a_deleted_socket_is_reported,
        a_broken_seed_link_is_put_right,
        an_unplugged_seed_is_plugged_in_again,
        a_vmm_without_a_vm_is_reported,
        a_removed_key_is_reported_until_it_is_forgotten,
        a_new_agent_port_is_dialled_once_the_guest_has_it,
        only_the_first_boot_work_that_changed_is_listed;
        [Native, Root] a_tap_is_put_back_on_a_new_bridge
    ]
}

const SEEDED: &str = "cloud_init: {user_data: '#!/one'}";

#[track_caller]
fn assert_up_to_date(host: &Host) {
    assert_has!(host.cli("apply vm.yaml").ok(), " is up to date\n");
    assert_eq!(host.observed("vm.yaml")["error"], Value::Null);
}

/// Asserts that `info`, `doctor` and a dry run of `apply` all tell of a fault.
#[track_caller]
pub fn assert_all_report(host: &Host, fault: &str) {
    assert_has!(host.observed("vm")["error"], fault);
    assert_has!(host.cli("doctor vm").fails(), fault);
    assert_has!(host.cli("apply --dry-run vm.yaml").exits(3).text(), fault);
}

fn new_metadata_takes_effect_at_once() {
    let host = Host::idle();
    manifest_with_id(&host, "vm", "vsock: {}");
    let _vmm = host.start("vm", "");
    host.edit(
        "vm.yaml",
        "name: vm",
        "name: web, labels: {tier: a}, annotations: {ssh-user: ops}",
    );
    let fields = "metadata.name, metadata.labels, metadata.annotations";
    assert_has!(
        host.cli("doctor vm").run().text(),
        format!("edited since: {fields}")
    );
    host.cli("apply --dry-run vm.yaml").exits(3);
    assert_has!(host.cli("apply vm.yaml").ok(), format!("updated: {fields}"));
    assert_up_to_date(&host);

    let listed = host.cli("list --json").json();
    assert_eq!(
        listed[0]["desired"]["metadata"],
        json!({"name": "web", "labels": {"tier": "a"}, "annotations": {"ssh-user": "ops"}})
    );
    host.script("ssh", r#"echo "$@""#);
    let _sshd = mock::sshd(&host.socket("web", "vsock"));
    assert_has!(host.cli("ssh web").ok(), "ops");
}

fn a_new_size_or_base_is_reported_until_the_disk_has_it() {
    let host = Host::idle();
    write_base(&host);
    host.write("newer", host.read("base"));
    host.manifest("vm", &OVERLAY.replace('}', ", size: 8MiB}"));
    let vmm = host.start("vm", "");
    let started = host.read("vm.yaml");
    for (old, new, expected) in [
        ("8MiB", "7MiB", "would lose data"),
        ("base: base", "base: newer", "cannot start: "),
    ] {
        host.write("vm.yaml", started.replace(old, new));
        assert_has!(
            host.cli("apply vm.yaml").exits(3).text(),
            "not applied: ",
            expected
        );
        assert_has!(host.cli("doctor vm").run().text(), "warning  applied");
    }

    drop(vmm);
    host.write("vm.yaml", &started);
    // A disk that is grown by hand beyond its `size` leaves nothing pending.
    host.command("qemu-img resize overlay 20M").ok();
    let _vmm = host.start("vm", "");
    assert_up_to_date(&host);
}

fn a_disk_that_goes_from_under_a_vm_is_reported() {
    let host = Host::idle();
    host.manifest("vm", "storage: [{id: a, uri: disk, size: 1MiB}]");
    let _vmm = host.start("vm", "");
    fs::rename(host.path("disk"), host.path("moved")).unwrap();
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "has been moved or deleted",
        "do not stop"
    );
    fs::copy(host.path("moved"), host.path("disk")).unwrap();
    assert_has!(host.cli("doctor vm").run().text(), "has been replaced");
    fs::rename(host.path("moved"), host.path("disk")).unwrap();
    assert_up_to_date(&host);
}

fn a_deleted_socket_is_reported() {
    let host = Host::idle();
    host.manifest("vm", "vsock: {}");
    let _vmm = host.start("vm", "");
    fs::remove_file(host.socket("vm", "vsock")).unwrap();
    assert_all_report(&host, "vsock.sock is gone");
}

/// The vmm tier runs this with the real VMM too.
pub fn seed_link_is_put_right(host: &Host) {
    host.manifest("vm", SEEDED);
    let _vmm = host.start("vm", "");
    let link = seed_link(host, "vm");
    fs::remove_file(&link).unwrap();
    assert_all_report(host, "the seed's link is gone");
    assert_has!(host.cli("apply vm.yaml").ok(), "repaired: ");
    assert_up_to_date(host);

    fs::remove_file(link.read_link().unwrap()).unwrap();
    assert_all_report(host, "the seed's link is gone or broken");
    host.cli("apply vm.yaml").ok();
    host.order("vm", "vm.reboot");
    assert_eq!(staged_user_data(host, "vm"), "#!/one");
    assert_up_to_date(host);
}

fn a_broken_seed_link_is_put_right() {
    seed_link_is_put_right(&Host::idle());
}

pub fn start_and_unplug_seed(host: &Host) {
    host.manifest("vm", SEEDED);
    host.cli("run -d vm.yaml").ok();
    host.order_with("vm", "vm.remove-device", r#"{"id": "cloud-init"}"#);
    assert_all_report(host, "the seed has been unplugged");
}

/// The guest has booted without its seed, so having it back is not enough.
pub fn seed_is_plugged_in_after_a_reboot(host: &Host) {
    host.order("vm", "vm.reboot");
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "repaired: the seed",
        "reboot required"
    );
    assert_eq!(host.observed("vm")["reboot_required"], true);
    host.cli("apply vm.yaml --reboot=hard").ok();
    let seeds = &host.observed("vm")["seed"];
    assert_eq!(digest(&seeds["booted"]), digest(&seeds["desired"]));
    assert_up_to_date(host);
}

fn an_unplugged_seed_is_plugged_in_again() {
    let host = Host::idle();
    start_and_unplug_seed(&host);
    seed_is_plugged_in_after_a_reboot(&host);
}

/// `run` is interrupted before its VMM is up, so it never creates the VM in that VMM.
fn a_vmm_without_a_vm_is_reported() {
    let host = Host::idle();
    host.manifest("vm", "boot: {kernel: tiny.elf, start: false}");
    // This sends SIGINT to `run`, which is the parent of the script's parent, the monitor.
    host.script(
        "vmm",
        r#"kill -INT $(cut -d ' ' -f 4 /proc/$PPID/stat); sleep 0.2; exec bin/cloud-hypervisor "$@""#,
    );
    let interrupted = host
        .command("env --default-signal=INT ch-odorobo run -d vm.yaml")
        .env("ODOROBO_VMM", "bin/vmm")
        .run();
    assert_eq!(interrupted.code, None, "{}", interrupted.text());
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "restart required: vmm: "
    );
    assert_all_report(&host, "the VMM has no VM");
    host.cli("stop vm").ok();
}

fn a_tap_is_put_back_on_a_new_bridge() {
    enter_network(ONE_BRIDGE);
    let host = Host::idle();
    host.manifest("vm", "networks: [{id: lan, bridge: br0, tap: port}]");
    let _vmm = host.start("vm", "");
    let ip = |words: &str| Cmd::new("ip").words(words).ok();
    assert_up_to_date(&host);

    ip("link delete br0");
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "the bridge br0 does not exist"
    );
    ip("link add name br0 type bridge");
    assert_all_report(&host, "the tap port is not connected to the bridge br0");
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "repaired: the tap port",
        "br0 is down"
    );
    ip("link set br0 up");
    assert_has!(ip("link show port"), "master br0");
    assert_up_to_date(&host);

    ip("link delete port");
    assert_all_report(&host, "the tap port is gone");
}

fn a_removed_key_is_reported_until_it_is_forgotten() {
    let host = Host::idle();
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| new_ssh_key(&host, name, name));
    let fingerprint = |name: &str| {
        let listed = host.command("ssh-keygen -lf").arg(name).ok();
        listed.split(' ').nth(1).unwrap().to_owned()
    };
    host.write(
        "user-data",
        format!("#cloud-config\nssh_authorized_keys:\n- {bob}\n- {carol}\n"),
    );
    host.manifest(
        "vm",
        &format!(
            "storage: [{{id: a, uri: disk, size: 1MiB}}]
cloud_init: {{on_change: reprovision, user_data: {{file: user-data}}, ssh_authorized_keys: [{alice}]}}"
        ),
    );
    let vmm = host.start("vm", "");
    host.edit("vm.yaml", &alice, "");
    host.edit("user-data", &format!("- {bob}"), &format!("# - {bob}"));
    let assert_reported = |said: String| {
        assert_has!(
            said,
            "still has access",
            format!("{} (alice)", fingerprint("alice")),
            fingerprint("bob")
        );
        assert!(
            !said.contains(&fingerprint("carol")) && !said.contains("up to date"),
            "{said}"
        );
    };
    assert_reported(host.cli("apply vm.yaml --reboot=hard").ok());
    assert_reported(host.cli("apply vm.yaml").ok());
    assert_reported(host.cli("doctor vm").run().text());
    drop(vmm);
    assert_reported(host.cli("run -d vm.yaml").exits(0).stderr);

    host.cli("apply vm.yaml --forget-removed-keys").ok();
    assert_up_to_date(&host);

    // A disk that is created anew has never had the key, so there is nothing to report.
    host.cli("stop --force vm").ok();
    fs::remove_file(host.path("disk")).unwrap();
    host.edit("user-data", &carol, "");
    let said = host.register("vm").exits(0).stderr;
    assert!(!said.contains("still has access"), "{said}");
}

fn a_new_agent_port_is_dialled_once_the_guest_has_it() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "cloud_init: {}\nvsock: {agent: {port: 1000, setup: true}}",
    );
    let _vmm = host.start("vm", "");
    let dialled_port = || {
        let (sender, ports) = mpsc::channel();
        let _guest = mock::serve(&host.socket("vm", "vsock"), move |client| {
            sender
                .send(mock::read_handshake(&client)?)
                .map_err(std::io::Error::other)
        });
        host.cli("exec --timeout 1 vm -- true").fails();
        ports.recv().unwrap()
    };
    for (old, new) in [("1000", "2000"), ("2000", "3000")] {
        host.edit("vm.yaml", old, new);
        assert_has!(
            host.cli("apply vm.yaml").exits(3).text(),
            "stays on port 1000"
        );
        assert_eq!(dialled_port(), "1000");
    }
    host.order("vm", "vm.reboot");
    assert_eq!(dialled_port(), "3000");
    assert_up_to_date(&host);
}

fn only_the_first_boot_work_that_changed_is_listed() {
    let host = Host::idle();
    let started = "#cloud-config\npackages: [a]\nruncmd:\n- [b, {c: d}]\ntimezone: UTC\n";
    host.write("user-data", started);
    host.manifest("vm", "cloud_init: {user_data: {file: user-data}}");
    let _vmm = host.start("vm", "");
    for (old, new, expected) in [
        ("c: d", "c: e", "have no effect (here: runcmd)."),
        (
            "timezone: UTC",
            "locale: C",
            "have no effect (here: locale, timezone).",
        ),
        (" [a]", "\n  # The same list.\n  - a", "have no effect.\n"),
    ] {
        host.write("user-data", started.replace(old, new));
        assert_has!(host.cli("apply vm.yaml").exits(3).text(), expected);
    }
}
