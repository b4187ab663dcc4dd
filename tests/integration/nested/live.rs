//! `apply --live` on the stock VMM, judged from inside a Debian guest.

use serde_json::{Value, json};

use super::moves;
use crate::guest::keys;
use crate::rig::namespaces::enter_network;
use crate::rig::{Cmd, Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![[Nested, Debian, Native]
        debian_takes_each_change_and_keeps_it_over_a_reboot_and_a_restart,
        debian_keeps_its_changes_over_a_snapshot_and_a_migration,
    ]
}

/// Each bridge has an address of its own, by which the guest can tell which one its NIC `lan` is
/// on.
const BRIDGES: &str = "link add name br0 up type bridge
link add name br1 up type bridge vlan_filtering 1
address add 192.0.2.1/24 dev br0
address add 198.51.100.1/24 dev br1";

const LAN_MAC: &str = "02:00:00:00:00:01";
const WAN_MAC: &str = "02:00:00:00:00:02";
const WAN: &str = "  - {id: wan, bridge: br1, mac_address: '02:00:00:00:00:02'}\n";
const SPARE: &str = "  - {id: spare, uri: spare.qcow2, format: qcow2, size: 16MiB}\n";
const MIB: u64 = 1 << 20;

/// The guest leaves new memory offline, as some kernels do by default. With room for more vCPUs it
/// would also distrust the emulated TSC, and take much longer to boot.
fn start(host: &Host) {
    let key = host.ssh_key();
    let debian = guests::debian()
        .replace(
            "memory_bytes: 768MiB",
            "max_vcpus: 3, memory_bytes: 512MiB, max_memory_bytes: 1500MiB",
        )
        .replace("root=", "memhp_default_state=offline tsc=reliable root=");
    let lines = format!(
        r##"{debian}{SPARE}# more disks
networks:
  - {{id: lan, bridge: br0, mac_address: '{LAN_MAC}'}}
# more NICs
cloud_init:
  ssh_authorized_keys: [{key}]
  user_data: "#cloud-config\nssh_genkeytypes: [ed25519]"
  network_config: "config: disabled"
vsock: {{guest_cid: 77, agent: {{setup: true}}}}"##
    );
    host.manifest("vm", &lines);
    host.cli("run --detach vm.yaml").ok();
    host.await_cloud_init("vm");
}

#[track_caller]
fn apply(host: &Host, flags: &str) -> String {
    host.cli("apply vm --live --timeout 10m").words(flags).ok()
}

/// What the guest says that it has.
#[derive(Clone, Debug, PartialEq)]
struct Inside {
    vcpus: u32,
    /// `MemTotal`, to the nearest 128 MiB. The kernel keeps a little for itself.
    mebibytes: u64,
    /// Each disk's serial number and size in MiB, but for the root disk and the seed, sorted.
    disks: Vec<(String, u64)>,
    /// Each NIC's MAC address and name, sorted.
    nics: Vec<(String, String)>,
}

/// One command asks for all of it, since each takes seconds in a guest within a guest.
fn inside(host: &Host) -> Inside {
    let script =
        "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo; ip -json link; lsblk -bdnro SERIAL,SIZE";
    let output = host.exec("vm", script);
    let mut lines = output.lines();
    let vcpus = lines.next().unwrap().parse().unwrap();
    let kibibytes: u64 = lines.next().unwrap().parse().unwrap();

    let links: Vec<Value> = serde_json::from_str(lines.next().unwrap()).unwrap();
    let mut nics = Vec::new();
    for link in links.iter().filter(|link| link["ifname"] != "lo") {
        let text = |key: &str| link[key].as_str().unwrap().to_owned();
        nics.push((text("address"), text("ifname")));
    }
    let mut disks = Vec::new();
    for line in lines {
        let (serial, bytes) = line.split_once(' ').unwrap();
        if !["root", "cloud-init"].contains(&serial) {
            disks.push((serial.to_owned(), bytes.parse::<u64>().unwrap() / MIB));
        }
    }
    disks.sort();
    nics.sort();
    Inside {
        vcpus,
        mebibytes: (kibibytes / 1024).next_multiple_of(128),
        disks,
        nics,
    }
}

#[track_caller]
fn await_inside(host: &Host, expected: &Inside) {
    eventually(&format!("the guest has {expected:?}"), || {
        let found = inside(host);
        eprintln!("{found:?}");
        found == *expected
    });
}

/// Adds a vCPU, memory, a disk and a NIC, grows a disk, and returns what the guest then has.
fn add_one_of_each(host: &Host) -> Inside {
    let mut expected = inside(host);
    assert_eq!((expected.vcpus, expected.mebibytes), (1, 512));
    host.edit("vm.yaml", "{vcpus: 1", "{vcpus: 2");
    host.edit("vm.yaml", "memory_bytes: 512MiB", "memory_bytes: 768MiB");
    host.edit("vm.yaml", "size: 16MiB", "size: 48MiB");
    host.edit(
        "vm.yaml",
        "# more disks",
        "  - {id: data, uri: data.raw, size: 32MiB}",
    );
    host.edit("vm.yaml", "# more NICs\n", WAN);
    let output = apply(host, "");
    eprintln!("{output}");
    assert_has!(
        output,
        "the guest has 2 online",
        "the guest has 768 MiB",
        "growpart"
    );

    eventually("the guest has named its new NIC", || {
        inside(host)
            .nics
            .last()
            .is_some_and(|(mac, name)| mac == WAN_MAC && name.starts_with("en"))
    });
    expected.nics.extend(inside(host).nics.pop());
    expected.vcpus = 2;
    expected.mebibytes = 768;
    expected.disks = vec![("data".into(), 32), ("spare".into(), 48)];
    await_inside(host, &expected);
    assert_eq!(apply(host, ""), "vm is up to date\n");
    expected
}

fn unplug_the_spare_disk(host: &Host, expected: &mut Inside) {
    host.edit(
        "vm.yaml",
        &format!("  {}", SPARE.replace("16MiB", "48MiB")),
        "",
    );
    assert_has!(
        host.cli("apply vm --live").exits(3).text(),
        "takes --unplug"
    );
    assert_eq!(inside(host), *expected);
    assert_has!(apply(host, "--unplug"), "the guest has ejected it");
    expected.disks.pop();
    assert_eq!(inside(host), *expected);
    let image = host
        .command("qemu-img info --output=json spare.qcow2")
        .json();
    assert_eq!(image["virtual-size"], 48 * MIB);
}

fn reboot(host: &Host) {
    let boot_id = || {
        host.cli("exec vm --timeout 20 cat /proc/sys/kernel/random/boot_id")
            .run()
            .stdout
    };
    let before = boot_id();
    host.exec(
        "vm",
        "systemd-run --on-active=2 --timer-property=AccuracySec=1 systemctl reboot",
    );
    eventually("the guest has rebooted", || {
        let now = boot_id();
        !now.is_empty() && now != before
    });
    host.await_cloud_init("vm");
}

/// Whether the guest can reach the host at this address. Nothing listens on the port, so a refused
/// connection shows that it can.
fn reaches(host: &Host, address: &str) -> bool {
    let script =
        format!("ip neighbour flush all; socat - TCP:{address}:9,connect-timeout=8 2>&1 || true");
    host.exec("vm", &script).contains("Connection refused")
}

fn the_tap_moves_at_once(host: &Host, name: &str) {
    host.exec(
        "vm",
        &format!("ip link set {name} up; for net in 192.0.2 198.51.100; do ip address add $net.2/24 dev {name}; done"),
    );
    // Otherwise each bridge would answer for the other's address too.
    Cmd::new("sh")
        .arg("-c")
        .arg("echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore")
        .ok();
    let reached = || ["192.0.2.1", "198.51.100.1"].map(|address| reaches(host, address));
    assert_eq!(reached(), [true, false]);
    host.edit("vm.yaml", "bridge: br0", "bridge: br1");
    apply(host, "");
    assert_eq!(reached(), [false, true]);
    host.edit("vm.yaml", "lan, bridge: br1", "lan, vlan: 5, bridge: br1");
    assert_has!(apply(host, ""), "br1, in VLAN 5");
    assert_eq!(reached(), [false, false]);
    host.edit("vm.yaml", "vlan: 5, ", "");
    apply(host, "");
    assert_eq!(reached(), [false, true]);
}

fn debian_takes_each_change_and_keeps_it_over_a_reboot_and_a_restart() {
    enter_network(BRIDGES);
    let host = Host::stock();
    start(&host);
    let mut expected = add_one_of_each(&host);
    the_tap_moves_at_once(&host, &expected.nics[0].1);
    keys::replace_the_first_key(&host);
    unplug_the_spare_disk(&host, &mut expected);

    host.edit("vm.yaml", "size: 32MiB", "size: 64MiB");
    apply(&host, "");
    expected.disks = vec![("data".into(), 64)];
    await_inside(&host, &expected);

    reboot(&host);
    await_inside(&host, &expected);
    keys::assert_only_the_first_key_is_refused(&host);
    assert_eq!(apply(&host, ""), "vm is up to date\n");

    host.edit("vm.yaml", "{vcpus: 2", "{vcpus: 1");
    host.edit("vm.yaml", "memory_bytes: 768MiB", "memory_bytes: 640MiB");
    host.edit(
        "vm.yaml",
        &format!("    - {{id: lan, bridge: br1, mac_address: '{LAN_MAC}'}}\n"),
        "",
    );
    apply(&host, "--unplug");
    expected.vcpus = 1;
    expected.mebibytes = 640;
    expected.nics.remove(0);
    assert_eq!(inside(&host), expected);

    // Without its pin, the NIC would now be in the slot behind these disks.
    host.edit(
        "vm.yaml",
        "  - {id: data",
        "  - {id: logs, uri: logs.raw, size: 8MiB}\n    - {id: data",
    );
    host.cli("restart vm --timeout 10m").ok();
    host.await_cloud_init("vm");
    expected.disks.push(("logs".into(), 8));
    assert_eq!(inside(&host), expected);
    assert_eq!(
        host.exec("vm", "lsblk -dno SERIAL"),
        "root\nlogs\ndata\ncloud-init"
    );
}

fn debian_keeps_its_changes_over_a_snapshot_and_a_migration() {
    enter_network(BRIDGES);
    let mut source = Host::stock();
    let mut target = Host::stock();
    let _source_mounts = moves::give_a_private_run_folder(&mut source);
    let _target_mounts = moves::give_a_private_run_folder(&mut target);
    start(&source);
    let mut expected = add_one_of_each(&source);
    unplug_the_spare_disk(&source, &mut expected);

    moves::snapshot_and_stop(&source);
    moves::restore(&source);
    std::fs::remove_dir_all(source.path("snapshot")).unwrap();
    assert_eq!(inside(&source), expected);
    assert_eq!(apply(&source, ""), "vm is up to date\n");

    // The target's commands run in a network of their own from here on.
    enter_network(BRIDGES);
    std::os::unix::fs::symlink(source.path("vm.yaml"), target.path("vm.yaml")).unwrap();
    target
        .cli("run --detach vm.yaml -- --odorobo-incoming")
        .ok();
    moves::migrate(&source, &target);
    assert_eq!(inside(&target), expected);
    assert_eq!(target.observed("vm")["pending"], json!([]));

    // The target has never started this VM, and learns the NICs' slots from the guest.
    let nic_slots = || {
        let tree = &target.remote("vm", "info").json()["device_tree"];
        let address_of = |nic| {
            tree[format!("_virtio-pci-{nic}")]["pci_bdf"]
                .as_str()
                .map(str::to_owned)
        };
        ["lan", "wan"].map(|nic| address_of(nic).unwrap())
    };
    let before = nic_slots();
    target.cli("restart vm --force").ok();
    assert_eq!(nic_slots(), before);
    target.cli("stop --force vm").ok();
}
