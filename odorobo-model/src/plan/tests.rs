//! Planning, as tables: a manifest and a command line, and the arguments and JSON that they give.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::config::{ConfigJson, VmConfig};
use crate::diagnostic::{ErrorKind, Result};
use crate::testing::{ID, vm_with};
use crate::testing_host::{facts_for, stock_flags};
use crate::values::{Arch, Cid};

fn plan_on(arch: Arch, terminal: bool, lines: &str, flags: &str) -> Result<Plan> {
    let spec = vm_with(lines)?;
    let options = StartOptions {
        stock_flags: stock_flags(flags)?,
        incoming: None,
    };
    Plan::new(
        &spec,
        &options,
        &HostFacts {
            arch,
            terminal,
            ..facts_for(&spec)
        },
    )
}

fn plan_incoming(lines: &str, flags: &str, cid: Option<&str>) -> Result<Plan> {
    let spec = vm_with(lines)?;
    let incoming = Incoming {
        cid: cid.map(|cid| cid.parse().unwrap()),
    };
    let options = StartOptions {
        stock_flags: stock_flags(flags)?,
        incoming: Some(incoming),
    };
    Plan::new(&spec, &options, &facts_for(&spec))
}

fn plan(lines: &str, flags: &str) -> Result<Plan> {
    plan_on(Arch::X86_64, false, lines, flags)
}

fn cid() -> Option<Cid> {
    "42".parse().ok()
}

/// The values of one flag, with the VM's runtime folder as `$VM`.
fn values(plan: &Plan, flag: &str) -> Vec<String> {
    let words = plan.arguments(cid());
    let values = words
        .windows(2)
        .filter(|pair| pair[0] == flag)
        .map(|pair| &pair[1]);
    values
        .map(|value| {
            value
                .replace(&format!("/run/odorobo/vms/{ID}"), "$VM")
                .replace(ID, "$ID")
        })
        .collect()
}

fn config(plan: &Plan) -> Value {
    let ConfigJson { json, left_out } = plan.config_with(cid()).to_json();
    assert_eq!(left_out, [""; 0]);
    serde_json::from_str(
        &json
            .to_string()
            .replace(&format!("/run/odorobo/vms/{ID}"), "$VM"),
    )
    .unwrap()
}

const SEED: &str =
    "id=cloud-init,path=$VM/cidata,image_type=raw,readonly=on,sparse=off,serial=cloud-init";

#[test]
fn arguments() {
    let table: &[(&str, &str, &str, &[&str])] = &[
        ("", "", "--disk", &[]),
        ("cloud_init: {}", "", "--disk", &[SEED]),
        (
            "cloud_init: {}\nstorage: [{id: r, uri: 'a,\"b', read_only: true}]\nvmm_args: [--disk, path=c]",
            "--disk path=/d path=/e",
            "--disk",
            &[
                "id=r,path=\"/vms/a,\"\"b\",image_type=raw,readonly=on,serial=r",
                "path=/vms/c",
                "path=/d",
                "path=/e",
                SEED,
            ],
        ),
        (
            "storage: [{id: r, uri: a, base: b}]",
            "",
            "--disk",
            &["id=r,path=/vms/a,image_type=qcow2,backing_files=on,serial=r"],
        ),
        (
            "storage: [{id: r, uri: a, format: qcow2}]",
            "",
            "--disk",
            &["id=r,path=/vms/a,image_type=qcow2,serial=r"],
        ),
        ("", "", "--vsock", &[]),
        (
            "vsock: {}",
            "",
            "--vsock",
            &["cid=42,socket=$VM/vsock.sock,id=odorobo-vsock"],
        ),
        (
            "vsock: {socket: a b.sock}",
            "",
            "--vsock",
            &["cid=42,socket=\"/vms/a b.sock\",id=odorobo-vsock"],
        ),
        (
            "",
            "--vsock cid=3,socket=/s",
            "--vsock",
            &["cid=3,socket=/s"],
        ),
        (
            "",
            "",
            "--platform",
            &["oem_strings=[odorobo.id=$ID,odorobo.name=web01]"],
        ),
        (
            "vmm_args: [--platform, 'uuid=a,oem_strings=[x]']",
            "--platform uuid=b,oem_strings=[y]",
            "--platform",
            &["uuid=b,oem_strings=[x,y,odorobo.id=$ID,odorobo.name=web01]"],
        ),
        (
            "vmm_args: [--cpus, 'boot=3,nested=off']",
            "--cpus=boot=4",
            "--cpus",
            &["nested=off,boot=4"],
        ),
        (
            "",
            "--memory hugepages=on",
            "--memory",
            &["size=1073741824,hugepages=on"],
        ),
        (
            "networks: [{id: a, user: true}]",
            "",
            "--memory",
            &["size=1073741824,shared=on"],
        ),
        ("", "", "--firmware", &["/fw"]),
        ("boot: {firmware: f}", "--kernel /k", "--firmware", &[]),
        (
            "boot: {kernel: k, initramfs: i}",
            "--firmware /f",
            "--initramfs",
            &[],
        ),
        (
            "boot: {kernel: k, initramfs: i}",
            "--kernel /k2",
            "--initramfs",
            &["/vms/i"],
        ),
        ("", "", "--api-socket", &["path=$VM/ch.sock"]),
        ("", "--api-socket /a,b", "--api-socket", &["path=\"/a,b\""]),
        ("", "--some-future-flag x", "--some-future-flag", &["x"]),
        (
            "cloud_init: {}\nstorage: [{id: r, uri: a, base: b}]",
            "--landlock",
            "--landlock-rules",
            &[
                "path=$VM,access=rw",
                "path=$VM/seeds,access=r",
                "path=/vms/b,access=r",
            ],
        ),
        (
            "storage: [{id: a, uri: a}]\nnetworks: [{id: a, mac_address: '02:00:00:00:00:AA'}]",
            "",
            "--net",
            &["id=net-a,mac=02:00:00:00:00:aa,tap=odo5cad3fadd90c,\
                offload_csum=on,offload_tso=on,offload_ufo=on,pci_device_id=2"],
        ),
    ];
    for (lines, flags, flag, expected) in table {
        assert_eq!(
            values(&plan(lines, flags).unwrap(), flag),
            *expected,
            "{lines} {flags}"
        );
    }
}

#[test]
fn json() {
    let seed = json!({
        "id": "cloud-init",
        "path": "$VM/cidata",
        "image_type": "Raw",
        "readonly": true,
        "sparse": false,
        "serial": "cloud-init",
    });
    for (lines, flags, pointer, expected) in [
        (
            "cloud_init: {filesystem: vfat}",
            "",
            "/disks",
            json!([seed]),
        ),
        (
            "cloud_init: {instance_id: a}",
            "",
            "/platform/oem_strings/2",
            json!("odorobo.instance-id=a"),
        ),
        (
            "cloud_init: {meta_data: 'instance-id: a, é'}",
            "",
            "/platform/oem_strings/2",
            json!("odorobo.instance-id=a%2C%20%C3%A9"),
        ),
        (
            "cloud_init: {network_config: 'version: 2'}\nvsock: {agent: {setup: true}}",
            "",
            "/platform/oem_strings/3",
            json!("odorobo.seed-files=user-data:meta-data:vendor-data:network-config"),
        ),
        (
            "vsock: {socket: '/a,\"b'}",
            "",
            "/vsock",
            json!({"id": "odorobo-vsock", "cid": 42, "socket": "/a,\"b"}),
        ),
        (
            "",
            "",
            "/cpus",
            json!({"boot_vcpus": 2, "max_vcpus": 2, "nested": true}),
        ),
        (
            "",
            "--memory size=2G",
            "/memory",
            json!({"size": 2_u64 << 30}),
        ),
        (
            "boot: {kernel: k, cmdline: '-a b'}",
            "",
            "/payload",
            json!({"kernel": "/vms/k", "cmdline": "-a b"}),
        ),
        (
            "",
            "",
            "/serial",
            json!({"mode": "Socket", "socket": "$VM/console.sock"}),
        ),
    ] {
        assert_eq!(
            config(&plan(lines, flags).unwrap()).pointer(pointer),
            Some(&expected),
            "{lines}"
        );
    }
    let unknown = plan("", "--numa guest_numa_id=0 --cpus affinity=[0@[1]]").unwrap();
    assert_eq!(
        unknown.config.to_json().left_out,
        ["--cpus affinity", "--numa"]
    );
}

#[test]
fn defaults_that_differ_between_releases_are_spelled_out_unless_a_flag_decides() {
    for (flags, flag, expected) in [
        ("", "--cpus", "boot=2,nested=on"),
        ("--cpus nested=off", "--cpus", "boot=2,nested=off"),
        // A slip is the VMM's to report.
        ("--cpus nested=of", "--cpus", "boot=2,nested=of"),
        (
            "--net offload_tso=off",
            "--net",
            "offload_tso=off,offload_csum=on,offload_ufo=on",
        ),
        (
            "--net offload_csum=off",
            "--net",
            "offload_csum=off,offload_tso=off,offload_ufo=off",
        ),
    ] {
        assert_eq!(values(&plan("", flags).unwrap(), flag), [expected]);
    }
    for arch in [Arch::Aarch64, Arch::Riscv64] {
        let plan = plan_on(arch, false, "", "").unwrap();
        assert_eq!(values(&plan, "--cpus"), ["boot=2"]);
    }
}

#[test]
fn memory_is_shared_for_each_device_that_another_process_serves() {
    for (flags, expected) in [
        ("--fs tag=a,socket=/s", Some(true)),
        ("--disk vhost_user=on,socket=/s", Some(true)),
        ("--net vhost_user=true,socket=/s", Some(true)),
        ("--user-device socket=/s", Some(true)),
        ("--generic-vhost-user socket=/s", Some(true)),
        ("--net vhost_user=off", None),
        ("--fs tag=a,socket=/s --memory hugepages=on", None),
        (
            "--fs tag=a,socket=/s --memory size=0,shared=off --memory-zone id=a,size=1G,shared=on",
            Some(false),
        ),
    ] {
        let plan = plan("", flags).unwrap();
        assert_eq!(plan.config.memory.shared, expected, "{flags}");
    }
}

#[test]
fn landlock_admits_the_folder_of_each_console_socket() {
    let plan = plan("", "--landlock --serial socket=/a/s --console socket=/b/c").unwrap();
    assert_eq!(
        values(&plan, "--landlock-rules"),
        ["path=$VM,access=rw", "path=/a,access=w", "path=/b,access=w"]
    );
    assert_eq!(plan.warnings.len(), 0);
}

#[test]
fn a_socket_that_opens_the_kernels_folder_to_the_vmm_draws_a_warning() {
    for socket in ["s", "/s"] {
        let flags = format!("--landlock --serial socket={socket}");
        let warnings = plan("boot: {kernel: k}", &flags).unwrap().warnings;
        assert!(
            warnings[0]
                .placed_message()
                .contains("lets the VMM write all there")
        );
    }
}

#[test]
fn the_json_spells_what_v54_has_added_and_fills_in_what_the_vmm_requires() {
    for (flags, pointer, expected) in [
        ("--net iommu=on", "/net/0/iommu", json!(true)),
        ("--net iommu=virtio", "/net/0/iommu", json!("Virtio")),
        ("--device iommu=smmuv3", "/devices/0/iommu", json!("Smmuv3")),
        (
            "--disk image_type=vmdk",
            "/disks/0/image_type",
            json!("FlatVmdk"),
        ),
        (
            "--console socket=/c",
            "/console",
            json!({"mode": "Socket", "socket": "/c"}),
        ),
        ("--balloon id=b", "/balloon", json!({"id": "b", "size": 0})),
        (
            "--rng id=r",
            "/rng",
            json!({"id": "r", "src": "/dev/urandom"}),
        ),
    ] {
        let json = config(&plan("", flags).unwrap());
        assert_eq!(json.pointer(pointer), Some(&expected), "{flags}");
    }
}

#[test]
fn a_later_uuid_wins_under_either_name() {
    let plan = plan("vmm_args: [--platform, system_uuid=a]", "--platform uuid=b").unwrap();
    let platform = &config(&plan)["platform"];
    assert_eq!(platform["uuid"], "b");
    assert_eq!(platform.get("system_uuid"), None);
}

#[test]
fn a_nic_that_joins_nothing_draws_a_warning() {
    let warnings = |nic: &str| {
        plan(&format!("networks: [{{{nic}}}]"), "")
            .unwrap()
            .warnings
    };
    let [warning] = &warnings("id: 'net://devnet'")[..] else {
        panic!("there must be one warning");
    };
    assert!(
        warning
            .placed_message()
            .contains("desired.networks[0]: this NIC joins no network")
    );
    assert!(warning.fix.as_ref().unwrap().contains("add `bridge`"));
    for nic in ["id: a, bridge: br0", "id: a, user: true", "id: a, tap: t"] {
        assert_eq!(warnings(nic).len(), 0, "{nic}");
    }
}

#[test]
fn consoles() {
    let (socket, log) = ("socket=$VM/console.sock", "file=$VM/console.log");
    for (arch, terminal, cmdline, flags, expected) in [
        (Arch::X86_64, true, "console=ttyS0", "", ["tty", "off"]),
        (Arch::X86_64, false, "console=ttyS0", "", [socket, "off"]),
        (
            Arch::Aarch64,
            true,
            "console=ttyAMA0 console=hvc0",
            "",
            [socket, "tty"],
        ),
        (Arch::X86_64, false, "console=hvc0", "", [socket, log]),
        (
            Arch::X86_64,
            true,
            "quiet",
            "--console tty",
            [socket, "tty"],
        ),
        (
            Arch::X86_64,
            true,
            "quiet",
            "--serial null",
            ["null", "off"],
        ),
        (
            Arch::Riscv64,
            true,
            "console=hvc0",
            "",
            ["off", "file=/dev/stdout"],
        ),
        (Arch::Riscv64, false, "console=hvc0", "", ["off", log]),
    ] {
        let plan = plan_on(
            arch,
            terminal,
            &format!("boot: {{kernel: k, cmdline: {cmdline}}}"),
            flags,
        )
        .unwrap();
        assert_eq!(
            [values(&plan, "--serial"), values(&plan, "--console")].concat(),
            expected,
            "{cmdline} {flags}"
        );
    }
}

#[test]
fn a_vm_that_does_not_boot_gets_no_flag_that_describes_one() {
    let vm = "cloud_init: {}\nvsock: {}\nvmm_args: [--watchdog, --no-shutdown]\nboot: {kernel: k";
    for (lines, flags, expected) in [
        (
            format!("{vm}}}"),
            "--restore source_url=file:///s -v",
            "--no-shutdown --restore source_url=file:///s -v",
        ),
        (
            format!("{vm}, start: false}}"),
            "--pvpanic",
            "--no-shutdown",
        ),
    ] {
        let arguments = plan(&lines, flags).unwrap().arguments(cid()).join(" ");
        assert_eq!(
            arguments,
            format!("{expected} --api-socket path=/run/odorobo/vms/{ID}/ch.sock")
        );
    }
}

#[test]
fn refusals() {
    for (lines, flags, code, expected) in [
        (
            "vsock: {}",
            "--vsock cid=3,socket=/s",
            1,
            "--vsock cannot stand beside `desired.vsock`",
        ),
        (
            "vsock: {}\nvmm_args: [--vsock, cid=3]",
            "",
            1,
            "vm.yaml:7:13: desired.vmm_args: --vsock cannot",
        ),
        (
            "cloud_init: {}",
            "--disk path=/a,id=cloud-init",
            1,
            "has the id cloud-init",
        ),
        (
            &format!("vsock: {{socket: /{}}}", "a".repeat(96)),
            "",
            1,
            "is 97 bytes long, and the limit is 96",
        ),
        (
            "vsock: {socket: /a}",
            "--api-socket /a",
            1,
            "named for two sockets",
        ),
        (
            "",
            "--cpus max=1",
            1,
            "2 vCPUs are asked for, and at most 1",
        ),
        (
            "networks: [{id: a, user: true}]",
            "--memory shared=off",
            1,
            "needs shared memory",
        ),
        (
            "",
            "--fs tag=a,socket=/s --memory shared=off",
            1,
            "--fs needs shared memory",
        ),
        (
            "vmm_args: [--fs, tag=a,socket=s]",
            "",
            1,
            "desired.vmm_args: a --fs has no socket=",
        ),
        (
            "vmm_args: [--disk, path=a,image_type=raw]",
            "",
            1,
            "a --disk has no path=",
        ),
        ("vmm_args: ['--cpus boot=1']", "", 1, "is several words"),
        (
            "vmm_args: [--restore, 'source_url=file:///s']",
            "",
            1,
            "would rewind the VM",
        ),
        (
            "",
            "--restore source_url=file:///s --kernel /k",
            2,
            "--kernel describes a VM",
        ),
        ("", "--wachdog", 2, "did you mean --watchdog?"),
        ("", "--future=-a stray", 2, "stray is not a flag"),
        ("", "--serial ,", 2, "it is empty"),
        ("", "stray", 2, "stray is not a flag"),
        ("", "--disk path=\"a", 2, "not balanced"),
    ] {
        let error = plan(lines, flags).unwrap_err();
        assert!(
            error.to_string().contains(expected),
            "{lines} {flags}\n{error}"
        );
        assert_eq!(error.exit_code(), code, "{error}");
    }
}

#[test]
fn an_incoming_vm_leases_the_cid_of_its_source() {
    let plan = plan_incoming(
        "vsock: {}\nvmm_args: [--watchdog]",
        "--no-shutdown",
        Some("7"),
    )
    .unwrap();
    assert_eq!(
        plan.resources.cid.as_ref().unwrap().exactly,
        "7".parse().ok()
    );
    assert_eq!(
        plan.arguments(cid()).join(" "),
        format!("--no-shutdown --api-socket path=/run/odorobo/vms/{ID}/ch.sock")
    );

    let error = plan_incoming("vsock: {guest_cid: 5}", "", Some("6")).unwrap_err();
    assert_eq!(
        error.cause(),
        "--odorobo-incoming names CID 6, and the manifest 5"
    );
    let error = plan_incoming("", "--restore source_url=file:///s", None).unwrap_err();
    assert_eq!(
        error.cause(),
        "--odorobo-incoming cannot stand beside --restore"
    );
    assert_eq!(error.kind(), ErrorKind::Usage);
}

#[test]
fn each_resource_knows_its_place_in_the_manifest() {
    let lines = "storage: [{id: a, uri: a, size: 1G}]\n\
                 networks: [{id: a, user: true, mtu: 1400}, {id: b, bridge: br0, vlan: 5}]";
    let Resources {
        disks,
        taps,
        passts,
        cid,
        ..
    } = plan(lines, "").unwrap().resources;
    assert!(cid.is_none());
    assert_eq!(disks[0].place.field, "desired.storage[0]");
    assert!(disks[0].may_create);
    assert_eq!(passts[0].place.field, "desired.networks[0]");
    assert_eq!(passts[0].mtu, Some(1400));
    assert_eq!(taps[0].place.field, "desired.networks[1]");
    assert_eq!(taps[0].bridge.as_deref(), Some("br0"));
    assert_eq!(taps[0].vlan, Some(5));

    let resuming = plan_incoming(lines, "", None).unwrap();
    assert!(!resuming.resources.disks[0].may_create);
}

fn restore(lines: &str, snapshot: &Value) -> Result<Plan> {
    let mut plan = plan(lines, "--restore source_url=file:///s")?;
    let snapshot = Snapshot {
        folder: Path::new("/s"),
        config: VmConfig::from_json(snapshot),
        disk_exists: |path| path != Path::new("/gone"),
    };
    plan.adopt_snapshot(&vm_with(lines)?, &snapshot)?;
    Ok(plan)
}

#[test]
fn a_restore_takes_the_snapshots_cid_and_sockets() {
    let snapshot = json!({"vsock": {"cid": 9, "socket": "/v"}, "serial": {"mode": "Null"}});
    let resources = restore("vsock: {}", &snapshot).unwrap().resources;
    assert_eq!(resources.cid.unwrap().exactly, "9".parse().ok());
    assert_eq!(resources.sockets.vsock, Some(PathBuf::from("/v")));
    assert_eq!(resources.sockets.console, None);
}

#[test]
fn a_snapshot_that_the_manifest_cannot_bring_back_is_refused() {
    let of_another = json!({"platform": {"oem_strings": ["odorobo.id=X"]}});
    let seed_elsewhere = json!({"disks": [{"id": "cloud-init", "path": "/other"}]});
    for (lines, snapshot, expected) in [
        ("", of_another, "is of the VM X"),
        (
            "",
            seed_elsewhere.clone(),
            "has a seed, and the manifest has no",
        ),
        ("cloud_init: {}", seed_elsewhere, "has its seed at /other"),
        (
            "",
            json!({"disks": [{"path": "/gone"}]}),
            "needs the disk /gone",
        ),
        ("", json!({"net": [{"tap": "odo1"}]}), "has a NIC on odo1"),
        (
            "",
            json!({"vsock": {"cid": 9}}),
            "the manifest has no `vsock`",
        ),
        (
            "vsock: {guest_cid: 8}",
            json!({"vsock": {"cid": 9}}),
            "asks for 8",
        ),
        ("vsock: {}", json!({"vsock": null}), "has no vsock device"),
    ] {
        let error = restore(lines, &snapshot).unwrap_err();
        assert!(error.cause().contains(expected), "{error}");
    }
}
