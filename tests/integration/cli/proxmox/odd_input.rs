//! Input that is oddly encoded, wrong or damaged.

use std::fs;

use super::command::{NODE, import, json_report};
use super::fixtures::{make_image, make_old_seed, with_fixtures};
use crate::cli::set_up::in_utf16;
use crate::rig::{Host, Random};

pub fn files_as_editors_save_them_read_alike() {
    let host = with_fixtures(Host::idle());
    let expected = import(&host, "310.conf").words(NODE).ok();
    assert_has!(expected, "guest_cid: 310");
    let originals = ["310.conf", "storage.cfg", "resolv.conf"].map(|name| (name, host.read(name)));
    let editors: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.replace('\n', "\r").into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        in_utf16,
    ];
    for save in editors {
        for (name, text) in &originals {
            host.write(name, save(text));
        }
        assert_eq!(import(&host, "310.conf").words(NODE).ok(), expected);
    }
}

pub fn bad_input_is_named_with_its_fix() {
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
        assert!(!said.contains("hunter2"), "{said}");
        assert_eq!(json_report(import(&host, words))["ok"], false);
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

/// Random damage to the old seed gives a manifest or a reported error, and never a crash.
pub fn a_damaged_seed_is_an_error_at_worst() {
    let host = with_fixtures(Host::idle());
    make_old_seed(&host);
    let mut image = fs::read(host.path("old.iso")).unwrap();
    // Most of the image is padding, where damage would change nothing.
    let used_offsets: Vec<_> = (0..image.len())
        .filter(|offset| ![0, b' '].contains(&image[*offset]))
        .collect();
    image.truncate(used_offsets.last().unwrap() + 1);

    // The rounds would prove nothing if the image were refused even without damage.
    host.write("damaged.iso", &image);
    import(&host, "310.conf --seed-from damaged.iso").ok();

    let mut random = Random::new(7);
    let mut refusals = 0;
    for round in 0..60 {
        let mut damaged = image.clone();
        for _ in 0..20 {
            let byte = random.byte();
            let offset = used_offsets[random.below(used_offsets.len())];
            damaged[offset] = byte;
        }
        if round % 4 == 0 {
            damaged.truncate(used_offsets[random.below(used_offsets.len())]);
        }
        host.write("damaged.iso", damaged);
        let report = json_report(import(&host, "310.conf --seed-from damaged.iso"));
        if report["ok"] == false {
            assert_has!(report["findings"], "\"error\"");
            refusals += 1;
        }
    }
    assert!(refusals > 0, "no damage was noticed");
}
