//! Taps and passt, each test in a network namespace of its own, with `ip` as the judge.

use std::net::TcpListener;

use serde_json::Value;

use crate::rig::namespaces::{UPLINK, enter_network};
use crate::rig::{Cmd, Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![
        [Root, Native]
        taps_are_put_right_at_each_start_and_go_with_rm,
        a_tap_that_is_not_ours_is_never_removed,
        a_network_that_cannot_be_had_leaves_nothing_half_made,
        passt_ends_with_the_vmm;
        [OwnKernel] a_vlan_is_set_changed_and_dropped
    ]
}

const BRIDGES: &str = "link add name br0 up mtu 9000 type bridge\nlink add name br1 up type bridge";

fn taps() -> Vec<Value> {
    serde_json::from_str(&Cmd::new("ip").words("-json link show type tun").ok()).unwrap()
}

fn summary() -> Vec<String> {
    let is_tap = |tap: &&Value| tap["ifname"].is_string();
    taps()
        .iter()
        .filter(is_tap)
        .map(|tap| format!("{} {}", tap["master"].as_str().unwrap_or("-"), tap["mtu"]))
        .collect()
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
        assert_eq!(summary(), ["br0 9000", "br1 1400", "- 1500"]);
    }
    let first = host.cli("plan --json vm.yaml").json()["net"][0]["tap"]
        .as_str()
        .unwrap()
        .to_owned();
    Cmd::new("ip")
        .words(&format!("link set {first} down master br1 mtu 1300"))
        .ok();
    Cmd::new("ip").words("link set br0 mtu 9000").ok();

    host.edit("vm.yaml", ", {id: b}", "");
    let vmm = host.start("vm", "");
    assert_eq!(summary(), ["br0 9000", "br1 1400"]);
    assert_has!(Cmd::new("ip").words("link show").arg(&first).ok(), ",UP>");
    host.edit("vm.yaml", "br0", "br1");
    assert_has!(
        host.cli("apply vm.yaml").exits(3).text(),
        "restart required: nics: a NIC's bridge"
    );
    drop(vmm);
    host.cli("rm vm").ok();
    assert_eq!(summary(), [""; 0]);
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
    assert_eq!(summary(), ["br1 1500", "- 1500"]);
    host.manifest("other", "networks: [{id: a, tap: named}]");
    assert_has!(
        host.register("other").fails(),
        "the interface named belongs to the VM"
    );
    host.cli("rm vm").ok();
    assert_eq!(summary(), ["br1 1500"]);

    host.manifest("vm", "networks: [{id: a}]");
    let name = host.cli("plan --json vm.yaml").json()["net"][0]["tap"]
        .as_str()
        .unwrap()
        .to_owned();
    Cmd::new("ip")
        .words(&format!("tuntap add {name} mode tap"))
        .ok();
    assert_has!(
        host.register("vm").fails(),
        "exists, and is not a tap of this VM's"
    );
    assert_eq!(summary(), ["br1 1500", "- 1500"]);
}

fn a_network_that_cannot_be_had_leaves_nothing_half_made() {
    enter_network(BRIDGES);
    let mut host = Host::idle();
    let refuses = |host: &Host, nic: &str, expected: &str| {
        host.manifest(
            "vm",
            &format!("networks: [{{id: a, bridge: br0}}, {{id: b, {nic}}}]\nvsock: {{}}"),
        );
        assert_has!(host.register("vm").fails(), expected);
        assert_eq!(
            (summary().len(), host.cli("list --json").ok().as_str()),
            (0, "[]\n")
        );
    };
    refuses(
        &host,
        "bridge: br9",
        "networks[1]: the bridge br9 does not exist",
    );
    refuses(&host, "bridge: lo", "is not a Linux bridge");
    refuses(&host, "bridge: br1, vlan: 5", "is not VLAN aware");
    refuses(&host, "bridge: br1, mtu: 9000", "has an MTU of only 1500");
    refuses(&host, "tap: br1", "is not a tap of this VM's");
    host.become_user();
    refuses(&host, "bridge: br1", "taps need root or CAP_NET_ADMIN");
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
            &serde_json::json!([{"vlan": expected, "flags": ["PVID", "Egress Untagged"]}])
        );
    }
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
    assert!(
        TcpListener::bind("127.0.0.1:8080")
            .is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
            && TcpListener::bind("192.0.2.10:8080").is_ok()
    );
    drop(vmm);
    eventually("passt has let go of its port", || {
        TcpListener::bind("127.0.0.1:8080").is_ok()
    });

    let _taken = TcpListener::bind("127.0.0.1:8081").unwrap();
    host.edit("vm.yaml", "8080", "8081");
    assert_has!(host.register("vm").fails(), "passt did not start", "8081");
    host.cli("rm vm").ok();
    assert_eq!(
        crate::rig::files_below(host.runtime()),
        [host.runtime().join("sockets.lock")]
    );
}
