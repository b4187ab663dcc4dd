//! Guests boot on the stock VMM.

use crate::guest::{resync, seed};
use crate::rig::namespaces::{UPLINK, enter_network, serve};
use crate::rig::{Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![
        [Nested, Debian, Native] debian_applies_its_seed_reboots_and_stops;
        [Nested, Debian] debian_applies_its_seed;
        [Nested, Firmware, Native] uefi_boots_a_qcow2_overlay;
        [Nested, Native] passt_and_half_close_work_before_and_after_a_reboot;
        [Nested] busybox_reads_each_seed_and_answers;
    ]
}

fn debian_applies_its_seed_reboots_and_stops() {
    let host = Host::stock();
    seed::applies_all_four_files(&host, "vfat");
    resync::keep(&host);
    assert_eq!(
        host.cli("ssh debian@007 -- -i .ssh/id_ed25519 hostname")
            .ok(),
        "007\n"
    );
    host.cli("stop 007 --timeout 20m").ok();
}

fn debian_applies_its_seed() {
    let host = Host::stock();
    seed::applies_all_four_files(&host, "iso9660");
    let config = host.remote("007", "info").json()["config"].take();
    assert_eq!(
        [&config["disks"][1]["id"], &config["vsock"]["id"]],
        ["cloud-init", "odorobo-vsock"]
    );
    host.cli("stop 007 --timeout 20m").ok();
}

fn uefi_boots_a_qcow2_overlay() {
    enter_network(UPLINK);
    let host = Host::stock();
    host.write(
        "state/CLOUDHV.fd",
        std::fs::read(std::env::var("ODOROBO_TEST_FIRMWARE").unwrap()).unwrap(),
    );
    host.manifest("vm", &format!(
        "compute: {{vcpus: 1, memory_bytes: 1GiB}}\nboot: {{}}\nstorage: [{{id: root, uri: root.qcow2, base: {}, size: 4GiB}}]\n\
         networks: [{{id: lan, user: true}}]\ncloud_init: {{user_data: '#!/bin/true'}}\nvsock: {{agent: {{setup: true}}}}",
        guests::build("cloud").join("cloud.qcow2").display()
    ));
    host.cli("run --detach vm.yaml -- --landlock").ok();
    host.cli("wait vm --for agent --timeout 40m").ok();
    assert_eq!(
        host.exec(
            "vm",
            "ls -d /sys/firmware/efi; blockdev --getsize64 /dev/vda"
        ),
        "/sys/firmware/efi\n4294967296"
    );
    assert_has!(host.exec("vm", "ip -4 address"), "192.0.2.10/24");
}

fn passt_and_half_close_work_before_and_after_a_reboot() {
    enter_network(UPLINK);
    let (host, port) = (Host::stock(), serve("a package"));
    host.manifest(
        "vm",
        &format!(
            "{}networks: [{{id: lan, user: true, forward: [{{host: 8080, guest: 80}}]}}]\nvsock: {{}}",
            guests::busybox()
        ),
    );
    let _vmm = host.start("vm", "");
    let script = format!(
        "ip link set eth0 up; ip address add 192.0.2.10/24 dev eth0; ip route add default via 192.0.2.1
         echo forwarded >/tmp/index.html; httpd -h /tmp; wget -qO- http://198.51.100.1:{port}"
    );
    for _ in 0..2 {
        assert_eq!(host.shell("vm", &script), "a package");
        assert_has!(
            host.command("socat -t 60 - TCP:127.0.0.1:8080")
                .input("GET / HTTP/1.0\r\n\r\n")
                .ok(),
            "forwarded"
        );
        // The shell runs this only once its input has ended.
        assert_eq!(
            host.cli(&format!("connect vm {}", guests::SHELL_PORT))
                .input("trap 'echo ended' EXIT\n")
                .ok(),
            "ended\n"
        );
        host.order("vm", "vm.reboot");
    }
}

fn busybox_reads_each_seed_and_answers() {
    seed::reads_each_seed_and_answers(&Host::stock());
}
