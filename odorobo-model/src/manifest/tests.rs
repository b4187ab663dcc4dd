//! Tests of whole manifests: what is read, what is derived, and what is refused.

use serde_json::json;

use super::Manifest;
use crate::testing::{ID, assert_round_trips, findings, from_yaml, vm_from, vm_with};

/// A manifest that gives every field. It need not keep the rules between fields.
const EVERY_FIELD: &str = r##"
api_version: 1
id: 01J8ZQ4M7T3V9XKD2B6RN5WC0H
desired:
  metadata: {name: "null", labels: {"<<": "no"}, annotations: {"a.b": ""}}
  compute: {vcpus: 2, max_vcpus: 4294967295, memory_bytes: 9223372036854775807}
  storage:
    - {id: a, uri: "/a b%", read_only: true, format: qcow2, base: ../b, size: 1.5G}
    - {id: b, uri: relative/é}
    - {id: c, uri: "rbd://pool/namespace/image"}
    - {id: d, uri: "iscsi://san/iqn.x/lun2"}
  networks:
    - {id: a, mac_address: 02-00-00-00-00-AA, bridge: br0, vlan: 5, mtu: 9000, tap: tap0}
    - {id: b, user: true, forward: [{host: 1, guest: 65535, protocol: udp, address: "::1"}]}
  placement:
    node: n1
    required_labels: {a: b}
    affinity:
      - {strictness: required, affinity_type: agent, requirements: []}
      - strictness: {preferred: {weight: -5}}
        affinity_type: virtual_machine
        inverse: true
        requirements: [{key: k, table: label, operator: not_in, values: [a]}]
  boot: {start: false, firmware: f, kernel: k, initramfs: i, cmdline: quiet}
  cloud_init:
    user_data: ["#cloud-config\n{}\n", {file: a}, {credential: b}]
    meta_data: "instance-id: é"
    vendor_data: {file: v}
    network_config: {credential: n}
    ssh_authorized_keys: [k AAAA]
    instance_id: 007
    on_change: reprovision
    apply_mode: reboot
    filesystem: vfat
    unchecked: [user_data]
  vsock: {guest_cid: 4294967294, socket: s, agent: {port: 5, setup: true}}
  vmm_args: [--watchdog]
observed: {status: error, node: n1, cloud_hypervisor_state: Paused, error: e, vsock_guest_cid: 3}
"##;

#[test]
fn a_manifest_reads_back_what_it_writes() {
    let fewest_fields =
        "api_version: 1\ndesired: {metadata: {name: a}, compute: {vcpus: 1, memory_bytes: 1}}";
    for text in [EVERY_FIELD, fewest_fields] {
        assert_round_trips(&from_yaml::<Manifest>(text).unwrap());
    }
}

#[test]
fn all_of_odorobos_version_1_is_read_as_json() {
    let manifest = json!({
        "api_version": 1,
        "id": ID,
        "desired": {
            "metadata": {"name": "🦀", "labels": {"tier": "web"}, "annotations": {}},
            "compute": {"vcpus": 2, "max_vcpus": null, "memory_bytes": 1 << 30},
            "storage": [
                {"id": "root", "uri": "rbd://vms/root", "volume_id": null, "read_only": true},
            ],
            "networks": [{"id": "net://private", "mac_address": null}],
            "placement": {
                "node": "n1",
                "required_labels": {"a": "b"},
                "affinity": [
                    {"strictness": "required", "affinity_type": "agent", "requirements": []},
                    {
                        "strictness": {"preferred": {"weight": -5}},
                        "affinity_type": "virtual_machine",
                        "inverse": true,
                        "requirements": [
                            {"key": "k", "table": "annotation", "operator": "lt", "values": ["1.5"]},
                        ],
                    },
                ],
            },
            "boot": {"start": false, "firmware": null, "kernel": "/k", "cmdline": "quiet"},
            "cloud_init": {
                "user_data": "#cloud-config\n{}",
                "meta_data": "instance-id: a",
                "vendor_data": null,
            },
            "vsock": {"guest_cid": 42, "socket": "/run/v.sock"},
        },
        "observed": {
            "status": "running",
            "node": "n1",
            "cloud_hypervisor_state": "Running",
            "error": null,
            "vsock_guest_cid": 42,
        },
    });
    // Python writes escaped surrogates, and Windows tools indent with tabs.
    let text = serde_json::to_string_pretty(&manifest)
        .unwrap()
        .replace('🦀', r"\ud83e\udd80")
        .replace("  ", "\t");
    let effective = json!(vm_from(&text).unwrap().effective());
    let desired = &effective["desired"];
    assert_eq!(desired["metadata"]["name"], "🦀");
    assert_eq!(
        desired["storage"],
        json!([{"id": "root", "uri": "rbd://vms/root", "read_only": true, "format": "raw"}])
    );
    assert_eq!(
        desired["placement"]["affinity"][1]["strictness"],
        json!({"preferred": {"weight": -5}})
    );
    assert_eq!(
        desired["boot"],
        json!({"start": false, "kernel": "/k", "cmdline": "quiet"})
    );
    assert_eq!(desired["cloud_init"]["user_data"]["size"], 16);
}

fn mac_addresses(networks: &str) -> Vec<String> {
    let vm = vm_with(&format!("networks: {networks}")).unwrap();
    let nics = vm.desired.networks.iter();
    nics.map(|nic| nic.mac_address.unwrap().to_string())
        .collect()
}

/// Stored VMs and their guests depend on these values.
#[test]
fn derived_ids_and_addresses_never_change() {
    let vm = vm_from(
        "api_version: 1\ndesired: {metadata: {name: web01}, compute: {vcpus: 1, memory_bytes: 1G}}",
    )
    .unwrap();
    assert_eq!(vm.id.to_string(), "6RFCTENTS86DGCMMJNWVY5W28C");
    assert_eq!(
        mac_addresses("[{id: lan}, {id: lan}]"),
        ["02:45:7d:c2:73:fd", "02:dc:5e:cf:6f:56"]
    );
    assert_eq!(
        mac_addresses("[{id: dmz}, {id: 'net://lan'}]")[1],
        "02:45:7d:c2:73:fd"
    );
}

#[test]
fn several_faults_are_reported_at_once_each_with_its_place() {
    let text = "\
api_version: 1
desired:
  metadata: {}
  compute:
    vcpu: 2
    memory_bytes: lots
  storage:
    - {id: a, uri: a, format: qcow}
  vsock: {guest_cid: 2}
  colour: red
";
    let error = vm_from(text).unwrap_err().to_string();
    assert_eq!(
        error.lines().collect::<Vec<_>>(),
        [
            "error: vm.yaml:3:13: desired.metadata: `name` is missing",
            "  fix: add `name` here",
            "error: vm.yaml:5:5: desired.compute.vcpu: unknown field",
            "  fix: did you mean `vcpus`?",
            "error: vm.yaml:6:19: desired.compute.memory_bytes: not a size",
            "  fix: write bytes, or a number with a unit, such as 512MiB or 1.5G",
            "error: vm.yaml:8:31: desired.storage[0].format: an unknown value",
            "  fix: did you mean `qcow2`?",
            "error: vm.yaml:9:22: desired.vsock.guest_cid: not a guest's CID: 0, 1, 2 and 4294967295 are reserved",
            "  fix: use 3 to 4294967294",
            "error: vm.yaml:10:3: desired.colour: unknown field",
            "  fix: use one of: metadata, compute, storage, networks, placement, boot, cloud_init, vsock, vmm_args, state",
        ]
    );
}

#[test]
fn each_rule_names_its_field() {
    for (lines, expected) in [
        (
            "storage: [{id: a, volume_id: X}]",
            "storage[0].volume_id: volumes are resolved by an Odorobo cluster",
        ),
        (
            "rootfs: {oci: x}",
            "desired.rootfs: OCI root filesystems are not supported",
        ),
        (
            "networks: [{id: a, ports: [1]}]",
            "networks[0].ports: Odorobo's routed networks",
        ),
        (
            "storage: [{id: a, uri: a}, {id: a, uri: b}]",
            "storage[1].id: an earlier disk",
        ),
        ("storage: [{id: ' ', uri: a}]", "storage[0].id: is blank"),
        (
            "storage: [{id: cloud-init, uri: a}]",
            "storage[0].id: this id is reserved",
        ),
        (
            "storage: [{id: a, uri: ./a, base: a}]",
            "storage[0].uri: this is a base image",
        ),
        (
            "storage: [{id: a, uri: a, base: b, format: raw}]",
            "storage[0].format: an overlay",
        ),
        (
            "storage: [{id: a, uri: a, size: 20}]",
            "storage[0].size: a disk is at least",
        ),
        (
            "storage: [{id: a, uri: 'rbd://p/i', size: 1G}]",
            "create files only",
        ),
        (
            "storage: {id: a}",
            "desired.storage: expected a list, found a mapping",
        ),
        (
            "networks: [{id: a, vlan: 5}]",
            "vlan: a VLAN belongs to a bridge",
        ),
        (
            "networks: [{id: a, bridge: b, vlan: 4095}]",
            "vlan: out of range",
        ),
        (
            "networks: [{id: a, mtu: 575}]",
            "mtu: out of range\n  fix: use 576 to 65520",
        ),
        (
            "networks: [{id: a, mtu: 70000}]",
            "mtu: out of range\n  fix: write a number from 0",
        ),
        (
            "networks: [{id: a, bridge: b, user: true}]",
            "user: cannot stand beside",
        ),
        (
            "networks: [{id: a, forward: [{host: 1, guest: 1}]}]",
            "forward: only `user`",
        ),
        (
            "networks: [{id: a, tap: 'tap%d'}]",
            "tap: not an interface name",
        ),
        (
            "networks: [{id: a, tap: t}, {id: b, tap: t}]",
            "networks[1].tap: an earlier NIC",
        ),
        (
            "boot: {kernel: a, firmware: b}",
            "boot.firmware: cannot stand beside",
        ),
        (
            "boot: {kernel: a, cmdline: é}",
            "boot.cmdline: the VMM takes one line of ASCII",
        ),
        ("boot: {kernel: \"a\\0\"}", "boot.kernel: holds a NUL"),
        ("boot: {start: maybe}", "boot.start: expected true or false"),
        (
            "cloud_init: {meta_data: 'instance-id: a', on_change: keep}",
            "on_change: shapes generated meta-data",
        ),
        (
            "cloud_init: {ssh_authorized_keys: [~/.ssh/id.pub]}",
            "ssh_authorized_keys[0]: not an OpenSSH public key",
        ),
        (
            "cloud_init: {instance_id: a/b}",
            "instance_id: not a usable instance-id",
        ),
        (
            "cloud_init: {network_config: ['version: 2']}",
            "network_config: cloud-init joins parts only",
        ),
        ("cloud_init: {user_data: ' '}", "user_data: is blank"),
        (
            "cloud_init: {user_data: {credential: ../x}}",
            "user_data: a credential has a name",
        ),
        (
            "vsock: {agent: {setup: true}}",
            "agent.setup: works through cloud-init",
        ),
        (
            "vsock: {agent: {builtin: true}}",
            "agent.builtin: works through cloud-init",
        ),
        (
            "cloud_init: {}\nvsock: {agent: {builtin: true, setup: true}}",
            "agent.builtin: runs our own agent",
        ),
        (
            "cloud_init: {}\nvsock: {agent: {builtin: true, port: 22}}",
            "agent.port: is the port that the builtin agent relays",
        ),
        ("vsock: {}\nvsock: {}", "vm.yaml:7:3: this key is repeated"),
        (
            "placement: {affinity: [{strictness: required, affinity_type: agent, \
             requirements: [{key: k, table: label, operator: gt, values: [inf]}]}]}",
            "values: `lt` and `gt` compare with one finite number",
        ),
    ] {
        let error = vm_with(lines).unwrap_err().to_string();
        assert!(error.contains(expected), "{lines}\n{error}");
        assert!(error.contains("\n  fix: "), "{error}");
        assert_eq!(error.matches("error: ").count(), 1, "{error}");
    }
}

#[test]
fn other_shapes_and_versions_are_refused_as_such() {
    for (text, expected) in [
        (
            "id: a\nname: web\nvcpus: 2\nmemory: 1024",
            "older shapes are not read",
        ),
        ("api_version: 2\nspec: {}", "reads only api_version 1"),
        ("# nothing\n", "the manifest is empty"),
        (
            "api_version: 1\n---\napi_version: 1",
            "vm.yaml:2:1: a second YAML document",
        ),
    ] {
        let error = vm_from(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_error_quotes_a_payload_however_it_is_mangled() {
    for payload in [
        "|\n    #cloud-config\n    a: 1\n  CANARY: CANARY\n  CANARY2: x",
        "|\n    #cloud-config\nCANARY: CANARY",
        "|\n    #cloud-config\n   CANARY",
        "\n    #cloud-config\n    CANARY: CANARY",
        "|\n    #cloud-config\n    password: *CANARY",
        "|\n    #cloud-config\n    password: !CANARY",
        "|\n    #cloud-config\n    CANARY: \"CANARY",
        "|\n    CANARY",
        "|\n    #cloud-config\n    CANARY: 1\n    CANARY: 2",
        "\"CANARY\\q\"",
    ] {
        let found = findings(&format!("cloud_init:\n  user_data: {payload}"));
        assert!(found.contains("vm.yaml:"), "nothing is found in {payload}");
        assert!(!found.contains("CANARY"), "{found}");
    }
}

#[test]
fn a_bare_key_asks_for_the_device_and_null_does_not() {
    assert!(vm_with("vsock:").unwrap().desired.vsock.is_some());
    assert!(vm_with("cloud_init:").unwrap().seed.is_some());
    assert!(vm_with("vsock: null").unwrap().desired.vsock.is_none());
}

#[test]
fn an_ip_that_cannot_work_is_refused() {
    for (ip, message) in [
        ("addresses: [192.0.2.5]", "no prefix length"),
        ("addresses: [192.0.2.0/24]", "which no guest can have"),
        ("addresses: [192.0.2.5/33]", "not an IP address"),
        (
            "addresses: [192.0.2.5/24, 192.0.2.5/25]",
            "has the address twice",
        ),
        (
            "addresses: [192.0.2.5/24], gateways: [192.0.2.5]",
            "the guest's own address",
        ),
        (
            "addresses: [192.0.2.5/24], gateways: ['2001:db8::1']",
            "no address of this gateway's IP version",
        ),
        (
            "addresses: [192.0.2.5/24], gateways: [192.0.3.1]",
            "warning: vm.yaml:7:",
        ),
        (
            "addresses: [192.0.2.5/24], gateways: [192.0.2.1/24]",
            "gateways[0]: not an IP address\n  fix:",
        ),
        (
            "addresses: [192.0.2.5/24], search: [a b]",
            "not a domain name",
        ),
        ("nameservers: [192.0.2.53]", "gets no IPv4 address"),
    ] {
        let found = findings(&format!(
            "cloud_init: {{}}\nnetworks: [{{id: a, bridge: b, ip: {{{ip}}}}}]"
        ));
        assert!(found.contains(message), "{ip}: {found}");
    }
    let nic = "networks: [{id: a, bridge: b, ip: {addresses: [192.0.2.0/31]}}]";
    assert_eq!(findings(&format!("{nic}\ncloud_init: {{}}")), "");
    assert!(findings(nic).contains("there is no seed"));
    assert!(
        findings(&format!("{nic}\ncloud_init: {{network_config: ''}}"))
            .contains("`network_config` replaces that")
    );
}
