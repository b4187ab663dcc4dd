//! Guests boot on the stock VMM.

use crate::guest::stock::steps;
use crate::guest::{dns, four_files, resync, seed};
use crate::rig::namespaces::{SERVER_ADDRESS, UPLINK, enter_network, serve};
use crate::rig::{Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![
        [Nested, Debian, Native] debian_applies_its_seed_reboots_and_stops;
        [Nested, Debian] debian_applies_its_seed;
        [Nested, Stock, Slow] a_stock_image_is_reached_through_the_builtin_agent;
        [Nested, Debian, Native] try_boots_a_copy_and_writes_no_real_disk;
        [Nested, Native] wait_tells_a_guest_without_an_agent_from_one_that_did_not_boot;
        [Nested, Firmware, Native] uefi_boots_a_qcow2_overlay;
        [Nested, Native] passt_and_half_close_work_before_and_after_a_reboot;
        [Nested, Native] a_resolver_on_the_hosts_loopback_is_reached;
        [Nested]
        busybox_reads_each_seed_and_answers,
        busybox_boots_two_vcpus;
        [Nested] apply_leaves_busybox_running_if_it_cannot_reboot_it;
    ]
}

const GIB: u64 = 1 << 30;

fn debian_applies_its_seed_reboots_and_stops() {
    let host = Host::stock();
    four_files::boot_and_check(&host, "vfat");
    resync::an_edit_keeps_the_instance(&host);
    let ssh = host.cli("ssh debian@007 -- -i .ssh/id_ed25519 hostname");
    assert_eq!(ssh.ok(), "007\n");
    stop_gracefully(&host);
}

fn debian_applies_its_seed() {
    let host = Host::stock();
    four_files::boot_and_check(&host, "iso9660");
    let info = host.remote("007", "info").json();
    assert_eq!(info["config"]["disks"][1]["id"], "cloud-init");
    assert_eq!(info["config"]["vsock"]["id"], "odorobo-vsock");
    stop_gracefully(&host);
}

/// `stop` also succeeds on a VM that has crashed, so its output is checked.
fn stop_gracefully(host: &Host) {
    assert_has!(host.cli("stop 007 --timeout 20m").ok(), "007 has stopped");
}

fn a_stock_image_is_reached_through_the_builtin_agent() {
    let host = Host::stock();
    steps::start(&host, "stock-13", "", steps::BUILTIN_AGENT);
    host.await_cloud_init("vm");
    steps::the_first_login_is_verified(&host);
    steps::sixteen_callers_get_their_own_output(&host);
    steps::exec_streams_and_is_interrupted(&host);
    steps::cp_takes_a_tree_there_and_back(&host);
    assert_has!(host.cli("stop vm --timeout 20m").ok(), "vm has stopped");
}

/// The copy's disk has three layers: its own overlay, the real VM's overlay, and the base.
fn try_boots_a_copy_and_writes_no_real_disk() {
    let mut host = Host::stock();
    host.set_env("TMPDIR", host.path(""));
    let user_data = r##"cloud_init: {user_data: "#cloud-config\nruncmd: [echo tried >/note]"}"##;
    host.manifest("vm", &format!("{}{user_data}", guests::debian()));
    host.edit("vm.yaml", "uri: ", "uri: root.qcow2, base: ");
    host.register("vm").ok();
    let digest = || host.command("sha256sum root.qcow2").ok();
    let before = digest();

    let trial = host.cli("try vm.yaml --strict --timeout 40m -- sh -c");
    let output = trial.arg("cat /note; sync; exit 5").exits(5);
    assert_eq!(output.stdout, b"tried\n");
    assert_has!(output.stderr, "cloud-init: done");
    assert_eq!(digest(), before);
}

fn wait_tells_a_guest_without_an_agent_from_one_that_did_not_boot() {
    let host = Host::stock();
    let devices = "cloud_init: {}\nvsock: {agent: {}}";
    host.manifest("busybox", &format!("{}{devices}", guests::busybox()));
    let _vmm = host.start("busybox", "");
    host.shell("busybox", "true");
    assert_has!(
        host.cli("wait busybox --timeout 5").fails(),
        "the guest's kernel has booted"
    );

    // This guest halts after a few instructions.
    host.manifest("tiny", devices);
    let _vmm = host.start("tiny", "");
    let sign = "the guest has not booted: it has not read its disks";
    assert_has!(host.cli("wait tiny --timeout 5").fails(), sign);
    assert_has!(host.cli("doctor tiny").ok(), sign);
}

fn uefi_boots_a_qcow2_overlay() {
    enter_network(UPLINK);
    let host = Host::stock();
    let firmware = std::env::var("ODOROBO_TEST_FIRMWARE").unwrap();
    host.write("state/CLOUDHV.fd", std::fs::read(firmware).unwrap());
    let image = guests::build("cloud").join("cloud.qcow2");
    let lines = format!(
        "\
compute: {{vcpus: 1, memory_bytes: 1GiB}}
boot: {{}}
storage: [{{id: root, uri: root.qcow2, base: {}, size: 4GiB}}]
networks: [{{id: lan, user: true}}]
cloud_init: {{user_data: '#!/bin/true'}}
vsock: {{agent: {{setup: true}}}}",
        image.display()
    );
    host.manifest("vm", &lines);
    host.cli("run --detach vm.yaml -- --landlock").ok();
    host.cli("wait vm --for agent --timeout 40m").ok();

    // Only a kernel that UEFI has started has this folder.
    host.exec("vm", "ls -d /sys/firmware/efi");
    let disk_size = host.exec("vm", "blockdev --getsize64 /dev/vda");
    assert_eq!(disk_size, (4 * GIB).to_string());
    assert_has!(host.exec("vm", "ip -4 address"), "192.0.2.10/24");
}

fn passt_and_half_close_work_before_and_after_a_reboot() {
    enter_network(UPLINK);
    let host = Host::stock();
    let port = serve("a package");
    let busybox = guests::busybox();
    let networks = "networks: [{id: lan, user: true, forward: [{host: 8080, guest: 80}]}]";
    host.manifest("vm", &format!("{busybox}{networks}\nvsock: {{}}"));
    let _vmm = host.start("vm", "");

    let serve_and_fetch = format!(
        "ip link set eth0 up
         ip address add 192.0.2.10/24 dev eth0
         ip route add default via 192.0.2.1
         echo forwarded >/tmp/index.html
         httpd -h /tmp
         wget -qO- http://{SERVER_ADDRESS}:{port}"
    );
    for _boot in 0..2 {
        assert_eq!(host.shell("vm", &serve_and_fetch), "a package");
        assert_the_forwarded_port_answers(&host);
        assert_a_half_close_reaches_the_guest(&host);
        host.order("vm", "vm.reboot");
    }
}

fn assert_the_forwarded_port_answers(host: &Host) {
    let reply = host
        .command("socat -t 60 - TCP:127.0.0.1:8080")
        .input("GET / HTTP/1.0\r\n\r\n")
        .ok();
    assert_has!(reply, "forwarded");
}

fn assert_a_half_close_reaches_the_guest(host: &Host) {
    // The guest's shell runs the trap only once its input has ended.
    let output = host
        .cli(&format!("connect vm {}", guests::SHELL_PORT))
        .input("trap 'echo ended' EXIT\n")
        .ok();
    assert_eq!(output, "ended\n");
}

fn busybox_reads_each_seed_and_answers() {
    seed::reads_each_seed_and_answers(&Host::stock());
}

fn a_resolver_on_the_hosts_loopback_is_reached() {
    dns::resolves_through_the_hosts_loopback(&mut Host::stock());
}

fn busybox_boots_two_vcpus() {
    let host = Host::stock();
    let busybox = guests::busybox().replace("vcpus: 1", "vcpus: 2");
    host.manifest("vm", &format!("{busybox}vsock: {{}}"));
    host.cli("run --detach vm.yaml").ok();
    assert_eq!(
        host.shell("vm", "cat /sys/devices/system/cpu/online"),
        "0-1"
    );
    // The 39th field is the CPU that the process has last run on.
    let run_on_each = "for cpu in 0 1; do taskset -c $cpu cut -d' ' -f39 /proc/self/stat; done";
    assert_eq!(host.shell("vm", run_on_each), "0\n1");
}

/// The guest has no agent, and ignores the power button. So wherever `apply` tries to power it off,
/// it times out.
fn apply_leaves_busybox_running_if_it_cannot_reboot_it() {
    let host = Host::stock();
    let devices = "cloud_init: {user_data: '#!/one'}\nvsock: {}";
    host.manifest("vm", &format!("{}{devices}", guests::busybox()));
    host.cli("run --detach vm.yaml -- --no-shutdown").ok();
    host.shell("vm", "true");
    host.edit("vm.yaml", "one", "two");

    let is_v53 = host.cli("doctor").run().text().contains(" is v53");
    let obstacle = if is_v53 && !cfg!(target_arch = "x86_64") {
        "before v54 a power-off ends the VMM"
    } else if cfg!(target_arch = "riscv64") {
        "the power button crashes the VMM"
    } else {
        "did not shut down in time"
    };
    let output = host.cli("apply vm.yaml --reboot --timeout 5").exits(3);
    assert_has!(output.text(), obstacle);
    assert_eq!(host.shell("vm", "cat /seed/user-data"), "#!/one");
}
