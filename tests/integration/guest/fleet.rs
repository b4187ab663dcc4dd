//! A folder of real guests on a bridge: their addresses, a roll, a roll that stops, and a prune.

use std::io::Read;
use std::net::{IpAddr, TcpStream};
use std::time::Duration;

use crate::rig::image_server::ImageServer;
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![
        [Slow, Root, Native]
        a_folder_comes_up_rolls_and_is_pruned,
        ip_reaches_a_debian_12_that_had_none,
        ip_reaches_a_debian_13_that_had_none;
    ]
}

const BRIDGE: &str = "link add name br0 up type bridge
address add 192.0.2.1/24 dev br0
address add 2001:db8::1/64 dev br0 nodad";

const SHARED: &str = r#"
networks:
  - id: lan
    bridge: br0
    ip: {gateways: [192.0.2.1, "2001:db8::1"], nameservers: [192.0.2.53], search: [example.org]}
cloud_init:
  ssh_authorized_keys: [{file: team.pub}]
  merge: append
  user_data: |
    #cloud-config
    ssh_genkeytypes: [ed25519]
    ssh_pwauth: true
    bootcmd: [touch /run/one]
    runcmd: [echo shared >>/root/order]
vsock: {agent: {builtin: true}}"#;

const SYNC: &str = "sync fleet --timeout 20m";

fn a_folder_comes_up_rolls_and_is_pruned() {
    let lines = guests::stock("stock-13", "");
    enter_network(BRIDGE);
    let host = Host::qemu();
    let image = guests::build("stock-13").join("stock-13/root.img");
    host.command("qemu-img convert -O qcow2")
        .arg(&image)
        .arg("image")
        .ok();
    let server = ImageServer::of(&host.path("image"));
    let on_file = format!("uri: root.qcow2, base: {}", image.display());
    let lines = lines.replace(&on_file, &format!("base: {}", server.base())) + SHARED;
    host.write(
        "fleet/shared/base.yaml",
        format!("desired:\n  {}\n", lines.replace('\n', "\n  ")),
    );
    host.write("fleet/shared/team.pub", host.ssh_key());
    write_vm(&host, 1);
    write_vm(&host, 2);

    the_guests_come_up_with_their_addresses(&host);
    assert_eq!(server.take_requests(), [0]);
    a_shared_edit_and_a_new_address_roll_through(&host);
    a_roll_stops_at_a_guest_whose_cloud_init_fails(&host);
    a_vm_is_pruned(&host);
}

fn write_vm(host: &Host, number: u8) {
    let manifest = format!(
        r##"api_version: 1
extends: shared/base.yaml
desired:
  metadata: {{name: web{number}}}
  networks: [{{id: lan, ip: {{addresses: [192.0.2.1{number}/24, "2001:db8::1{number}/64"]}}}}]
  cloud_init:
    user_data: "#cloud-config\nssh_pwauth: false\nruncmd: [echo own >>/root/order]"
"##
    );
    host.write(&format!("fleet/web{number}.yaml"), manifest);
}

fn the_guests_come_up_with_their_addresses(host: &Host) {
    assert_has!(host.cli(SYNC).ok(), "web1: started", "web2: started");
    for number in [1, 2] {
        host.await_cloud_init(&format!("web{number}"));
        assert_sshd_answers(&format!("192.0.2.1{number}"));
        assert_sshd_answers(&format!("2001:db8::1{number}"));
    }
    assert_has!(
        host.exec(
            "web1",
            "ip route; ip -6 route; cat /run/systemd/netif/links/*"
        ),
        "default via 192.0.2.1 ",
        "default via 2001:db8::1 ",
        "DNS=192.0.2.53",
        "DOMAINS=example.org"
    );
    // Under `merge: append` the lists add up in order, and the later part's other values win.
    assert_eq!(host.exec("web1", "cat /root/order"), "shared\nown");
    assert_has!(host.exec("web1", "sshd -T"), "passwordauthentication no");
    assert_has!(
        host.exec("web1", "cat /home/*/.ssh/authorized_keys"),
        host.read("fleet/shared/team.pub")
    );
    assert_eq!(host.cli(SYNC).ok(), "2 VMs: 2 unchanged\n");
}

fn a_shared_edit_and_a_new_address_roll_through(host: &Host) {
    let host_key = || host.exec("web1", "cat /etc/ssh/ssh_host_ed25519_key.pub");
    let old_key = host_key();
    host.edit("fleet/shared/base.yaml", "/run/one", "/run/two");
    host.edit("fleet/web1.yaml", "192.0.2.11", "192.0.2.21");
    assert_has!(
        host.cli(SYNC).exits(3).text(),
        "lan: `ip` changed",
        "sync --restart"
    );
    assert_sshd_answers("192.0.2.11");

    assert_has!(
        host.cli(SYNC).arg("--restart").ok(),
        "web1: rebooted",
        "web2: rebooted"
    );
    for vm in ["web1", "web2"] {
        assert_eq!(
            host.exec(vm, "ls /run/two; cat /root/order"),
            "/run/two\nshared\nown"
        );
    }
    assert_sshd_answers("192.0.2.21");
    assert!(!host.exec("web1", "ip address").contains("192.0.2.11"));
    assert_eq!(host_key(), old_key);
}

fn a_roll_stops_at_a_guest_whose_cloud_init_fails(host: &Host) {
    let boot_of = |vm| host.exec(vm, "cat /proc/sys/kernel/random/boot_id");
    let second_boot = boot_of("web2");
    host.edit("fleet/shared/base.yaml", "touch /run/two", "exit 1");
    // The second run is that of a timer, which must not go on to the next guest.
    for _ in 0..2 {
        let output = host.cli(SYNC).arg("--restart").fails();
        assert_has!(
            output,
            "web1: failed",
            "bootcmd",
            "the roll has stopped at web1"
        );
    }

    host.edit("fleet/shared/base.yaml", "exit 1", "touch /run/two");
    assert_has!(host.cli(SYNC).arg("--restart").ok(), "web1: rebooted");
    assert_eq!(boot_of("web2"), second_boot);
}

fn a_vm_is_pruned(host: &Host) {
    let disk = host.cli("info web2 --field desired.storage.0.uri").ok();
    host.command("rm fleet/web2.yaml").ok();
    assert_has!(host.cli(SYNC).arg("--prune").ok(), "web2: pruned");
    assert_has!(host.cli("info web2").fails(), "there is no VM web2");
    host.command("qemu-img check")
        .arg(disk.trim().trim_start_matches("file://"))
        .ok();
    let ports = host.command("ip -o link show master br0").ok();
    assert_eq!(ports.lines().count(), 1);
    assert_sshd_answers("192.0.2.21");
}

fn ip_reaches_a_debian_12_that_had_none() {
    ip_reaches_a_guest_that_had_none("stock-12");
}

fn ip_reaches_a_debian_13_that_had_none() {
    ip_reaches_a_guest_that_had_none("stock-13");
}

/// A guest that started with a hand-written network-config gets an address from `ip`, and then goes
/// back. One reboot must be enough each time, although the guest's cloud-init was not set up to
/// apply network-config again.
fn ip_reaches_a_guest_that_had_none(kind: &str) {
    const BY_HAND: &str = r#"network_config: "{version: 2, ethernets: {lan: {match: {driver: virtio_net}, addresses: [192.0.2.10/24]}}}","#;
    let lines = guests::stock(kind, "");
    enter_network(BRIDGE);
    let host = Host::qemu();
    let rest = format!(
        r##"networks: [{{id: lan, bridge: br0}}]
cloud_init: {{{BY_HAND} user_data: "#cloud-config\nlocale: false\nssh_genkeytypes: [ed25519]\nruncmd: [echo ran >>/root/runs]"}}
vsock: {{agent: {{builtin: true}}}}"##
    );
    host.manifest("vm", &(lines + &rest));
    host.cli("run --detach vm.yaml").ok();
    host.await_cloud_init("vm");
    assert_sshd_answers("192.0.2.10");

    let reboot_and_expect = |address: &str, old_address: &str| {
        assert_has!(
            host.cli("apply vm --reboot --timeout 20m").ok(),
            "new network settings"
        );
        host.await_cloud_init("vm");
        assert_sshd_answers(address);
        assert!(!host.exec("vm", "ip address").contains(old_address));
        assert_eq!(host.exec("vm", "cat /root/runs"), "ran");
    };
    host.edit("vm.yaml", BY_HAND, "");
    host.edit(
        "vm.yaml",
        "bridge: br0",
        "bridge: br0, ip: {addresses: [192.0.2.11/24]}",
    );
    reboot_and_expect("192.0.2.11", "192.0.2.10");

    host.edit("vm.yaml", ", ip: {addresses: [192.0.2.11/24]}", "");
    host.edit(
        "vm.yaml",
        "cloud_init: {",
        &format!("cloud_init: {{{BY_HAND}"),
    );
    reboot_and_expect("192.0.2.10", "192.0.2.11");
}

fn assert_sshd_answers(address: &str) {
    let address: IpAddr = address.parse().unwrap();
    let greeting = || -> std::io::Result<[u8; 4]> {
        let mut stream = TcpStream::connect_timeout(&(address, 22).into(), Duration::from_secs(5))?;
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        let mut start = [0; 4];
        stream.read_exact(&mut start)?;
        Ok(start)
    };
    eventually(&format!("sshd answers at {address}"), || {
        greeting().is_ok_and(|start| &start == b"SSH-")
    });
}
