//! A test for each kind of fault that users of similar tools report.

use std::io::Write;

use super::check_boot_hints;
use crate::seed::PayloadReader;
use crate::testing::{findings, findings_with, vm_with};

/// What is found in `payload`, given as a file, beside the further lines of `cloud_init`.
fn found_in(field: &str, payload: impl AsRef<[u8]>, beside: &str) -> String {
    let payload = payload.as_ref().to_vec();
    let reader = PayloadReader {
        read_file: &|_, _| Ok(payload.clone()),
        credentials: None,
    };
    let nic = "networks: [{id: a, mac_address: '52:54:00:12:34:56'}, {id: b, mac_address: '02:00:00:00:00:aa'}]";
    let lines = format!("{nic}\ncloud_init:\n  {field}: {{file: /F}}\n  {beside}");
    findings_with(&lines, &reader).replace("/F", "F")
}

#[track_caller]
fn assert_finds(field: &str, payload: impl AsRef<[u8]>, expected: &[&str]) {
    let found = found_in(field, payload, "");
    assert!(
        expected.iter().all(|part| found.contains(part)) && found.is_empty() == expected.is_empty(),
        "{found}"
    );
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_header_that_is_missing_misspelt_or_not_first() {
    assert_finds(
        "user_data",
        "packages: [a]\n",
        &["error: F:1:1: desired.cloud_init.user_data: has no header"],
    );
    assert_finds(
        "user_data",
        "---\n#cloud-config\n",
        &["error", "starts with `---`"],
    );
    assert_finds(
        "user_data",
        "# managed by us\n#cloud-config\n",
        &["error", "has text above its header"],
    );
    assert_finds(
        "user_data",
        "files/user-data.yaml",
        &["error", "write {file: PATH}"],
    );
    for header in [
        "# cloud-config",
        "#cloud_config",
        "#cloudconfig",
        "#cloud-confg",
        "#cloud-init",
    ] {
        assert_finds(
            "vendor_data",
            format!("{header}\na: b\n"),
            &["error", "`#cloud-config`"],
        );
    }
    assert_finds("user_data", "\n  #CLOUD-CONFIG\n---\npackages: [a]\n", &[]);
}

#[test]
fn a_byte_order_mark_is_removed_and_utf16_refused() {
    assert_finds("user_data", "\u{feff}#cloud-config\n{}", &[]);
    assert_finds(
        "user_data",
        gzip("\u{feff}#cloud-config\n{}".as_bytes()),
        &["error", "byte-order mark"],
    );
    for field in ["user_data", "meta_data", "network_config"] {
        assert_finds(
            field,
            Vec::from_iter(
                "\u{feff}#cloud-config"
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes),
            ),
            &["error", "is UTF-16"],
        );
    }
    assert_finds(
        "user_data",
        b"#cloud-config\nlocale: \xe9",
        &["error: F:2:1", "is not UTF-8"],
    );
}

#[test]
fn crlf_is_taken_and_a_blank_line_above_a_script_is_not() {
    assert_finds("user_data", "#cloud-config\r\nruncmd: [a]\r\n", &[]);
    assert_finds("user_data", "#!/bin/sh\r\ntrue\r\n", &[]);
    assert_finds(
        "user_data",
        "\n#!/bin/sh\n",
        &["error", "blank space above its header"],
    );
}

#[test]
fn gzip_is_looked_into_and_base64_refused() {
    assert_finds("user_data", gzip(b"#cloud-config\nruncmd: [a]"), &[]);
    assert_finds(
        "user_data",
        gzip(b"#cloud-config\nruncmds: [a]"),
        &["warning: F:2:1", "`runcmd`"],
    );
    assert_finds(
        "user_data",
        &gzip(b"#cloud-config\n{}")[..15],
        &["error", "damaged"],
    );
    assert_finds(
        "user_data",
        gzip(&[b'#'; 1 << 20]).repeat(33),
        &["error", "expands past the limit of 32 MiB"],
    );
    for text in [
        "I2Nsb3VkLWNvbmZpZwp7fQo=\n",
        "H4sIAAAAAAAAA1NOzskvTdFNzs9Ly0znAgAFVrO4\nDgAAAA==",
    ] {
        assert_finds("user_data", text, &["error", "base64"]);
    }
}

#[test]
fn mime_needs_its_headers_and_its_boundary() {
    let body = "\n--b\nContent-Type: text/cloud-config\n\n{}\n--b--\n";
    let (kind, version) = (
        "Content-Type: multipart/mixed;\n boundary=\"b\"\n",
        "MIME-Version: 1.0\n",
    );
    assert_finds("user_data", format!("{kind}{version}{body}"), &[]);
    assert_finds(
        "user_data",
        format!("{kind}{body}"),
        &["error", "no whole MIME message"],
    );
    assert_finds(
        "user_data",
        format!("\n{kind}{version}{body}"),
        &["error", "no whole MIME message"],
    );
    assert_finds(
        "user_data",
        format!("{kind}{version}\n--c\n"),
        &["error", "boundary"],
    );
    assert_finds(
        "user_data",
        "#cloud-config\nfinal_message: 'MIME-Version: é'",
        &["warning", "corrupts"],
    );
}

#[test]
fn a_template_is_never_parsed_as_yaml() {
    assert_finds(
        "user_data",
        "## template: jinja\n#cloud-config\n{% if a %}\nb: {{ c }}\n{% endif %}",
        &[],
    );
    assert_finds(
        "user_data",
        "## template:jinja\n#cloud-config\n",
        &["error", "`## template: jinja`"],
    );
    assert_finds(
        "user_data",
        "\n## template: jinja\n#cloud-config\n",
        &["error", "blank space"],
    );
    assert_finds(
        "network_config",
        "## template: jinja\nversion: {{ v }}",
        &["error", "renders templates only"],
    );
}

#[test]
fn a_body_that_is_empty_or_no_mapping() {
    assert_finds("user_data", "#cloud-config\n", &["warning", "write `{}`"]);
    assert_finds(
        "user_data",
        "#cloud-config\n((system-file . \"x.scm\"))",
        &["warning", "not a mapping"],
    );
    assert_finds(
        "user_data",
        "#cloud-config-archive\na: b",
        &["error", "list of parts"],
    );
}

#[test]
fn a_list_that_another_replaces() {
    let runcmd = "\"#cloud-config\\nruncmd: [a]\"";
    let found = found_in(
        "vendor_data",
        "#cloud-config\nbootcmd: [b]\nruncmd: [b]",
        &format!("user_data: {runcmd}"),
    );
    assert!(
        found.starts_with("warning: F:3:1")
            && found.contains("user-data's `runcmd` replaces this list"),
        "{found}"
    );
    assert!(
        findings(&format!("cloud_init: {{user_data: [{runcmd}, {runcmd}]}}"))
            .contains("user_data[1]: this list replaces")
    );
}

#[test]
fn keys_reach_the_guest_whatever_user_data_holds() {
    let vm =
        vm_with("cloud_init: {ssh_authorized_keys: [k AAAA], user_data: 'broken: [', unchecked: [user_data]}").unwrap();
    let files = vm.seed.unwrap().files;
    assert_eq!(&*files[&crate::manifest::SeedFile::UserData], b"broken: [");
    assert!(
        files[&crate::manifest::SeedFile::MetaData].ends_with(b"public-keys:\n  - \"k AAAA\"\n")
    );
}

#[test]
fn a_mac_that_is_a_number_or_no_nics() {
    let v2 = |mac| format!("version: 2\nethernets:\n  a: {{match: {{macaddress: {mac}}}}}");
    assert_finds(
        "network_config",
        v2("52:54:00:12:34:56"),
        &["warning: F:3:27", "base-60"],
    );
    assert_finds("network_config", v2("'52:54:00:12:34:56'"), &[]);
    assert_finds("network_config", v2("02:00:00:00:00:aa"), &[]);
    assert_finds(
        "network_config",
        v2("02:00:00:00:00:AA"),
        &["warning", "lower case"],
    );
    assert_finds(
        "network_config",
        v2("52:54:00:12:34:60"),
        &["warning", "no NIC in the manifest"],
    );
    let v1 = "version: 1\nconfig: [{type: physical, mac_address: '02:00:00:00:00:01'}]";
    assert_finds("network_config", v1, &["warning", "no NIC in the manifest"]);
}

#[test]
fn network_config_with_or_without_its_wrapper() {
    for text in [
        "version: 2",
        "network: {version: 2}",
        "network: {version: 1, config: []}",
        "network: {config: disabled}",
    ] {
        assert_finds("network_config", text, &[]);
    }
    for text in [
        "version: '2'",
        "network: {version: 3}",
        "ethernets: {}",
        "version: 1",
        "[a]",
    ] {
        assert_finds("network_config", text, &["error", "version"]);
    }
}

#[test]
fn yaml_faults_are_placed_in_the_manifest() {
    let found = findings(
        "cloud_init:\n  user_data: |\n\n    #cloud-config\n    pakages: [a]\n    runcmd: []\n    runcmd: []",
    );
    let places: Vec<_> = found
        .lines()
        .filter_map(|line| {
            line.split(": ")
                .nth(1)
                .filter(|place| place.starts_with("vm"))
        })
        .collect();
    assert_eq!(places, ["vm.yaml:12:7", "vm.yaml:10:7"], "{found}");
    assert_finds(
        "user_data",
        "#cloud-config\na: b: c",
        &["error: F:2:5", "not valid YAML", "`unchecked: [user_data]`"],
    );
}

#[test]
fn meta_data_needs_an_id_that_is_text() {
    assert_finds(
        "meta_data",
        "local-hostname: a",
        &["warning", "no instance-id"],
    );
    assert_finds(
        "meta_data",
        "instance-id: 007",
        &["warning: F:1:14", "put it in quotes"],
    );
    assert_finds("meta_data", "{\"instance-id\": \"007\"}", &[]);
}

#[test]
fn ignition_passes_alone() {
    let config = r#"{"ignition": {"version": "3.4.0"}}"#;
    assert_finds("user_data", config, &[]);
    assert!(found_in("user_data", config, "filesystem: vfat").contains("Afterburn"));
    assert!(
        findings(&format!("cloud_init: {{user_data: ['{config}']}}")).contains("cannot be joined")
    );
}

#[test]
fn boot_options_that_outrank_the_seed() {
    for text in [
        "ds=nocloud;i=a",
        "ro 'ds=nocloud-net;s=http://a/'",
        "ds=nocloud;dsmode=net;h=a",
        "ds=ec2",
        "cloud-init=disabled",
    ] {
        assert!(check_boot_hints(text).is_some(), "{text}");
    }
    assert!(check_boot_hints("ds=nocloud rds=x").is_none());
}
