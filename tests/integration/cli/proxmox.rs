//! `import proxmox`, against seeds that other programs have made and hashed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::rig::{Cmd, Host, Random, Test, files_below, readers, repository};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_config_becomes_a_manifest_with_the_old_id,
        the_password_is_in_a_private_file_alone,
        qm_config_output_needs_the_old_seed,
        a_config_drive_gives_its_id,
        snippets_are_hashed_and_copied_byte_for_byte,
        all_blockers_are_listed_and_nothing_is_written,
        files_as_editors_save_them_read_alike,
        bad_input_is_named_with_its_fix,
        a_damaged_seed_is_an_error_at_worst;
        [Samples]
        every_recorded_instance_id_is_reproduced,
        every_sample_gives_a_manifest_or_its_blockers,
    ]
}

/// Public configs, and the seeds that Proxmox's generator makes of them.
pub fn samples() -> PathBuf {
    std::env::var_os("ODOROBO_TEST_SAMPLES")
        .map_or_else(|| repository().join("../shared/proxmox"), PathBuf::from)
}

pub const IMPORT: &str = "import proxmox --storage-cfg storage.cfg --secrets-dir secrets";
pub const NODE: &str = "--resolv-conf resolv.conf --pve-version 8";
pub const PASSWORD: &str = "$5$fixture$NotARealHashNotARealHashNotARealHash000000";

/// Gives the host the files of VM 310: its config, its node's, and the two that Proxmox hashes.
pub fn with_fixtures(host: Host) -> Host {
    host.write("310.conf", include_str!("../fixtures/proxmox/310.conf"));
    host.write(
        "storage.cfg",
        include_str!("../fixtures/proxmox/storage.cfg"),
    );
    host.write(
        "resolv.conf",
        include_str!("../fixtures/proxmox/resolv.conf"),
    );
    host.write(
        "old/user-data",
        include_str!("../fixtures/proxmox/user-data"),
    );
    host.write(
        "old/network-config",
        include_str!("../fixtures/proxmox/network-config"),
    );
    host
}

/// Makes `old.iso` of the files in `old/`, as Proxmox does, and returns its instance-id.
pub fn make_old_seed(host: &Host) -> String {
    let id = Cmd::new("sha1sum")
        .input(host.read("old/user-data") + &host.read("old/network-config"))
        .ok()[..40]
        .into();
    host.write("old/meta-data", format!("instance-id: {id}\n"));
    host.write("old/vendor-data", "");
    make_image(host, "old", "cidata");
    id
}

fn make_image(host: &Host, folder: &str, label: &str) {
    host.command(&format!(
        "xorriso -as mkisofs -quiet -iso-level 3 -R -V {label} -o {folder}.iso {folder}"
    ))
    .ok();
    host.command(&format!("truncate -s 4M {folder}.iso")).ok();
}

fn import(host: &Host, words: &str) -> Cmd {
    host.cli(IMPORT).words(words)
}

/// The JSON report, whether or not there are blockers.
fn report(command: Cmd) -> Value {
    let output = command.arg("--json").run();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", output.text()));
    assert_eq!(
        output.code,
        Some(i32::from(report["ok"] != true)),
        "{report:#}"
    );
    assert_eq!(
        (report["manifest"].is_string(), &*output.stderr),
        (report["ok"] == true, "")
    );
    report
}

fn keys<'a>(report: &'a Value, outcome: &str) -> Vec<&'a str> {
    let entries = report["keys"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["outcome"] == outcome);
    entries
        .map(|entry| entry["key"].as_str().unwrap())
        .collect()
}

/// The files of the seed that a manifest gives.
fn new_seed(host: &Host, manifest: &str) -> impl Fn(&str) -> String + use<> {
    host.cli("seed - -o new.iso").input(manifest).ok();
    let files = readers::extract(&host.path("new.iso"));
    move |name| String::from_utf8(files[name].clone()).unwrap()
}

fn a_config_becomes_a_manifest_with_the_old_id() {
    let host = with_fixtures(Host::idle());
    let id = make_old_seed(&host);
    let output = import(&host, "310.conf").words(NODE).exits(0);
    assert_has!(
        output.stderr,
        "warning: 310.conf:15:1: net0.firewall: THE GUEST WILL BE UNFILTERED"
    );
    assert_has!(
        output.stderr,
        "[PENDING] memory",
        "[before-upgrade]",
        "scsi0.discard"
    );
    host.write("vm.yaml", &output.stdout);
    host.cli("check --strict vm.yaml").ok();
    let manifest = host.read("vm.yaml");
    assert_has!(
        manifest,
        "description: \"Shop front: ask the web team\\nbefore a reboot\"",
        "\"prod\": \"true\"",
        "ssh-user: \"shop\"",
        "vcpus: 2\n    memory_bytes: 768MiB",
        "- id: virtio1\n      uri: \"file:///dev/ssd/vm-310-disk-0\"\n    - id: scsi0",
        "\"file:///srv/guests/images/310/vm-310-disk-1.qcow2\"\n      format: qcow2",
        "bridge: \"br0\"\n      mac_address: \"02:ab:00:00:03:10\"\n      vlan: 30\n      mtu: 1400",
        "guest_cid: 310",
        "uuid=5e0c1d52-7a44-4b0e-9c31-000000000310",
    );
    let seed = new_seed(&host, &manifest);
    assert_has!(seed("meta-data"), format!("instance-id: \"{id}\"\n"));
    assert_eq!(
        seed("network-config").replace('"', "'"),
        host.read("old/network-config")
    );

    let report = report(import(&host, "310.conf").words(NODE));
    assert_eq!(
        json!([report["manifest"], report["instance_id"], report["vmid"]]),
        json!([manifest, id, 310])
    );
}

fn the_password_is_in_a_private_file_alone() {
    let host = with_fixtures(Host::idle());
    for form in ["", "--json"] {
        let said = import(&host, "310.conf")
            .words(NODE)
            .words(form)
            .exits(0)
            .text();
        assert_has!(said, "guest_cid: 310");
        assert!(!said.contains("NotARealHash"));
    }
    let [file] = &files_below(&host.path("secrets"))[..] else {
        panic!("one file is expected")
    };
    assert_has!(fs::read_to_string(file).unwrap(), PASSWORD);
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(file), mode(file.parent().unwrap())], [0o600, 0o700]);

    host.edit("310.conf", PASSWORD, "another");
    assert_has!(
        import(&host, "310.conf").words(NODE).fails(),
        "exists, with other contents"
    );
    assert_has!(fs::read_to_string(file).unwrap(), PASSWORD);
}

fn qm_config_output_needs_the_old_seed() {
    let host = with_fixtures(Host::idle());
    let id = make_old_seed(&host);
    let file = host.read("310.conf");
    let main = &file[file.find("agent").unwrap()..file.find("\n[").unwrap()];
    let piped = main.replace(PASSWORD, "**********")
        + "description: Shop front%3A ask the web team%0Abefore a reboot\n";
    let from_pipe = |words| import(&host, "-").words(words).input(&*piped);

    assert_has!(from_pipe("").fails(), "standard input", "--vmid");
    assert_has!(
        from_pipe("--vmid 310").fails(),
        "masks",
        "--seed-from",
        "--resolv-conf",
        "--pve-version"
    );
    let output = from_pipe("--vmid 310 --seed-from old.iso").exits(0);
    assert!(
        !output.stderr.contains("does not give the seed"),
        "{}",
        output.stderr
    );
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        import(&host, "310.conf").words(NODE).ok()
    );
    assert_eq!(
        report(from_pipe("--vmid 310 --instance-id i-1 --drop cipassword"))["instance_id"],
        "i-1"
    );

    host.edit("310.conf", "name: shop", "name: till");
    let output = import(&host, "310.conf --seed-from old.iso").exits(0);
    assert_has!(
        output.text(),
        "does not give the seed",
        format!("instance_id: \"{id}\"")
    );
}

fn a_config_drive_gives_its_id() {
    let host = with_fixtures(Host::idle());
    host.edit("310.conf", "agent: 1", "citype: configdrive2");
    host.write(
        "drive/openstack/latest/meta_data.json",
        r#"{"uuid": "0123abc"}"#,
    );
    host.write(
        "drive/openstack/content/0000",
        "auto lo\n\n        dns_nameservers 192.0.2.7 192.0.2.8\n",
    );
    make_image(&host, "drive", "config-2");
    let output = import(&host, "310.conf --seed-from drive.iso").exits(0);
    assert_has!(
        output.text(),
        "instance_id: \"0123abc\"",
        "- \"192.0.2.8\"",
        "becomes a NoCloud one"
    );
}

fn snippets_are_hashed_and_copied_byte_for_byte() {
    let host = with_fixtures(Host::idle());
    host.edit(
        "310.conf",
        "agent: 1",
        "cicustom: user=files:snippets/u.yaml,vendor=files:snippets/v.yaml",
    );
    assert_has!(
        import(&host, "310.conf").words(NODE).fails(),
        "/srv/guests/snippets/u.yaml",
        "--snippets-dir"
    );

    let (user, vendor) = ("#cloud-config\r\npassword: hunter2", "no header, hunter2\n");
    for (name, text) in [
        ("old/user-data", user),
        ("snippets/u.yaml", user),
        ("snippets/v.yaml", vendor),
    ] {
        host.write(name, text);
    }
    let id = make_old_seed(&host);
    let report = report(import(
        &host,
        "310.conf --snippets-dir snippets --resolv-conf resolv.conf",
    ));
    assert!(!report.to_string().contains("hunter2"));
    assert_has!(
        report["findings"],
        "the vendor-data snippet",
        "has no header"
    );
    let seed = new_seed(&host, report["manifest"].as_str().unwrap());
    assert_eq!(
        ["user-data", "vendor-data", "meta-data"].map(seed),
        [user, vendor, &format!("instance-id: \"{id}\"\n")]
    );

    let from_seed = import(&host, "310.conf --seed-from old.iso --drop cicustom.vendor").ok();
    assert_eq!(new_seed(&host, &from_seed)("user-data"), user);
}

fn all_blockers_are_listed_and_nothing_is_written() {
    let host = with_fixtures(Host::idle());
    host.edit(
        "310.conf",
        "bios: ovmf",
        "hostpci0: 01:00\nlock: backup\ntpmstate0: fast:vm-310-disk-2",
    );
    let output = import(&host, "310.conf").words(NODE).exits(1);
    assert_has!(
        output.stderr,
        "error: 310.conf:5:1: hostpci0: ",
        "--drop lock",
        "--assume-uefi",
        "4 blocking"
    );
    assert_eq!(
        keys(&report(import(&host, "310.conf").words(NODE)), "blocking"),
        ["hostpci0", "lock", "tpmstate0", "bios"]
    );
    assert!(output.stdout.is_empty() && !host.path("secrets").exists());

    let output = import(
        &host,
        "310.conf --assume-uefi --drop hostpci0,lock --drop tpmstate0,usb9",
    )
    .words(NODE)
    .exits(0);
    assert_has!(
        output.stderr,
        "usb9: --drop names this, and the config lacks it"
    );
}

fn files_as_editors_save_them_read_alike() {
    let host = with_fixtures(Host::idle());
    let expected = import(&host, "310.conf").words(NODE).ok();
    assert_has!(expected, "guest_cid: 310");
    let originals = ["310.conf", "storage.cfg", "resolv.conf"].map(|name| (name, host.read(name)));
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.replace('\n', "\r").into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
    ];
    for form in forms {
        originals
            .iter()
            .for_each(|(name, text)| host.write(name, form(text)));
        assert_eq!(import(&host, "310.conf").words(NODE).ok(), expected);
    }
}

fn bad_input_is_named_with_its_fix() {
    let host = with_fixtures(Host::idle());
    host.write("qcow2", b"QFI\xfb");
    make_image(&host, "old", "cidata");
    for (config, words, expected) in [
        (&b""[..], "1.conf", "1.conf: this config has no keys"),
        (b"rootfs: local:1/a.raw", "1.conf", "a container's config"),
        (
            b"name: a\nname: \xe9",
            "1.conf",
            "1.conf:2:1: this line is neither UTF-8",
        ),
        (
            b"name: a\ncipassword hunter2",
            "1.conf",
            "1.conf:2:1: this line is not `key: value`",
        ),
        (
            b"cipasword: hunter2",
            "1.conf",
            "write `cipassword` if you meant that",
        ),
        (b"", "2.conf", "cannot read 2.conf"),
        (b"", "310.conf --resolv-conf gone", "cannot read gone"),
        (b"", "310.conf --seed-from qcow2", "qemu-img convert"),
        (
            b"",
            "310.conf --seed-from 310.conf",
            "not an ISO 9660 image",
        ),
        (
            b"",
            "310.conf --seed-from old.iso",
            "old.iso: this image has no cloud-init meta-data",
        ),
    ] {
        host.write("1.conf", config);
        let said = import(&host, words).fails();
        assert_has!(said, expected, "fix: ");
        assert!(
            !said.contains("hunter2") && report(import(&host, words))["ok"] == false,
            "{said}"
        );
    }
    assert_has!(
        host.cli("import proxmox 310.conf --storage-cfg resolv.conf")
            .fails(),
        "resolv.conf:1:1: "
    );
    assert_has!(
        import(&host, "310.conf --pve-version 8 --resolv-conf storage.cfg")
            .exits(0)
            .stderr,
        "has no name server"
    );
    assert_has!(
        import(&host, "310.conf --pve-version 6").exits(2).stderr,
        "--instance-id"
    );
}

fn a_damaged_seed_is_an_error_at_worst() {
    let host = with_fixtures(Host::idle());
    make_old_seed(&host);
    let (image, mut random) = (fs::read(host.path("old.iso")).unwrap(), Random::new(7));
    let used: Vec<_> = (0..image.len())
        .filter(|at| ![0, b' '].contains(&image[*at]))
        .collect();
    // The rounds prove nothing if the image is refused even without damage.
    host.write("damaged.iso", &image[..=used[used.len() - 1]]);
    import(&host, "310.conf --seed-from damaged.iso").ok();
    let mut refusals = 0;
    for round in 0..60 {
        let mut damaged = image[..=used[used.len() - 1]].to_vec();
        (0..20).for_each(|_| damaged[used[random.below(used.len())]] = random.byte());
        damaged.truncate(if round % 4 == 0 {
            used[random.below(used.len())]
        } else {
            usize::MAX
        });
        host.write("damaged.iso", damaged);
        let report = report(import(&host, "310.conf --seed-from damaged.iso"));
        assert!(
            report["ok"] == true || report["findings"].to_string().contains("\"error\""),
            "{report:#}"
        );
        if report["ok"] == false {
            refusals += 1;
        }
    }
    assert!(refusals > 0, "no damage was noticed");
}

/// A storage.cfg with every storage that the samples name.
fn sample_host() -> Host {
    let host = Host::idle();
    host.write(
        "storage.cfg",
        "zfspool: local-zfs\n pool rpool/data\nlvmthin: local-lvm\n vgname pve\nlvm: lvm\n vgname shared\n\
         lvmthin: nvme\n vgname nvme\nnfs: nfs\ndir: sda1\n path /mnt/sda1\n\
         rbd: rbd-store\n pool a\nrbd: krbd-store\n pool b\n krbd 1\n",
    );
    host
}

fn every_recorded_instance_id_is_reproduced() {
    let cases: Vec<Value> =
        serde_json::from_slice(&fs::read(samples().join("expected.json")).unwrap()).unwrap();
    let cases: Vec<_> = cases
        .iter()
        .filter(|case| case["instance_id"].is_string())
        .collect();
    assert!(
        cases
            .iter()
            .any(|case| case["config"] == "06-as-last-applied.conf")
    );
    for case in cases {
        let host = sample_host();
        let servers = case["host_nameservers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|server| ("nameserver", server));
        let lines = servers.chain([("search", &case["host_search"])]);
        let lines = lines.filter_map(|(word, value)| Some(format!("{word} {}\n", value.as_str()?)));
        host.write("resolv.conf", lines.collect::<String>());
        let words = format!(
            "--assume-uefi --resolv-conf resolv.conf --vmid {} --pve-version {}",
            case["vmid"], case["pve"]
        );
        let check = |config: &str| {
            let report = report(import(&host, &words).input(config).arg("-"));
            assert_eq!(
                report["instance_id"], case["instance_id"],
                "{} {words}\n{report:#}",
                case["config"]
            );
            let meta_data = new_seed(&host, report["manifest"].as_str().unwrap())("meta-data");
            assert_has!(meta_data, format!("instance-id: {}\n", case["instance_id"]));
        };
        let read = |name: &str| fs::read_to_string(samples().join(name)).unwrap();
        // The recorded ids are of the main section alone. With its sections, 06 has the id that its guest last saw.
        check(
            read(case["config"].as_str().unwrap())
                .split("\n[")
                .next()
                .unwrap(),
        );
        if case["config"] == "06-as-last-applied.conf" {
            check(&read("06-pending-special-snapshot.conf"));
        }
    }
}

fn every_sample_gives_a_manifest_or_its_blockers() {
    let configs = files_below(&samples())
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "conf"));
    let configs: Vec<_> = configs.collect();
    assert!(!configs.is_empty());
    for config in configs {
        let (host, text) = (sample_host(), fs::read_to_string(&config).unwrap());
        host.write("resolv.conf", "");
        let vmid = text
            .split("vm-")
            .nth(1)
            .and_then(|rest| rest.split('-').next())
            .unwrap_or("100");
        let run = || import(&host, NODE).arg(&config).arg("--vmid").arg(vmid);
        let first = report(run());
        let reported = ["translated", "dropped", "blocking"]
            .map(|outcome| keys(&first, outcome))
            .concat();
        let main = text
            .lines()
            .take_while(|line| !line.starts_with('['))
            .filter(|line| !line.starts_with('#'));
        for (key, _) in main.filter_map(|line| line.split_once(':')) {
            assert!(
                reported.contains(&key),
                "{}: {key} is not reported",
                config.display()
            );
        }

        let mut blocking = keys(&first, "blocking");
        assert_eq!(
            blocking.contains(&"bios"),
            !text.split("\n[").next().unwrap().contains("bios: ovmf")
        );
        blocking.retain(|key| *key != "bios");
        let expected = match &config.file_name().unwrap().to_str().unwrap()[..2] {
            "09" => "tpmstate0",
            "10" => "hostpci0 usb0 usb1 virtiofs0 virtiofs1 virtiofs2",
            "12" => "scsi1 scsi2 scsi3 scsi5 scsi6 scsi7",
            _ => "",
        };
        assert_eq!(blocking.join(" "), expected, "{}", config.display());
        let decided = blocking
            .iter()
            .fold(run().arg("--assume-uefi"), |command, key| {
                command.arg("--drop").arg(key)
            });
        host.cli("check --strict -").input(decided.ok()).ok();
    }
}
