//! The stock VMM's `vm.info` agrees with `plan --json`.

use std::path::Path;

use serde_json::{Value, json};

use crate::rig::{Host, Test, eventually, readers, tiny_guest};

pub fn tests() -> Vec<Test> {
    tests![[Vmm]
        vm_info_agrees_with_the_plan,
        vm_info_shows_the_seed_the_vsock_device_and_our_strings,
        check_and_the_vmm_have_room_for_as_many_devices,
    ]
}

const DISK_SIZE: usize = 1 << 20;

/// A name with every character that means something in the VMM's flags.
const ODD_NAME: &str = r#"a, "b" [c]=d"#;

const MANY_STOCK_FLAGS: &str = "
    --cpus boot=2,topology=1:2:1:2
    --memory size=128M,mergeable=on,hotplug_method=virtio-mem,hotplug_size=1G
    --platform system_serial_number=s,oem_strings=[c]
    --balloon size=1M,deflate_on_oom=on
    --rng src=/dev/zero
    --serial null
    --pvpanic
    --disk path=extra,image_type=raw,lock_granularity=full,queue_size=64,id=x";

fn vm_info_agrees_with_the_plan() {
    let host = Host::stock();
    for name in ["plain", "extra", ODD_NAME] {
        host.write(name, vec![0; DISK_SIZE]);
    }
    host.write(&format!("{ODD_NAME}.elf"), tiny_guest::elf());
    let odd_devices = format!(
        "vsock: {{socket: '{ODD_NAME}.sock'}}\n\
         storage: [{{id: '{ODD_NAME}', uri: '{ODD_NAME}', read_only: true}}]"
    );
    let odd_boot =
        format!(r#"boot: {{kernel: '{ODD_NAME}.elf', cmdline: '-x a,"b" [c] console=hvc0'}}"#);

    let lines_and_flags = [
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
        (&odd_devices, ""),
        (&odd_boot, ""),
        (
            "storage: [{id: a, uri: overlay, base: plain, size: 2MiB}, {id: b, uri: blank, size: 1MiB}]",
            "",
        ),
        (
            "compute: {vcpus: 1, max_vcpus: 4, memory_bytes: 64M}\n\
             vmm_args: [--watchdog, --platform, 'oem_strings=[a=b]']",
            MANY_STOCK_FLAGS,
        ),
        (
            "cloud_init: {}\nvsock: {}\nstorage: [{id: a, uri: overlay, base: plain}]",
            "--landlock",
        ),
    ];
    for (lines, flags) in lines_and_flags {
        // The VMM gets its config as flags if it boots at once, and otherwise as JSON.
        for boots_at_once in [true, false] {
            compare_with_the_plan(&host, lines, flags, boots_at_once);
        }
    }
}

fn compare_with_the_plan(host: &Host, lines: &str, flags: &str, boots_at_once: bool) {
    host.manifest("vm", lines);
    let boot = format!("boot: {{start: {boots_at_once}, ");
    host.edit("vm.yaml", "boot: {", &boot);
    let output = host.cli("plan --json vm.yaml --").words(flags).exits(0);
    assert_eq!(output.stderr, "");
    let plan: Value = serde_json::from_slice(&output.stdout).unwrap();
    // An empty plan would be part of any config.
    assert!(plan["payload"]["kernel"].is_string(), "{plan:#}");
    assert!(plan["cpus"]["boot_vcpus"].is_u64(), "{plan:#}");
    assert!(plan["memory"]["size"].is_u64(), "{plan:#}");

    host.cli("run --detach vm.yaml --").words(flags).ok();
    if !boots_at_once {
        host.remote("vm", "boot").ok();
    }
    let info = host.remote("vm", "info").json();
    assert_eq!(info["state"], "Running");
    assert_is_part_of(&plan, &info["config"], &format!("with {lines:?}, config"));
    assert_has!(host.cli("apply vm.yaml").ok(), "up to date");
    host.cli("stop --force vm").ok();
}

fn vm_info_shows_the_seed_the_vsock_device_and_our_strings() {
    let host = Host::stock();
    host.manifest(
        "vm",
        "cloud_init: {user_data: '#!/CANARY', instance_id: first}\nvsock: {guest_cid: 42}",
    );
    let vmm = host.start("vm", "-vv --log-file vmm.log --event-monitor path=events");
    let vmm_info = host.remote("vm", "info").json();
    let config = &vmm_info["config"];
    let seed_disk = json!({"id": "cloud-init", "readonly": true, "image_type": "Raw"});
    assert_is_part_of(&json!([seed_disk]), &config["disks"], "disks");
    let vsock = json!({"id": "odorobo-vsock", "cid": 42});
    assert_is_part_of(&vsock, &config["vsock"], "vsock");

    let our_info = host.cli("info --json vm").json();
    let id = our_info["id"].as_str().unwrap();
    let digest = our_info["observed"]["seed"]["booted"].as_str().unwrap();
    let oem_strings = json!([
        format!("odorobo.id={id}"),
        "odorobo.name=vm",
        "odorobo.instance-id=first",
        "odorobo.seed-files=user-data:meta-data",
        format!("odorobo.seed-digest={digest}"),
    ]);
    assert_eq!(config["platform"]["oem_strings"], oem_strings);
    assert_eq!(
        host.remote("vm", "ping").json()["pid"],
        vmm.0.id(),
        "the VMM is the process that was started"
    );

    // The payload is in the seed, and in nothing that the VMM reports.
    let seed_link = host.socket("vm", "api").with_file_name("cidata");
    let descriptor = seed_link.read_link().unwrap();
    let descriptor = descriptor.strip_prefix("/proc/self").unwrap();
    let seed = Path::new(&format!("/proc/{}", vmm.0.id())).join(descriptor);
    assert_eq!(readers::user_data(&seed), "#!/CANARY");
    // The VMM writes its events in the background.
    eventually("the VMM has reported the boot", || {
        host.read("events").contains("booted")
    });
    assert_has!(host.read("vmm.log"), "odorobo.name=vm");
    assert!(!vmm_info.to_string().contains("CANARY"));
    assert!(!host.read("vmm.log").contains("CANARY"));
    assert!(!host.read("events").contains("CANARY"));
}

/// Asserts that `actual` has all that `expected` has. Its objects may have more fields: the VMM
/// adds its defaults.
#[track_caller]
fn assert_is_part_of(expected: &Value, actual: &Value, path: &str) {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, field) in fields {
                assert_is_part_of(field, &actual[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(actual_items)) => {
            assert_eq!(items.len(), actual_items.len(), "{path} is {actual}");
            for (index, item) in items.iter().enumerate() {
                assert_is_part_of(item, &actual_items[index], &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(expected, actual, "{path}"),
    }
}

fn check_and_the_vmm_have_room_for_as_many_devices() {
    let host = Host::stock();
    host.write("disk", vec![0; DISK_SIZE]);
    let write_manifest = |disk_count: usize, vmm_args: &str| {
        let disk = |number| format!("{{id: d{number}, uri: disk, read_only: true}},");
        let disks: String = (0..disk_count).map(disk).collect();
        let rest = format!("cloud_init: {{}}\nvsock: {{}}\nvmm_args: [{vmm_args}]");
        host.manifest("vm", &format!("storage: [{disks}]\n{rest}"));
    };
    let elsewhere = "--platform, num_pci_segments=2, \
        --disk, 'path=disk,readonly=on,image_type=raw,pci_segment=1'";
    for (most, vmm_args) in [
        (28, ""),
        (28, elsewhere),
        (26, "--pvpanic, --console, 'null'"),
    ] {
        write_manifest(most, vmm_args);
        host.cli("check vm.yaml").ok();
        let vmm = host.start("vm", "");
        assert_has!(
            host.remote("vm", "add-disk path=disk,readonly=on,image_type=raw")
                .fails(),
            "available device slot"
        );
        drop(vmm);
        write_manifest(most + 1, vmm_args);
        assert_has!(host.cli("check vm.yaml").fails(), "has 31 devices");
    }
}
