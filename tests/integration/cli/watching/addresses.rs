//! A VM's addresses, from its manifest and from its guest.

use std::io::Write;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::cli::mock;
use crate::cli::set_up::ONE_BRIDGE;
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native] addresses_come_from_the_manifest_or_from_a_guest_that_is_not_waited_for]
}

const MANIFEST: &str = "\
cloud_init: {}
vsock: {agent: {}}
networks:
  - {id: fixed, bridge: br0, ip: {addresses: [192.0.2.11/24]}}
  - {id: leased, bridge: br0, mac_address: '02:00:00:00:00:0a', ip: {dhcp4: true}}";

fn listed(host: &Host) -> Value {
    host.cli("list --json").json()[0]["observed"]["addresses"].clone()
}

fn addresses_come_from_the_manifest_or_from_a_guest_that_is_not_waited_for() {
    enter_network(ONE_BRIDGE);
    let host = Host::idle();
    host.manifest("vm", MANIFEST);
    host.cli("run --detach vm.yaml").ok();
    let socket = host.socket("vm", "vsock");
    // The stand-in's vsock socket takes connections and never answers.
    assert_eq!(listed(&host), json!(["192.0.2.11"]));

    let (sender, requests) = mpsc::channel();
    let agent = mock::agent(&socket, move |request, mut client| {
        sender.send(request["execute"].clone()).unwrap();
        let nic = json!({
            "hardware-address": "02:00:00:00:00:0a",
            "ip-addresses": [{"ip-address": "fe80::1"}, {"ip-address": "198.51.100.7"}],
        });
        writeln!(client, "{}", json!({"return": [nic]}))
    });
    host.cli("list").ok();
    host.cli("info vm --field observed.status").ok();
    assert!(requests.try_recv().is_err());

    let text = host.cli("info vm").ok();
    assert_has!(
        text,
        "198.51.100.7",
        "leased: 02:00:00:00:00:0a, tap ",
        "bridge br0"
    );
    assert_eq!(requests.try_recv().unwrap(), "guest-network-get-interfaces");
    assert_eq!(listed(&host), json!(["192.0.2.11", "198.51.100.7"]));
    assert!(requests.try_recv().is_err());

    drop(agent);
    host.cli("stop --force vm").ok();
    assert_eq!(listed(&host), json!(["192.0.2.11"]));
    host.cli("run --detach vm.yaml").ok();
    assert_eq!(listed(&host), json!(["192.0.2.11"]));
}
