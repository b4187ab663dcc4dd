//! Whole configs, through translation and the manifest's own reader.

use odorobo_model::manifest::Origin;
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec, desired_json};
use serde_json::{Value, json};

use super::report::Outcome::{self, Blocking, Dropped, Translated};
use super::*;

const SEEDED: &str = "name: web\nide2: thin:vm-7-cloudinit,media=cdrom\nnet0: virtio=02:00:00:00:00:0A,bridge=br0\n\
    ipconfig0: ip=dhcp\n";

struct Import {
    guest: Guest,
    report: ImportReport,
}

fn import(text: &str, change: impl FnOnce(&mut Options)) -> Import {
    let mut options = Options {
        vmid: 7,
        arch: "x86_64",
        storages: Storages::parse("storage.cfg".into(), Some("lvmthin: thin\n\tvgname pve\n"))
            .unwrap(),
        snippets_dir: None,
        secrets_dir: Some("/secrets".into()),
        instance_id: None,
        old_seed: None,
        node_dns: Some(Dns::default()),
        version: "9".parse().ok(),
        assume_uefi: true,
        drop: Vec::new(),
    };
    change(&mut options);
    let read = |path: &Path| match path
        .strip_prefix("/var/lib/vz/snippets")
        .ok()
        .and_then(Path::to_str)
    {
        Some("user") => Ok(b"#cloud-config\npassword: hunter2\n".to_vec()),
        Some("net") => Ok(b"version: 2\n".to_vec()),
        Some("meta") => Ok(b"instance-id: own-id\n".to_vec()),
        _ => Err(io::ErrorKind::NotFound.into()),
    };
    let (config, mut report) = (Config::parse(text), ImportReport::new("7.conf".into()));
    let guest = translate(&config, &options, &read, &mut report);
    assert!(
        config.main.values().all(|setting| report.covers(setting)),
        "a key has no entry:\n{}",
        report.table()
    );
    Import { guest, report }
}

fn dropping(keys: &str) -> impl FnOnce(&mut Options) {
    |options| options.drop = keys.split(' ').map(str::to_owned).collect()
}

impl Import {
    fn keys(&self, outcome: Outcome) -> Vec<&str> {
        self.report
            .keys
            .iter()
            .filter(|entry| entry.outcome == outcome)
            .map(|entry| &*entry.key)
            .collect()
    }

    fn text(&self) -> String {
        assert_eq!(self.report.blockers(), 0, "{}", self.report.table());
        self.guest.manifest(&|name| format!("/secrets/{name}"))
    }

    fn desired(&self) -> Value {
        let origin = Origin::new("manifest".into(), None, "/".into());
        Spec::from_bytes(
            self.text().into(),
            origin,
            Checks::AllowMissing,
            &PayloadReader::NO_FILES,
        )
        .map(|spec| desired_json(&spec.desired))
        .unwrap()
    }

    fn id(&self) -> Option<String> {
        self.guest.seed.as_ref()?.instance_id.clone()
    }

    fn said(&self) -> String {
        self.report
            .findings
            .iter()
            .fold(self.report.table(), |said, finding| {
                format!("{said}{finding}\n")
            })
    }
}

#[test]
fn cpus_and_memory_have_proxmoxs_defaults() {
    for (text, expected) in [
        ("name: a", json!({"vcpus": 1, "memory_bytes": 512 << 20})),
        (
            "smp: 2\ncores: 3\nmemory: current=16",
            json!({"vcpus": 6, "memory_bytes": 16 << 20}),
        ),
        (
            "smp: 9\nsockets: 2\ncores: 2\nvcpus: 3",
            json!({"vcpus": 3, "max_vcpus": 4, "memory_bytes": 512 << 20}),
        ),
    ] {
        assert_eq!(
            import(text, |_| {}).desired()["compute"],
            expected,
            "{text}"
        );
    }
}

#[test]
fn listed_disks_come_first_and_the_rest_by_bus() {
    let disks = ["sata0", "virtio0", "scsi10", "scsi2", "ide1"]
        .map(|key| format!("{key}: thin:vm-7-{key}\n"))
        .concat();
    for (boot, expected) in [
        ("", "ide1 scsi2 scsi10 virtio0 sata0"),
        (
            "boot: order=net0;sata0;scsi10\nbootdisk: virtio0",
            "sata0 scsi10 ide1 scsi2 virtio0",
        ),
        (
            "boot: dc\nbootdisk: virtio0",
            "virtio0 ide1 scsi2 scsi10 sata0",
        ),
    ] {
        let import = import(&(disks.clone() + boot), |_| {});
        assert_eq!(
            import
                .guest
                .disks
                .iter()
                .map(|disk| &*disk.id)
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}

#[test]
fn a_device_ahead_of_the_disk_is_warned_of() {
    let devices =
        "net0: virtio,bridge=br0\nide0: none,media=cdrom\nide2: local:iso/a.iso,media=cdrom\n";
    for (order, storage, warns) in [
        ("ide2;scsi0", "thin", true),
        ("net0", "thin", true),
        ("ide0;scsi0", "thin", false),
        ("scsi0;net0", "gone", false),
    ] {
        let said = import(
            &format!("{devices}scsi0: {storage}:vm-7-disk-0\nboot: order={order}"),
            |_| {},
        )
        .said();
        assert_eq!(said.contains("Proxmox tries"), warns, "{said}");
    }
}

#[test]
fn nics_keep_their_order_address_vlan_and_mtu() {
    let text = "net10: e1000=02:00:00:00:00:0B,bridge=br0,mtu=1,firewall=1\n\
        net2: model=virtio,macaddr=02:00:00:00:00:0A,bridge=br0,tag=20,mtu=9000,firewall=0";
    let import = import(text, |_| {});
    let shown = |nic: &Value| json!([nic["bridge"], nic["mac_address"], nic["vlan"], nic["mtu"]]);
    assert_eq!(
        import.desired()["networks"]
            .as_array()
            .unwrap()
            .iter()
            .map(shown)
            .collect::<Value>(),
        json!([
            ["br0", "02:00:00:00:00:0a", 20, 9000],
            ["br0", "02:00:00:00:00:0b", null, null]
        ])
    );
    assert!(
        import
            .said()
            .contains("warning: 7.conf:1:1: net10.firewall: THE GUEST WILL BE UNFILTERED")
    );
    assert!(!import.said().contains("net2.firewall"));
}

#[test]
fn each_blocker_is_decided_by_dropping_it() {
    for (text, key) in [
        ("hostpci15: 01:00", "hostpci15"),
        ("usb0: host=1-2", "usb0"),
        ("serial1: /dev/ttyS0", "serial1"),
        ("tpmstate0: thin:vm-7-disk-1", "tpmstate0"),
        ("lock: backup", "lock"),
        ("template: 1", "template"),
        ("arch: aarch64", "arch"),
        ("memroy: 1024", "memroy"),
        ("name: my shop", "name"),
        ("memory: 2G", "memory"),
        ("cores: 2\nvcpus: 3", "vcpus"),
        ("sockets: 8192\ncores: 8192", "cores"),
        ("scsi31: thin:vm-7-disk-0", "scsi31"),
        ("scsi0: thin:base-7-disk-0", "scsi0"),
        ("scsi0: gone:vm-7-disk-0", "scsi0"),
        ("scsi0: thin:vm-7-disk-0\nscsi1: thin:vm-7-disk-0", "scsi1"),
        ("scsi0: thin:vm-7-disk-0,snapshot=1", "scsi0.snapshot"),
        ("scsi0: thin:vm-7-disk-0,novel=1", "scsi0.novel"),
        ("cdrom: cdrom,media=cdrom", "ide2"),
        ("ide2: thin:vm-8-cloudinit,media=cdrom", "ide2"),
        ("net0: virtio=02:00:00:00:00:01", "net0"),
        (
            "net0: virtio=02:00:00:00:00:01,bridge=br0,trunks=2;3",
            "net0.trunks",
        ),
        (
            "net0: virtio=02:00:00:00:00:01,bridge=br0,link_down=1",
            "net0.link_down",
        ),
        ("smbios1: uuid=1,oem_strings=x", "smbios1"),
        (
            "smbios1: base64=1,serial=ZHM9bm9jbG91ZDtpPWE=",
            "smbios1.serial",
        ),
        ("args: -cpu host", "args"),
        ("args: -device vhost-vsock-pci,guest-cid=2", "args"),
        (
            "args: -device vhost-vsock-pci,guest-cid=9 -cpu host",
            "args.other",
        ),
    ] {
        assert_eq!(import(text, |_| {}).keys(Blocking), [key], "{text}");
        let decided = import(text, dropping(key));
        assert!(
            decided.keys(Dropped).contains(&key) && decided.desired().is_object(),
            "{text}"
        );
    }
}

#[test]
fn seabios_blocks_until_uefi_is_assumed() {
    for (text, blocks) in [
        ("name: a", true),
        ("bios: seabios", true),
        ("bios: ovmf", false),
    ] {
        assert_eq!(
            import(text, |options| options.assume_uefi = false).keys(Blocking) == ["bios"],
            blocks,
            "{text}"
        );
        assert!(import(text, |_| {}).keys(Translated).contains(&"bios"));
    }
}

#[test]
fn the_cid_is_taken_from_args_whose_values_are_never_shown() {
    let text = "args: -spice password=hunter2 -device 'vhost-vsock-pci,id=v,guest-cid=42' #x";
    let said = import(text, |_| {}).said();
    assert!(
        said.contains("(-spice)") && !said.contains("hunter2"),
        "{said}"
    );
    assert_eq!(
        import(text, dropping("args.other")).desired()["vsock"]["guest_cid"],
        42
    );
}

#[test]
fn text_stays_text() {
    let import = import(
        "#a%3A \"b\"%0A%1B[2J\nname: 1.10\ntags: no;a\"b;no\n[\x1b]\n",
        |_| {},
    );
    let annotations = json!({"proxmox-vmid": "7", "description": "a: \"b\"\n\x1b[2J"});
    let expected = json!({"name": "1.10", "labels": {"no": "true", "a\"b": "true"}, "annotations": annotations});
    assert_eq!(import.desired()["metadata"], expected);
    assert!(!(import.text() + &import.said()).contains('\x1b'));
}

#[test]
fn the_vm_id_follows_the_vmid_and_the_uuid_alone() {
    const UUID: &str = "smbios1: uuid=0A000000-0000-4000-8000-000000000001\n";
    let id = |text: &str, vmid| import(text, |options| options.vmid = vmid).guest.id;
    assert_eq!(
        id(UUID, 7),
        id(&format!("{}name: b\ncores: 4", UUID.to_lowercase()), 7)
    );
    assert_eq!(id(UUID, 7), import(UUID, dropping("smbios1")).guest.id);
    assert_ne!(id(UUID, 7), id(UUID, 8));
    assert_ne!(id(UUID, 7), id(&UUID.replace("001", "002"), 7));
}

#[test]
fn without_a_drive_there_is_no_seed() {
    let import = import("ciuser: a\ncipassword: hunter2\nipconfig0: ip=dhcp", |_| {});
    assert_eq!(import.keys(Dropped), ["cipassword", "ciuser", "ipconfig0"]);
    assert!(import.desired().get("cloud_init").is_none());
}

#[test]
fn the_id_is_what_the_guest_had_and_the_payloads_are_what_it_gets() {
    let before = import(SEEDED, |_| {}).id();
    let edits = "name: new\nciuser: a\n[PENDING]\nciuser: b\n[special:cloudinit]\nname: web\nadded: ciuser\n";
    let edited = import(&format!("{SEEDED}{edits}"), |_| {});
    assert!(before.is_some() && edited.id() == before);
    assert!(edited.text().contains("hostname: \"new\"") && edited.text().contains(" user: \"a\""));

    let unplugged = import(SEEDED, dropping("net0"));
    assert!(unplugged.id() == before && !unplugged.text().contains("eth0"));
}

#[test]
fn only_the_inputs_that_the_id_depends_on_are_asked_for() {
    let own_dns = "nameserver: 192.0.2.1\nsearchdomain: example.org\nciupgrade: 1\n";
    for (more, expected) in [
        (String::new(), &["--resolv-conf", "--pve-version"][..]),
        (
            "searchdomain: example.org\nciupgrade: 1".into(),
            &["--resolv-conf"],
        ),
        (own_dns.into(), &[]),
        (format!("{own_dns}cipassword: **********"), &["VMID.conf"]),
        (
            format!("{own_dns}cicustom: user=local:snippets/gone"),
            &["--snippets-dir"],
        ),
        (
            "cicustom: user=local:snippets/user,network=local:snippets/net\ncipassword: **********"
                .into(),
            &[],
        ),
    ] {
        let import = import(&format!("{SEEDED}{more}"), |options| {
            (options.node_dns, options.version) = (None, None)
        });
        let errors = import
            .report
            .findings
            .iter()
            .filter(|finding| finding.is_error());
        let fixes: String = errors.filter_map(|error| error.fix.clone()).collect();
        let asked = [
            "--resolv-conf",
            "--pve-version",
            "VMID.conf",
            "--snippets-dir",
        ];
        assert_eq!(
            asked
                .into_iter()
                .filter(|option| fixes.contains(option))
                .collect::<Vec<_>>(),
            expected,
            "{more}"
        );
        assert_eq!(import.id().is_some(), expected.is_empty(), "{more}");
    }
}

#[test]
fn a_meta_snippet_brings_its_own_id() {
    let text = format!("{SEEDED}cicustom: meta=local:snippets/meta");
    assert_eq!(import(&text, |_| {}).id().unwrap(), "own-id");
    assert_eq!(
        import(&text, |options| options.instance_id = "other".parse().ok()).keys(Blocking),
        ["cicustom.meta"]
    );
}

#[test]
fn own_user_data_gets_meta_data_that_does_not_rename_the_guest() {
    let import = import(
        &format!("{SEEDED}ciuser: a\ncicustom: user=local:snippets/user"),
        |_| {},
    );
    let meta_data = format!(
        "meta_data: |\n      instance-id: \"{}\"\n    network_config",
        import.id().unwrap()
    );
    assert!(import.text().contains(&meta_data), "{}", import.text());
    assert_eq!(import.keys(Dropped), ["ciuser"]);
}

#[test]
fn passwords_reach_private_files_alone() {
    for more in [
        "cipassword: hunter2\n#login is hunter2\n#cipassword%3A hunter1\n[PENDING]\ncipassword: hunter3",
        "cicustom: user=local:snippets/user",
    ] {
        let text = format!("{SEEDED}{more}");
        let kept = import(&text, |_| {});
        assert!(!(kept.text() + &kept.said()).contains("hunter"), "{more}");
        let files: Vec<_> = kept
            .guest
            .private_files()
            .map(|(_, bytes)| String::from_utf8_lossy(bytes))
            .collect();
        assert!(
            matches!(&files[..], [file] if file.contains("hunter2")),
            "{more}"
        );

        let refused = import(&text, |options| options.secrets_dir = None);
        assert!(
            refused.report.blockers() == 1 && refused.said().contains("--secrets-dir"),
            "{more}"
        );
    }
}
