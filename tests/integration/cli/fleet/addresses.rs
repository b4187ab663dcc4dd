//! `networks[].ip`: the network-config that it makes, and two VMs with one address.

use serde_json::{Value, json};

use super::folder::{statuses, write_fleet, write_vm};
use crate::cli::set_up::{ONE_BRIDGE, install_mock_passt};
use crate::rig::namespaces::enter_network;
use crate::rig::{Cmd, Host, Test, readers};

pub fn tests() -> Vec<Test> {
    tests![
        []
        pyyaml_reads_the_generated_network_config,
        one_address_clashes_only_on_one_bridge_and_vlan,
        apply_says_what_a_new_address_takes;
        [Root, Native]
        a_running_vm_keeps_others_from_its_address,
        sync_hands_an_address_on;
    ]
}

const ON_BRIDGE: &str = "networks: [{id: lan, bridge: br0}]\ncloud_init: {}";

fn with_address(address: &str) -> String {
    format!("networks: [{{id: lan, ip: {{addresses: ['{address}']}}}}]")
}

fn pyyaml_reads_the_generated_network_config() {
    const TO_JSON: &str =
        "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}
networks:
  - id: lan
    bridge: br0
    mac_address: 12:00:00:00:00:01
    ip: {addresses: [192.0.2.5/32, '2001:DB8:0::5/64'], gateways: [198.51.100.1, 'fe80::1'], search: [no]}
  - {id: b, bridge: br0, mac_address: '12:00:00:00:00:02', ip: {dhcp4: true, gateways: [10.0.0.1], nameservers: [10.0.0.2]}}
  - {id: c, bridge: br0, mac_address: '12:00:00:00:00:03'}");
    host.cli("seed vm.yaml -o seed").ok();
    let text = readers::extract(&host.path("seed"))
        .remove("network-config")
        .unwrap();
    let config: Value = Cmd::new("/usr/bin/python3")
        .arg("-c")
        .arg(TO_JSON)
        .input(text)
        .json();
    let expected = json!({"version": 2, "ethernets": {
        "nic120000000001": {
            "match": {"macaddress": "12:00:00:00:00:01"}, "dhcp4": false, "dhcp6": false,
            "addresses": ["192.0.2.5/32", "2001:db8::5/64"],
            "routes": [{"to": "0.0.0.0/0", "via": "198.51.100.1", "on-link": true}, {"to": "::/0", "via": "fe80::1"}],
            "nameservers": {"search": ["no"]},
        },
        "nic120000000002": {
            "match": {"macaddress": "12:00:00:00:00:02"}, "dhcp4": true, "dhcp6": false,
            "routes": [{"to": "0.0.0.0/0", "via": "10.0.0.1", "on-link": true, "metric": 2001}],
            "nameservers": {"addresses": ["10.0.0.2"]},
        },
        "nic120000000003": {"match": {"macaddress": "12:00:00:00:00:03"}, "dhcp4": true, "dhcp6": false},
    }});
    assert_eq!(config, expected);
}

fn one_address_clashes_only_on_one_bridge_and_vlan() {
    let host = Host::idle();
    write_fleet(&host, ON_BRIDGE, &[]);
    write_vm(&host, "a", &with_address("2001:db8::5/64"));
    for (other, clashes) in [
        ("", true),
        ("vlan: 1, ", true),
        ("vlan: 2, ", false),
        ("bridge: br1, ", false),
    ] {
        write_vm(
            &host,
            "b",
            &with_address("2001:db8:0:0::5/48").replace("ip:", &format!("{other}ip:")),
        );
        let output = host.cli("check --strict fleet").exits(i32::from(clashes));
        let warning = "the address 2001:db8::5 on br0 is also used at fleet/a.yaml:6";
        assert_eq!(output.stderr.contains(warning), clashes);
    }
    write_vm(&host, "b", &with_address("2001:db8::5/64"));
    assert_has!(
        host.cli("sync fleet").fails(),
        "error: fleet/b.yaml:6",
        "nothing was changed"
    );
}

fn apply_says_what_a_new_address_takes() {
    let host = Host::idle();
    install_mock_passt(&host);
    host.manifest(
        "vm",
        "networks: [{id: lan, user: true, ip: {addresses: [192.0.2.5/24]}}]
cloud_init: {on_change: reprovision, user_data: \"#cloud-config\\n{}\"}",
    );
    host.cli("run --detach vm.yaml").ok();
    let instance_id = host.observed("vm")["instance_id"].clone();
    assert!(instance_id.is_string());
    host.edit("vm.yaml", "192.0.2.5", "192.0.2.6");
    let output = host.cli("apply vm --live").exits(3).text();
    assert_has!(
        output,
        "reboot: nics: lan: `ip` changed",
        "repeats no first-boot work"
    );
    host.cli("apply vm --reboot=hard").ok();
    assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
    assert_eq!(host.observed("vm")["instance_id"], instance_id);

    host.edit("vm.yaml", "on_change: reprovision, ", "");
    host.edit("vm.yaml", "{}", "vendor_data: {enabled: false}");
    host.cli("apply vm --reboot=hard").ok();
    host.edit("vm.yaml", "192.0.2.6", "192.0.2.7");
    assert_has!(
        host.cli("apply vm").exits(3).text(),
        "skip the new addresses, because user-data turns vendor-data off"
    );
}

fn a_running_vm_keeps_others_from_its_address() {
    enter_network(ONE_BRIDGE);
    let host = Host::idle();
    write_fleet(&host, ON_BRIDGE, &[]);
    write_vm(&host, "a", &with_address("192.0.2.5/24"));
    write_vm(&host, "b", &with_address("192.0.2.5/24"));
    host.cli("run --detach fleet/a.yaml").ok();
    let run_b = || host.cli("run --detach fleet/b.yaml");
    assert_has!(
        run_b().fails(),
        "b.yaml:6:",
        "the VM a (",
        "has the address 192.0.2.5 on br0 too"
    );
    assert_has!(
        host.cli("sync fleet/b.yaml").fails(),
        "b: failed",
        "192.0.2.5"
    );

    host.edit("fleet/a.yaml", "192.0.2.5", "192.0.2.6");
    host.cli("apply a").exits(3);
    assert_has!(run_b().fails(), "until its guest reboots");
    host.cli("apply a --reboot=hard").ok();
    run_b().ok();

    host.edit("fleet/b.yaml", "192.0.2.5", "192.0.2.6");
    assert_has!(host.cli("apply b").fails(), "192.0.2.6");
    assert_has!(host.cli("restart b").fails(), "b has been left running");
    host.cli("stop a").ok();
    assert_has!(
        host.cli("restart b").exits(0).stderr,
        "warning: ",
        "192.0.2.6"
    );
}

fn sync_hands_an_address_on() {
    enter_network(ONE_BRIDGE);
    let host = Host::idle();
    write_fleet(&host, ON_BRIDGE, &[]);
    write_vm(&host, "a", &with_address("192.0.2.5/24"));
    host.cli("sync fleet").ok();
    host.command("rm fleet/a.yaml").ok();
    write_vm(&host, "b", &with_address("192.0.2.5/24"));
    assert_has!(host.cli("sync fleet").fails(), "the VM a (");
    host.cli("sync fleet --prune --dry-run").exits(3);
    host.cli("sync fleet --prune").ok();
    assert_eq!(statuses(&host), "b running");
}
