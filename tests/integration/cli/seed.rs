//! Seed images, as independent readers see them.

use std::collections::BTreeMap;
use std::fs;

use super::inspect::mode;
use crate::rig::{Cmd, Host, Random, Test, readers};

pub fn tests() -> Vec<Test> {
    tests![[]
        files_of_any_size_come_back_byte_for_byte,
        names_survive_in_joliet_and_rock_ridge,
        the_same_inputs_give_the_same_bytes,
        only_a_seed_is_overwritten,
        parts_are_what_an_email_parser_finds,
    ]
}

const FILESYSTEMS: [&str; 2] = ["iso9660", "vfat"];

fn files_of_any_size_come_back_byte_for_byte() {
    let host = Host::idle();
    let mut random = Random::new(1);
    // The sizes lie around the edges of sectors and clusters, past what FAT12 holds, and at the
    // limit.
    let mut sizes = vec![
        1,
        511,
        512,
        513,
        2047,
        2048,
        2049,
        65_536,
        150 * 2048,
        5 << 20,
        32 << 20,
    ];
    for _ in 0..6 {
        sizes.push(1 + random.below(600_000));
    }
    for size in sizes {
        for filesystem in FILESYSTEMS {
            assert_round_trip(&host, filesystem, &payload_of(size, &mut random));
        }
    }
}

/// One letter, and then runs of zeros between runs of random bytes. The pattern's length is a
/// prime, so it never lines up with a sector.
fn payload_of(size: usize, random: &mut Random) -> Vec<u8> {
    let mut pattern = Vec::new();
    for offset in 0..4099 {
        let byte = if offset % 2000 < 1100 {
            0
        } else {
            random.byte()
        };
        pattern.push(byte);
    }
    let mut payload = b"x".to_vec();
    while payload.len() < size {
        payload.extend_from_slice(&pattern);
    }
    payload.truncate(size);
    payload
}

/// Builds a seed with `payload` as its user-data, and reads all four of its files back.
fn assert_round_trip(host: &Host, filesystem: &str, payload: &[u8]) {
    host.write("payload", payload);
    let cloud_init = format!(
        "cloud_init:
  filesystem: {filesystem}
  unchecked: [user_data]
  user_data: {{file: payload}}
  meta_data: 'instance-id: a'
  vendor_data: '#!/bin/true'
  network_config: 'version: 2'"
    );
    host.manifest("vm", &cloud_init);
    host.cli("seed vm.yaml -o seed").ok();

    let seed = host.path("seed");
    assert_eq!(readers::identify(&seed), ["cidata", filesystem]);
    let mut files = readers::extract(&seed);
    let user_data = files.remove("user-data").unwrap();
    assert!(
        user_data == payload,
        "{} bytes on {filesystem}",
        payload.len()
    );
    let other_files = BTreeMap::from([
        ("meta-data".into(), "instance-id: a".into()),
        ("network-config".into(), "version: 2".into()),
        ("vendor-data".into(), "#!/bin/true".into()),
    ]);
    assert_eq!(files, other_files);
    assert!(fs::read(seed).unwrap().ends_with(&[0; 4096]));
}

fn names_survive_in_joliet_and_rock_ridge() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}");
    host.cli("seed vm.yaml -o seed").ok();
    for extension in ["-J", "-R"] {
        let names = host.command("isoinfo -f -i seed").arg(extension).ok();
        assert_eq!(names.replace(";1", ""), "/meta-data\n/user-data\n");
    }
    assert_eq!(
        readers::user_data(&host.path("seed")),
        "#cloud-config\n{}\n"
    );
}

/// A migration's source and target each build the seed, perhaps with different releases.
fn the_same_inputs_give_the_same_bytes() {
    let host = Host::idle();
    for (filesystem, expected) in [
        ("iso9660", "3f9dd1894687a77c"),
        ("vfat", "06dd65f04a791232"),
    ] {
        host.manifest(
            "vm",
            &format!("cloud_init: {{filesystem: {filesystem}, user_data: '#!/bin/true'}}"),
        );
        for zone in ["UTC", "Asia/Bangkok"] {
            let image = host
                .cli("seed vm.yaml -o -")
                .env("TZ", zone)
                .exits(0)
                .stdout;
            let checksum = Cmd::new("sha256sum").input(image).ok();
            assert_eq!(&checksum[..16], expected, "{filesystem} in {zone}");
        }
    }
}

fn only_a_seed_is_overwritten() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}");
    assert_has!(
        host.cli("seed vm.yaml -o vm.yaml").fails(),
        "vm.yaml exists, and is not a seed"
    );
    host.cli("seed vm.yaml -o seed").ok();
    host.manifest("vm", "cloud_init: {user_data: '#!/new'}");
    host.cli("seed vm.yaml -o seed").ok();
    assert_eq!(readers::user_data(&host.path("seed")), "#!/new");
    assert_eq!(mode(&host.path("seed")), 0o600);
    host.manifest("bare", "");
    assert_has!(
        host.cli("seed bare.yaml -o other").fails(),
        "there is no seed"
    );
}

/// A list of payloads becomes one MIME message. cloud-init reads it with Python's `email`, and so
/// does this test.
fn parts_are_what_an_email_parser_finds() {
    let host = Host::idle();
    host.write(
        "credentials/password",
        "\u{feff}#cloud-config\r\npassword: pässword\r\n",
    );
    host.write(
        "script.gz",
        Cmd::new("gzip").input("#!/bin/sh\necho 🦀").exits(0).stdout,
    );
    host.write(
        "message",
        "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n\
         --b\nContent-Type: text/jinja2\n\n{{ a }}\n--b--\n",
    );
    host.manifest(
        "vm",
        "cloud_init:\n  user_data: ['#cloud-boothook', {credential: password}, {file: script.gz}, {file: message}]",
    );
    host.cli("seed vm.yaml -o seed")
        .env("CREDENTIALS_DIRECTORY", host.path("credentials"))
        .ok();
    let script = "import email, sys
for part in email.message_from_file(sys.stdin).walk():
    if not part.is_multipart(): print(part.get_content_type(), repr(part.get_payload(decode=True).decode()))";
    assert_eq!(
        Cmd::new("/usr/bin/python3")
            .words("-X utf8 -c")
            .arg(script)
            .input(readers::user_data(&host.path("seed")))
            .ok(),
        "text/cloud-boothook '#cloud-boothook'\ntext/cloud-config '#cloud-config\\r\\npassword: pässword\\r\\n'\n\
         text/x-shellscript '#!/bin/sh\\necho 🦀'\ntext/jinja2 '{{ a }}'\n"
    );
}
