//! Taps and passt. Each test has a network namespace of its own, and asks `ip` what is in it.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use super::inspect::assert_no_runtime_files;
use crate::rig::namespaces::{UPLINK, enter_network};
use crate::rig::{Cmd, Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![
        [Root, Native]
        taps_are_put_right_at_each_start_and_go_with_rm,
        a_tap_that_is_not_ours_is_never_removed,
        a_network_that_cannot_be_had_leaves_nothing_half_made,
        a_failed_start_leaves_the_users_tap_as_it_was,
        passt_ends_with_the_vmm;
        [OwnKernel] a_vlan_is_set_changed_and_dropped
    ]
}

const BRIDGES: &str = "link add name br0 up mtu 9000 type bridge\nlink add name br1 up type bridge";

/// The bridge and the MTU of each tap, such as `br0 9000`. A tap on no bridge has `-`.
fn taps() -> Vec<String> {
    let links = Cmd::new("ip").words("-json link show type tun").json();
    let mut taps = Vec::new();
    for link in links.as_array().unwrap() {
        // `ip` may print an empty object for a link of another type.
        if link["ifname"].is_string() {
            let bridge = link["master"].as_str().unwrap_or("-");
            taps.push(format!("{bridge} {}", link["mtu"]));
        }
    }
    taps
}

#[track_caller]
fn assert_no_taps() {
    let taps = taps();
    assert!(taps.is_empty(), "{taps:?}");
}

/// The name of the tap for the first NIC of `vm.yaml`.
fn first_tap_name(host: &Host) -> String {
    let plan = host.cli("plan --json vm.yaml").json();
    plan["net"][0]["tap"].as_str().unwrap().to_owned()
}

fn taps_are_put_right_at_each_start_and_go_with_rm() {
    enter_network(BRIDGES);
    let host = Host::idle();
    host.manifest(
        "vm",
        "networks: [{id: a, bridge: br0}, {id: a, bridge: br1, mtu: 1400}, {id: b}]",
    );
    for _ in 0..2 {
        host.register("vm").ok();
        assert_eq!(taps(), ["br0 9000", "br1 1400", "- 1500"]);
    }

    // The next start must undo these changes to the first tap, and remove the third.
    let first = first_tap_name(&host);
    Cmd::new("ip")
        .words(&format!("link set {first} down master br1 mtu 1300"))
        .ok();
    Cmd::new("ip").words("link set br0 mtu 9000").ok();

    host.edit("vm.yaml", ", {id: b}", "");
    let vmm = host.start("vm", "");
    assert_eq!(taps(), ["br0 9000", "br1 1400"]);
    assert_has!(Cmd::new("ip").words("link show").arg(&first).ok(), ",UP>");
    host.edit("vm.yaml", "br0", "br1");
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "restart required: nics: a NIC's bridge"
    );
    drop(vmm);
    host.cli("rm vm").ok();
    assert_no_taps();
}

fn a_tap_that_is_not_ours_is_never_removed() {
    enter_network(&format!(
        "{BRIDGES}\ntuntap add theirs mode tap\nlink set theirs master br1"
    ));
    let host = Host::idle();
    host.manifest(
        "vm",
        "networks: [{id: a, tap: theirs}, {id: b, tap: named}]",
    );
    host.register("vm").ok();
    assert_eq!(taps(), ["br1 1500", "- 1500"]);
    host.manifest("other", "networks: [{id: a, tap: named}]");
    assert_has!(
        host.register("other").fails(),
        "the interface named belongs to the VM"
    );
    host.cli("rm vm").ok();
    assert_eq!(taps(), ["br1 1500"]);

    host.manifest("vm", "networks: [{id: a}]");
    let name = first_tap_name(&host);
    Cmd::new("ip")
        .words(&format!("tuntap add {name} mode tap"))
        .ok();
    assert_has!(
        host.register("vm").fails(),
        "exists, and is not a tap of this VM's"
    );
    assert_eq!(taps(), ["br1 1500", "- 1500"]);
}

fn a_network_that_cannot_be_had_leaves_nothing_half_made() {
    enter_network(BRIDGES);
    let mut host = Host::idle();
    let assert_refused = |host: &Host, nic: &str, expected: &str| {
        host.manifest(
            "vm",
            &format!("networks: [{{id: a, bridge: br0}}, {{id: b, {nic}}}]\nvsock: {{}}"),
        );
        assert_has!(host.register("vm").fails(), expected);
        assert_no_taps();
        assert_eq!(host.cli("list --json").ok(), "[]\n");
    };
    assert_refused(
        &host,
        "bridge: br9",
        "networks[1]: the bridge br9 does not exist",
    );
    assert_refused(&host, "bridge: lo", "is not a Linux bridge");
    assert_refused(&host, "bridge: br1, vlan: 5", "is not VLAN aware");
    assert_refused(&host, "bridge: br1, mtu: 9000", "has an MTU of only 1500");
    assert_refused(&host, "tap: br1", "is not a tap of this VM's");
    host.become_user();
    assert_refused(&host, "bridge: br1", "taps need root or CAP_NET_ADMIN");
}

fn a_failed_start_leaves_the_users_tap_as_it_was() {
    enter_network(&format!(
        "{BRIDGES}\ntuntap add theirs mode tap\nlink set theirs mtu 1400 master br1"
    ));
    let host = Host::idle();
    let settings = || {
        let link = &Cmd::new("ip").words("-json link show theirs").json()[0];
        json!([link["master"], link["mtu"], link["flags"]])
    };
    let before = settings();
    // The first fails before it changes the tap, and the second after.
    for nic in ["bridge: br1, mtu: 9000", "bridge: br0"] {
        host.manifest("vm", &format!("networks: [{{id: a, tap: theirs, {nic}}}]"));
        host.cli("run -d vm.yaml")
            .env("ODOROBO_VMM", "/bin/false")
            .fails();
        assert_eq!(settings(), before);
    }
}

fn a_vlan_is_set_changed_and_dropped() {
    enter_network("link add name br0 up type bridge vlan_filtering 1");
    let host = Host::idle();
    for (vlan, expected) in [("vlan: 5", 5), ("vlan: 4094", 4094), ("", 1)] {
        host.manifest(
            "vm",
            &format!("networks: [{{id: a, bridge: br0, tap: port, {vlan}}}]"),
        );
        host.register("vm").ok();
        let vlans = &Cmd::new("bridge").words("-json vlan show dev port").json()[0]["vlans"];
        assert_eq!(
            vlans,
            &json!([{"vlan": expected, "flags": ["PVID", "Egress Untagged"]}])
        );
    }

    // A failed start puts back the VLANs that the tap had, and `apply` those that it has lost.
    let bridge = |words: &str| Cmd::new("bridge").words(words).ok();
    bridge("vlan add dev port vid 30");
    let before = bridge("vlan show dev port");
    host.edit("vm.yaml", "tap: port", "tap: port, vlan: 7");
    host.cli("run -d vm.yaml")
        .env("ODOROBO_VMM", "/bin/false")
        .fails();
    assert_eq!(bridge("vlan show dev port"), before);

    let _vmm = host.start("vm", "");
    assert_has!(host.cli("apply vm.yaml").ok(), "up to date");
    bridge("vlan delete dev port vid 7");
    assert_has!(host.cli("apply vm.yaml").ok(), "repaired: the tap port");
    assert_has!(bridge("vlan show dev port"), "7 PVID");
}

fn passt_ends_with_the_vmm() {
    let passt = guests::build("passt").join("passt");
    enter_network(UPLINK);
    let host = Host::idle();
    host.manifest(
        "vm",
        "networks: [{id: a, user: true, forward: [{host: 8080, guest: 80}]}]",
    );
    std::os::unix::fs::symlink(passt, host.path("bin/passt")).unwrap();
    let vmm = host.start("vm", "");
    // passt listens on the loopback address, and on no other.
    let error = TcpListener::bind("127.0.0.1:8080").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    TcpListener::bind("192.0.2.10:8080").unwrap();
    // passt is the VMM's child. This limit keeps its log from filling the runtime folder.
    let pid = vmm.0.id();
    let passt = host.read(&format!("/proc/{pid}/task/{pid}/children"));
    let limits = host.read(&format!("/proc/{}/limits", passt.trim()));
    let file_size = limits
        .lines()
        .find(|line| line.starts_with("Max file size"));
    assert_has!(file_size.unwrap(), " 32768 ");
    drop(vmm);
    eventually("passt has let go of its port", || {
        TcpListener::bind("127.0.0.1:8080").is_ok()
    });

    let _taken = TcpListener::bind("127.0.0.1:8081").unwrap();
    host.edit("vm.yaml", "8080", "8081");
    assert_has!(host.register("vm").fails(), "passt did not start", "8081");
    host.cli("rm vm").ok();
    assert_no_runtime_files(&host);
}
