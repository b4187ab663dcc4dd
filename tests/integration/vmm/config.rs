//! The stock VMM's `vm.info` agrees with `plan --json`.

use serde_json::{Value, json};

use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Vmm] vm_info_agrees_with_the_plan, vm_info_shows_the_seed_the_vsock_device_and_our_strings]
}

/// The VMM adds its defaults, and must have all that the plan has.
#[track_caller]
fn assert_within(planned: &Value, actual: &Value, path: &str) {
    match (planned, actual) {
        (Value::Object(fields), _) => fields
            .iter()
            .for_each(|(key, field)| assert_within(field, &actual[key], &format!("{path}.{key}"))),
        (Value::Array(items), Value::Array(actual)) if items.len() == actual.len() => {
            items
                .iter()
                .zip(actual)
                .for_each(|(item, actual)| assert_within(item, actual, path));
        }
        _ => assert_eq!(planned, actual, "{path}"),
    }
}

fn vm_info_agrees_with_the_plan() {
    let host = Host::stock();
    let odd = "a, \"b\" [c]=d";
    for name in ["plain", "extra", odd] {
        host.write(name, vec![0; 1 << 20]);
    }
    host.write(&format!("{odd}.elf"), crate::rig::tiny_guest::elf());
    let table = [
        ("", ""),
        ("cloud_init: {}", ""),
        (
            "cloud_init: {filesystem: vfat, meta_data: 'instance-id: \"a,[é]\"'}",
            "",
        ),
        ("vsock: {}", ""),
        (
            "vsock: {guest_cid: 4294967294}\ncloud_init: {on_change: reprovision}",
            "--disk path=extra,image_type=raw",
        ),
        (
            &format!(
                "vsock: {{socket: '{odd}.sock'}}\nstorage: [{{id: '{odd}', uri: '{odd}', read_only: true}}]"
            ),
            "",
        ),
        (
            &format!("boot: {{kernel: '{odd}.elf', cmdline: '-x a,\"b\" [c] console=hvc0'}}"),
            "",
        ),
        (
            "storage: [{id: a, uri: overlay, base: plain, size: 2MiB}, {id: b, uri: blank, size: 1MiB}]",
            "",
        ),
        (
            "compute: {vcpus: 1, max_vcpus: 4, memory_bytes: 64M}\nvmm_args: [--watchdog, --platform, 'oem_strings=[a=b]']",
            "--cpus boot=2,topology=1:2:1:2 --memory size=128M,mergeable=on,hotplug_method=virtio-mem,hotplug_size=1G \
             --platform system_serial_number=s,oem_strings=[c] --balloon size=1M,deflate_on_oom=on --rng src=/dev/zero \
             --serial null --pvpanic --disk path=extra,image_type=raw,lock_granularity=full,queue_size=64,id=x",
        ),
        (
            "cloud_init: {}\nvsock: {}\nstorage: [{id: a, uri: overlay, base: plain}]",
            "--landlock",
        ),
    ];
    for (lines, flags) in table {
        // Once from arguments, and once from the JSON.
        for start in [true, false] {
            host.manifest("vm", lines);
            host.edit("vm.yaml", "boot: {", &format!("boot: {{start: {start}, "));
            let planned = host.cli("plan --json vm.yaml --").words(flags).exits(0);
            assert_eq!(planned.stderr, "");
            host.cli("run --detach vm.yaml --").words(flags).ok();
            if !start {
                host.remote("vm", "boot").ok();
            }
            let info = host.remote("vm", "info").json();
            assert_eq!(info["state"], "Running");
            assert_within(
                &serde_json::from_slice(&planned.stdout).unwrap(),
                &info["config"],
                lines,
            );
            assert_has!(host.cli("apply vm.yaml").ok(), "up to date");
            host.cli("stop --force vm").ok();
        }
    }
}

fn vm_info_shows_the_seed_the_vsock_device_and_our_strings() {
    let host = Host::stock();
    host.manifest(
        "vm",
        "cloud_init: {user_data: '#!/CANARY', instance_id: first}\nvsock: {guest_cid: 42}",
    );
    let vmm = host.start("vm", "-vv --log-file vmm.log --event-monitor path=events");
    let (info, report) = (
        host.remote("vm", "info").json(),
        host.cli("info --json vm").json(),
    );
    let config = &info["config"];
    assert_within(
        &json!([{"id": "cloud-init", "readonly": true, "image_type": "Raw"}]),
        &config["disks"],
        "disks",
    );
    assert_within(
        &json!({"id": "odorobo-vsock", "cid": 42}),
        &config["vsock"],
        "vsock",
    );
    let expected = [
        format!("odorobo.id={}", report["id"].as_str().unwrap()),
        "odorobo.name=vm".into(),
        "odorobo.instance-id=first".into(),
        "odorobo.seed-files=user-data:meta-data".into(),
        format!(
            "odorobo.seed-digest={}",
            report["observed"]["seed"]["booted"].as_str().unwrap()
        ),
    ];
    assert_eq!(config["platform"]["oem_strings"], json!(expected));
    assert_eq!(
        host.remote("vm", "ping").json()["pid"],
        vmm.0.id(),
        "the VMM is the process that was started"
    );
    assert!(
        ![info.to_string(), host.read("vmm.log"), host.read("events")]
            .concat()
            .contains("CANARY")
    );
}
