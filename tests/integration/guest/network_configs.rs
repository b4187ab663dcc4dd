//! Compares our verdicts on network-config with those of cloud-init and netplan in a guest.

use serde_json::{Value, json};

use crate::rig::{Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![[Slow, Native] only_what_the_guest_cannot_parse_is_an_error]
}

/// A Python program that is given a JSON list of configs. For each it prints whether cloud-init's
/// own parser takes it, and whether netplan's does, or `null` if netplan is not given it as it is.
const ASK_THE_GUEST: &str = r#"
import json, logging, sys, netplan, yaml
from cloudinit.net import network_state

def passes(parse, config):
    try:
        parse(config)
    except Exception:
        return False
    return True

def parse_with_netplan(config):
    parser = netplan.Parser()
    with open("/run/config.yaml", "w") as file:
        yaml.safe_dump({"network": config}, file)
    parser.load_yaml("/run/config.yaml")
    netplan.State().import_parser_results(parser)

logging.disable()
verdicts = []
for text in json.loads(sys.argv[1]):
    # Each parser gets its own copy, in case one changes it.
    by_cloud_init = passes(network_state.parse_net_config_data, yaml.safe_load(text))
    config = yaml.safe_load(text)
    by_netplan = passes(parse_with_netplan, config) if config["version"] == 2 else None
    verdicts.append([by_cloud_init, by_netplan])
print(json.dumps(verdicts))
"#;

/// What may follow `version: 2`.
const SECTIONS: [&str; 14] = [
    "ethernets: {}",
    "ethernets: ",
    "ethernets: []",
    "ethernets: {eth0: }",
    "ethernets: {eth0: {}}",
    "ethernets: {dhcp4: true}",
    "ethernet: {eth0: {}}",
    "bonds: ",
    "wifis: ",
    "vlans: {v: {id: 5}}",
    "ethernets: {eth0: {}}, vlans: {v: {id: 5, link: eth0}}",
    "ethernets: {eth0: {}}, bonds: {b: {interfaces: [eth0], parameters: }}",
    "ethernets: {eth0: {}}, bonds: {b: {interfaces: [eth0], parameters: {mood: a}}}",
    "ethernets: {eth0: {}}, bridges: {b: {interfaces: [eth0], parameters: {stp: false}}}",
];

/// The settings of a NIC in version 2.
const NIC_SETTINGS: [&str; 30] = [
    "dhcp4: true",
    "dhcp4: maybe",
    "dhcp: true",
    "match: ",
    "match: eth0",
    "set-name: lan",
    "mtu: large",
    "addresses: ",
    "addresses: []",
    "addresses: 192.0.2.7/24",
    "addresses: [192.0.2.7/24, '2001:db8::7/64']",
    "addresses: [192.0.2.7]",
    "addresses: [192.0.2.7/33]",
    "addresses: [192.0.2.256/24]",
    "addresses: [192.0.2.7/255.255.255.0]",
    "addresses: [192.0.2.7/24], gateway4: 192.0.2.1/24",
    "nameservers: ",
    "nameservers: [192.0.2.1]",
    "nameservers: {addresses: [192.0.2.1], search: [a]}",
    "nameservers: {addresses: 192.0.2.1}",
    "routes: ",
    "routes: {to: 0.0.0.0/0, via: 192.0.2.1}",
    "routes: [{to: 0.0.0.0/0, via: 192.0.2.1}]",
    "routes: [{to: default, via: nowhere}]",
    "routes: [{to: nowhere, via: 192.0.2.1}]",
    "routes: [{to: default}]",
    "routes: [{via: 192.0.2.1}]",
    "routes: [{to: 10.0.0.0/40, via: 192.0.2.1}]",
    "routes: [{to: 10.0.0.0/8, via: 192.0.2.1, metric: low}]",
    "routes: [{to: 10.0.0.0/8, gateway: 192.0.2.1}]",
];

/// The entries of version 1's `config`.
const ENTRIES: [&str; 7] = [
    "{name: eth0}",
    "{type: physic, name: eth0}",
    "{type: physical, name: eth0, subnets: }",
    "{type: physical, name: eth0, subnets: {type: dhcp}}",
    "{type: nameserver, address: [192.0.2.1]}",
    "{type: nameserver, address: [192.0.2.1], interface: eth9}",
    "{type: route, destination: 10.0.0.0/40, gateway: 192.0.2.1}",
];

/// The subnets of a NIC in version 1.
const SUBNETS: [&str; 11] = [
    "dhcp",
    "{type: dhcp}",
    "{address: 192.0.2.7/24}",
    "{type: static}",
    "{type: static, address: 192.0.2.7/24, gateway: 192.0.2.1}",
    "{type: static, address: 192.0.2.7, netmask: 255.255.255.0}",
    "{type: static, address: 192.0.2.7, netmask: 255.0.255.0}",
    "{type: static, address: 192.0.2.777/24}",
    "{type: dhcp, routes: }",
    "{type: dhcp, routes: [{gateway: 192.0.2.1}]}",
    "{type: dhcp, routes: [{network: 10.0.0.0/8, gateway: 192.0.2.1}]}",
];

fn configs() -> Vec<String> {
    let version_2 = |sections: &str| format!("{{version: 2, {sections}}}");
    let version_1 = |entry: &str| format!("{{version: 1, config: [{entry}]}}");
    let mut configs = Vec::from(SECTIONS.map(version_2));
    for settings in NIC_SETTINGS {
        configs.push(version_2(&format!("ethernets: {{eth0: {{{settings}}}}}")));
    }
    configs.extend(ENTRIES.map(version_1));
    for subnet in SUBNETS {
        let nic = format!("{{type: physical, name: eth0, subnets: [{subnet}]}}");
        configs.push(version_1(&nic));
    }
    configs
}

fn only_what_the_guest_cannot_parse_is_an_error() {
    let host = Host::qemu();
    let configs = configs();
    host.manifest("vm", &guests::stock("stock-13", ""));
    let answer = host
        .cli("try vm.yaml --timeout 40m -- python3 -c")
        .arg(ASK_THE_GUEST)
        .arg(json!(configs).to_string())
        .ok();
    let verdicts: Vec<(bool, Option<bool>)> = serde_json::from_str(&answer).unwrap();
    assert_eq!(verdicts.len(), configs.len());

    host.manifest(
        "other",
        "networks: [{id: a, bridge: br0}]\ncloud_init: {network_config: {file: network}}",
    );
    let mut disagreements = Vec::new();
    for (config, (by_cloud_init, by_netplan)) in configs.iter().zip(verdicts) {
        host.write("network", config);
        let output = host.cli("check --json other.yaml").run();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let findings = &report[0]["findings"];
        let agrees = match (by_cloud_init, by_netplan) {
            (false, None | Some(false)) => !output.succeeded(),
            (true, None | Some(true)) => output.succeeded(),
            // It works on some images only, which is worth a warning.
            _ => output.succeeded() && !findings[0].is_null(),
        };
        if !agrees {
            disagreements.push(format!(
                "{config}: cloud-init {by_cloud_init}, netplan {by_netplan:?}, ours {findings}"
            ));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
