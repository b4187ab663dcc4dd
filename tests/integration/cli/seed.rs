//! Seed images, as independent readers see them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::rig::{Cmd, Host, Test, readers};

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
    let mut random = crate::rig::Random::new(1);
    // Around the edges of sectors and clusters, past FAT12, and at the limit.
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
    sizes.extend((0..6).map(|_| 1 + random.below(600_000)));
    for (size, filesystem) in sizes
        .into_iter()
        .flat_map(|size| FILESYSTEMS.map(|filesystem| (size, filesystem)))
    {
        let block: Vec<u8> = (0..4099)
            .map(|at| if at % 2000 < 1100 { 0 } else { random.byte() })
            .collect();
        let payload: Vec<u8> = b"x"
            .iter()
            .chain(block.iter().cycle())
            .copied()
            .take(size)
            .collect();
        host.write("payload", &payload);
        host.manifest(
            "vm",
            &format!(
                "cloud_init:\n  filesystem: {filesystem}\n  unchecked: [user_data]\n  user_data: {{file: payload}}\n  \
             meta_data: 'instance-id: a'\n  vendor_data: '#!/bin/true'\n  network_config: 'version: 2'"
            ),
        );
        host.cli("seed vm.yaml -o seed").ok();
        assert_eq!(
            readers::identify(&host.path("seed")),
            ["cidata", filesystem]
        );
        let mut files = readers::extract(&host.path("seed"));
        assert!(
            files.remove("user-data").unwrap() == payload,
            "{size} bytes on {filesystem}"
        );
        let rest = [
            ("meta-data", "instance-id: a"),
            ("network-config", "version: 2"),
            ("vendor-data", "#!/bin/true"),
        ];
        assert_eq!(
            files,
            rest.map(|(name, text)| (name.into(), text.into())).into()
        );
        assert!(fs::read(host.path("seed")).unwrap().ends_with(&[0; 4096]));
    }
}

fn names_survive_in_joliet_and_rock_ridge() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}");
    host.cli("seed vm.yaml -o seed").ok();
    for extension in ["-J", "-R"] {
        assert_eq!(
            host.command("isoinfo -f -i seed")
                .arg(extension)
                .ok()
                .replace(";1", ""),
            "/meta-data\n/user-data\n"
        );
    }
    assert_eq!(
        readers::user_data(&host.path("seed")),
        "#cloud-config\n{}\n"
    );
}

/// A migration's source and target build the seed apart, perhaps with different releases.
fn the_same_inputs_give_the_same_bytes() {
    let host = Host::idle();
    for (filesystem, expected) in FILESYSTEMS
        .into_iter()
        .zip(["3f9dd1894687a77c", "06dd65f04a791232"])
    {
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
            assert_eq!(
                &Cmd::new("sha256sum").input(image).ok()[..16],
                expected,
                "{filesystem}"
            );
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
    assert_eq!(
        host.path("seed").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    host.manifest("bare", "");
    assert_has!(
        host.cli("seed bare.yaml -o other").fails(),
        "there is no seed"
    );
}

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
    host.write("message", "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n--b\nContent-Type: text/jinja2\n\n{{ a }}\n--b--\n");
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
