//! A property: any edit of any field is either applied or reported.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::set_up::{ID, ONE_BRIDGE, install_mock_passt, write_base};
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Random, Test};

pub fn tests() -> Vec<Test> {
    tests![
        [] the_edits_cover_every_field_of_the_schema;
        [Native, Root] any_edits_are_applied_or_reported
    ]
}

const RANDOM_CASES: usize = 100;

/// How `apply` must account for an edit.
#[derive(Clone, Copy, Debug)]
enum Account {
    /// The field is among `updated`, or among the notes that explain why it is not.
    Named,
    /// The seed has changed, and a reboot is required.
    Seed,
    /// A restart is required for this part of the VM.
    Restart(&'static str),
    /// The field is not applied, and a message says so.
    NotApplied,
}

fn desired_at_the_start() -> Value {
    json!({
        "metadata": {"name": "vm"},
        "compute": {"vcpus": 1, "max_vcpus": 4, "memory_bytes": "64MiB"},
        "storage": [
            {"id": "root", "uri": "overlay", "base": "base", "size": "8MiB"},
            {"id": "data", "uri": "data"},
        ],
        "networks": [{"id": "lan", "bridge": "br0"}, {"id": "wan", "user": true}, {"id": "none"}],
        "placement": {},
        "boot": {"kernel": "tiny.elf"},
        "cloud_init": {"user_data": "#!/a", "vendor_data": ["#cloud-config\n{}", "#cloud-config\nruncmd: [a]"]},
        "vsock": {"agent": {}},
    })
}

/// Each edit, as the field's JSON pointer in `desired` and its new value.
fn edits() -> Vec<(&'static str, Value, Account)> {
    use Account::{Named, NotApplied, Restart, Seed};
    let forward = json!([{"host": 1, "guest": 1}]);
    let requirement = json!({"key": "a", "operator": "in", "table": "label", "values": ["b"]});
    let affinity = json!([{"strictness": "required", "affinity_type": "agent", "requirements": [requirement]}]);
    vec![
        ("/state", json!("stopped"), Named),
        ("/metadata/name", json!("other"), Named),
        ("/metadata/labels", json!({"a": "b"}), Named),
        ("/metadata/annotations", json!({"a": "b"}), Named),
        ("/compute/vcpus", json!(2), Restart("cpus")),
        ("/compute/max_vcpus", json!(8), Restart("cpus")),
        ("/compute/memory_bytes", json!("1G"), Restart("memory")),
        ("/compute/max_memory_bytes", json!("2G"), Restart("memory")),
        ("/storage/1/id", json!("other"), Restart("disks")),
        ("/storage/1/uri", json!("other"), Restart("disks")),
        ("/storage/1/read_only", json!(true), Restart("disks")),
        ("/storage/1/format", json!("qcow2"), Restart("disks")),
        ("/storage/0/base", json!("other-base"), NotApplied),
        ("/storage/0/size", json!("9MiB"), Restart("disks")),
        ("/networks/0/id", json!("other"), Restart("nics")),
        (
            "/networks/0/mac_address",
            json!("02:00:00:00:00:01"),
            Restart("nics"),
        ),
        ("/networks/0/bridge", json!("br1"), Restart("nics")),
        ("/networks/0/vlan", json!(5), Restart("nics")),
        ("/networks/0/mtu", json!(1400), Restart("nics")),
        ("/networks/0/tap", json!("other"), Restart("nics")),
        ("/networks/2/user", json!(true), Restart("nics")),
        ("/networks/1/forward", forward, Restart("nics")),
        (
            "/networks/0/ip",
            json!({"addresses": ["192.0.2.9/24"]}),
            Seed,
        ),
        ("/placement/node", json!("other"), Named),
        ("/placement/required_labels", json!({"a": "b"}), Named),
        ("/placement/affinity", affinity, Named),
        ("/boot/start", json!(false), Named),
        ("/boot/firmware", json!("data"), Restart("boot")),
        ("/boot/kernel", json!("data"), Restart("boot")),
        ("/boot/initramfs", json!("data"), Restart("boot")),
        ("/boot/cmdline", json!("quiet"), Restart("boot")),
        ("/cloud_init/user_data", json!("#!/b"), Seed),
        ("/cloud_init/meta_data", json!("instance-id: a"), Seed),
        ("/cloud_init/vendor_data", json!("#!/b"), Seed),
        ("/cloud_init/network_config", json!("version: 2"), Seed),
        (
            "/cloud_init/ssh_authorized_keys",
            json!(["ssh-rsa AAAA"]),
            Seed,
        ),
        ("/cloud_init/merge", json!("append"), Seed),
        ("/cloud_init/instance_id", json!("other"), Seed),
        ("/cloud_init/on_change", json!("reprovision"), Seed),
        ("/cloud_init/apply_mode", json!("reboot"), Named),
        ("/cloud_init/filesystem", json!("vfat"), Seed),
        ("/cloud_init/unchecked", json!(["user_data"]), Named),
        ("/vsock/guest_cid", json!(9), Restart("vsock")),
        ("/vsock/socket", json!("other.sock"), Restart("vsock")),
        ("/vsock/agent/port", json!(9), Named),
        ("/vsock/agent/setup", json!(true), Seed),
        ("/vsock/agent/builtin", json!(true), Seed),
        ("/vmm_args", json!(["--watchdog"]), Restart("vmm_args")),
    ]
}

fn the_edits_cover_every_field_of_the_schema() {
    let schema = Host::idle().cli("schema").json();
    let mut edited = BTreeSet::new();
    for (pointer, ..) in edits() {
        // Each field is paired with its parent, so that a disk's `id` is not taken for a NIC's.
        let names = pointer
            .split('/')
            .filter(|name| name.parse::<usize>().is_err());
        let names: Vec<_> = names.collect();
        edited.extend(names.windows(2).map(|pair| (pair[0], pair[1])));
    }
    for (parent, definition) in [
        ("", "Desired"),
        ("metadata", "Metadata"),
        ("compute", "Compute"),
        ("storage", "Storage"),
        ("networks", "Network"),
        ("placement", "Placement"),
        ("boot", "Boot"),
        ("cloud_init", "CloudInit"),
        ("vsock", "Vsock"),
        ("agent", "Agent"),
    ] {
        let fields = schema["definitions"][definition]["properties"]
            .as_object()
            .unwrap();
        for field in fields.keys() {
            assert!(
                edited.contains(&(parent, field)),
                "no edit of {parent}.{field}"
            );
        }
    }
}

fn any_edits_are_applied_or_reported() {
    enter_network(ONE_BRIDGE);
    let host = Host::idle();
    write_base(&host);
    host.write("other-base", host.read("base"));
    host.write("data", vec![0; 4096]);
    install_mock_passt(&host);
    write_manifest(&host, &desired_at_the_start());
    let _vmm = host.start("vm", "");

    let edits = edits();
    let mut random = Random::new(13);
    let mut cases: Vec<Vec<usize>> = (0..edits.len()).map(|index| vec![index]).collect();
    for _ in 0..RANDOM_CASES {
        let edit_count = 2 + random.below(4);
        let case = (0..edit_count).map(|_| random.below(edits.len()));
        cases.push(case.collect());
    }
    let mut invalid_cases = 0;
    for case in cases {
        let chosen: Vec<_> = case.iter().map(|&index| edits[index].clone()).collect();
        if !check_case(&host, &chosen) {
            assert!(
                chosen.len() > 1,
                "this edit is invalid by itself: {chosen:?}"
            );
            invalid_cases += 1;
        }
        write_manifest(&host, &desired_at_the_start());
        host.cli("apply vm.yaml --forget-removed-keys").ok();
        assert_eq!(host.cli("apply vm.yaml").ok(), "vm is up to date\n");
    }
    assert!(invalid_cases < RANDOM_CASES / 4, "{invalid_cases}");
}

fn write_manifest(host: &Host, desired: &Value) {
    let manifest = json!({"api_version": 1, "id": ID, "desired": desired});
    host.write("vm.yaml", manifest.to_string());
}

/// Makes the edits, and checks that `apply` accounts for each. Returns false if they contradict
/// each other, which `check` must then say too.
fn check_case(host: &Host, edits: &[(&str, Value, Account)]) -> bool {
    let mut desired = desired_at_the_start();
    for (pointer, value, _) in edits {
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        desired.pointer_mut(parent).unwrap()[field] = value.clone();
    }
    if desired["boot"]["firmware"].is_string() {
        desired["boot"]["kernel"] = Value::Null;
    }
    write_manifest(host, &desired);
    // The timeout is short because `apply_mode: reboot` asks an agent, and none will answer.
    let output = host.cli("apply --json --timeout 50ms vm.yaml").run();
    if output.code == Some(1) {
        host.cli("check vm.yaml").fails();
        return false;
    }

    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    let info = host.cli("info --json vm.yaml").json();
    for (pointer, value, account) in edits {
        assert!(
            is_accounted_for(pointer, *account, &outcome),
            "{pointer} in {edits:?}: {outcome:#}"
        );
        if pointer.starts_with("/metadata") {
            assert_eq!(info["desired"].pointer(pointer), Some(value));
        }
        if !matches!(account, Account::Named) {
            assert_eq!(output.code, Some(3), "{edits:?}");
        }
    }
    true
}

fn is_accounted_for(pointer: &str, account: Account, outcome: &Value) -> bool {
    let items = |list: &str| outcome[list].as_array().unwrap().iter();
    let path = pointer[1..].replace('/', ".");
    match account {
        Account::Named => {
            let updated = items("updated").filter_map(Value::as_str);
            let noted =
                items("notes").filter_map(|note| note["field"].as_str()?.strip_prefix("desired."));
            updated.chain(noted).any(|field| path.starts_with(field))
        }
        Account::Seed => outcome["action"] == "stage" && outcome["reboot_required"] == true,
        Account::Restart(part) => items("restart_required").any(|restart| restart["what"] == part),
        Account::NotApplied => {
            let field = format!("`{}`", path.rsplit('.').next().unwrap());
            items("not_applied")
                .any(|finding| finding["message"].as_str().unwrap().starts_with(&field))
        }
    }
}
