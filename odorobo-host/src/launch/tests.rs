//! Conversion, as tables: a manifest and a command line, and the arguments and JSON that they give.

use odorobo_model::config::{Flag, Flags, VmConfig};
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest::Origin;
use odorobo_model::plan::{HostFacts, Plan};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::values::{Arch, Cid};
use serde_json::{Value, json};

use crate::env::Dirs;
use crate::resources::volume;

const ID: &str = "01J8ZQ4M7T3V9XKD2B6RN5WC0H";

fn vm_with(lines: &str) -> Result<Spec> {
    let indented: String = lines.lines().map(|line| format!("  {line}\n")).collect();
    let text = format!(
        "api_version: 1\nid: {ID}\ndesired:\n  metadata: {{name: web01}}\n  compute: {{vcpus: 2, memory_bytes: 1G}}\n{indented}"
    );
    let origin = Origin::new("vm.yaml".into(), None, "/vms".into());
    Spec::from_bytes(text.into(), origin, Checks::All, &PayloadReader::NO_FILES)
}

fn plan_on(arch: Arch, terminal: bool, lines: &str, flags: &str) -> Result<Plan> {
    let vm = vm_with(lines)?;
    let folder = Dirs::new("/state".into(), "/run".into()).vm_folder(vm.id);
    let seed_images = folder.path().join("seeds");
    let disks = vm
        .desired
        .storage
        .iter()
        .map(|disk| volume::path(&disk.uri, "/".as_ref()))
        .collect();
    let facts = HostFacts {
        arch,
        terminal,
        folder,
        seed_images,
        disks,
        firmware: "/fw".into(),
        no_firmware: None,
    };
    let words = ["--odorobo-manifest", "vm.yaml"]
        .into_iter()
        .chain(flags.split_whitespace());
    Plan::new(&vm, &super::parse_request(words.map(Into::into))?, &facts)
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
                .replace(&format!("/run/vms/{ID}"), "$VM")
                .replace(ID, "$ID")
        })
        .collect()
}

fn config(plan: &Plan) -> Value {
    let VmConfig { json, left_out } = VmConfig::new(&plan.flags_with(cid()));
    assert_eq!(left_out, [""; 0]);
    serde_json::from_str(&json.to_string().replace(&format!("/run/vms/{ID}"), "$VM")).unwrap()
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
            &["id=net-a,mac=02:00:00:00:00:aa,tap=odo5cad3fadd90c"],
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
    let seed = json!({"id": "cloud-init", "path": "$VM/cidata", "image_type": "Raw", "readonly": true, "sparse": false, "serial": "cloud-init"});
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
        ("", "", "/cpus", json!({"boot_vcpus": 2, "max_vcpus": 2})),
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
        VmConfig::new(&unknown.flags).left_out,
        ["--cpus affinity", "--numa"]
    );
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
        (format!("{vm}}}"), "--odorobo-incoming=7", "--no-shutdown"),
        (
            format!("{vm}, start: false}}"),
            "--pvpanic",
            "--no-shutdown",
        ),
    ] {
        let arguments = plan(&lines, flags).unwrap().arguments(cid()).join(" ");
        assert_eq!(
            arguments,
            format!("{expected} --api-socket path=/run/vms/{ID}/ch.sock")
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
        ("vmm_args: ['--cpus boot=1']", "", 1, "is several words"),
        (
            "vmm_args: [--restore, 'source_url=file:///s']",
            "",
            1,
            "would rewind the VM",
        ),
        (
            "vsock: {guest_cid: 5}",
            "--odorobo-incoming=6",
            1,
            "names CID 6, and the manifest 5",
        ),
        (
            "",
            "--restore source_url=file:///s --kernel /k",
            2,
            "--kernel describes a VM",
        ),
        (
            "",
            "--restore source_url=file:///s --odorobo-incoming",
            2,
            "cannot stand beside --restore",
        ),
        ("", "--odorobo-incoming=2", 2, "takes a CID"),
        (
            "",
            "--odorobo-manifest other.yaml",
            2,
            "one manifest is needed",
        ),
        ("", "--odorobo-cid 3", 2, "--odorobo-cid is not a flag"),
        ("", "--wachdog", 2, "did you mean --watchdog?"),
        ("", "--future=-a stray", 2, "stray is not a flag"),
        ("", "--serial ,", 2, "it is empty"),
        ("", "stray", 2, "stray is not a flag"),
        ("", "--disk path=\"a", 2, "not balanced"),
    ] {
        let error = plan(lines, flags).unwrap_err();
        assert!(
            error.to_string().contains(expected) && error.exit_code() == code,
            "{lines} {flags}\n{error}"
        );
    }
}

#[test]
fn descriptors_are_found_in_every_form() {
    let words = "--net fd=[3,4] --api-socket fd=5 --restore net_fds=[net1@[6,7]] --disk path=/proc/self/fd/8 --kernel /dev/fd/9";
    let flags = Flags::parse(
        &Vec::from_iter(words.split(' ').map(String::from)),
        "/".as_ref(),
    )
    .unwrap();
    assert_eq!(
        Vec::from_iter(flags.0.iter().flat_map(Flag::descriptors)),
        [3, 4, 5, 6, 7, 8, 9]
    );
}
