//! Headers, encodings, and the kinds of payload.

use super::support::{
    assert_clean, assert_error, assert_one_finding, assert_warning, found_in, gzip,
};
use crate::lint::check_boot_hints;
use crate::testing::{findings, utf16_le};
use crate::text::MIB;

#[test]
fn a_header_that_is_missing_or_not_first_is_refused() {
    for (payload, expected) in [
        (
            "packages: [a]\n",
            "/F:1:1: desired.cloud_init.user_data: has no header",
        ),
        ("---\n#cloud-config\n", "starts with `---`"),
        (
            "# managed by us\n#cloud-config\n",
            "has text above its header",
        ),
        ("files/user-data.yaml", "write {file: PATH}"),
    ] {
        assert_error("user_data", payload, expected);
    }
    assert_clean("user_data", "\n  #CLOUD-CONFIG\n---\npackages: [a]\n");
}

#[test]
fn a_misspelt_header_draws_a_suggestion() {
    for header in [
        "# cloud-config",
        "#cloud_config",
        "#cloudconfig",
        "#cloud-confg",
    ] {
        let payload = format!("{header}\na: b\n");
        assert_error("vendor_data", payload, "did you mean `#cloud-config`?");
    }
    assert_error(
        "vendor_data",
        "#cloud-init\na: b\n",
        "start it with `#cloud-config`",
    );
}

#[test]
fn a_byte_order_mark_is_removed_unless_it_is_compressed() {
    let payload = "\u{feff}#cloud-config\n{}";
    assert_clean("user_data", payload);
    assert_error("user_data", gzip(payload), "starts with a byte-order mark");
}

#[test]
fn other_encodings_than_utf8_are_refused() {
    for field in ["user_data", "meta_data", "network_config"] {
        assert_error(field, utf16_le("\u{feff}#cloud-config"), "is UTF-16");
        assert_error(field, utf16_le("#cloud-config"), "is UTF-16");
    }
    let expected = "/F:2:1: desired.cloud_init.user_data: is not UTF-8";
    assert_error("user_data", b"#cloud-config\nlocale: \xe9", expected);
}

#[test]
fn crlf_is_taken_and_a_blank_line_above_a_script_is_not() {
    assert_clean("user_data", "#cloud-config\r\nruncmd: [a]\r\n");
    assert_clean("user_data", "#!/bin/sh\r\ntrue\r\n");
    assert_error("user_data", "\n#!/bin/sh\n", "blank space above its header");
}

#[test]
fn gzip_is_unpacked_and_checked() {
    assert_clean("user_data", gzip("#cloud-config\nruncmd: [a]"));

    let misspelt = gzip("#cloud-config\nruncmds: [a]");
    assert_warning("user_data", &misspelt, "/F:2:1");
    assert_warning("user_data", &misspelt, "did you mean `runcmd`?");
    assert_error("user_data", &misspelt[..15], "damaged or cut short");

    let too_large = gzip(vec![b'#'; MIB]).repeat(33);
    assert_error("user_data", too_large, "expands past the limit of 32 MiB");
}

#[test]
fn base64_is_refused() {
    let of_cloud_config = "I2Nsb3VkLWNvbmZpZwp7fQo=\n";
    let of_gzip = "H4sIAAAAAAAAA1NOzskvTdFNzs9Ly0znAgAFVrO4\nDgAAAA==";
    assert_error("user_data", of_cloud_config, "is in base64");
    assert_error("user_data", of_gzip, "is in base64");
}

#[test]
fn mime_needs_its_headers_and_its_boundary() {
    let content_type = "Content-Type: multipart/mixed;\n boundary=\"b\"\n";
    let headers = format!("{content_type}MIME-Version: 1.0\n");
    let body = "\n--b\nContent-Type: text/cloud-config\n\n{}\n--b--\n";
    assert_clean("user_data", format!("{headers}{body}"));
    for (payload, expected) in [
        (format!("{content_type}{body}"), "no whole MIME message"),
        (format!("\n{headers}{body}"), "no whole MIME message"),
        (format!("{headers}\n--c\n"), "this message's boundary"),
    ] {
        assert_error("user_data", payload, expected);
    }
}

#[test]
fn non_ascii_text_that_mentions_mime_draws_a_warning() {
    let payload = "#cloud-config\nfinal_message: 'MIME-Version: é'";
    assert_warning("user_data", payload, "corrupts its non-ASCII text");
}

#[test]
fn a_template_is_never_parsed_as_yaml() {
    let template = "## template: jinja\n#cloud-config\n{% if a %}\nb: {{ c }}\n{% endif %}";
    assert_clean("user_data", template);
    assert_error("user_data", format!("\n{template}"), "blank space");
    assert_error("network_config", template, "renders templates only");

    let misspelt = "## template:jinja\n#cloud-config\n";
    assert_error("user_data", misspelt, "did you mean `## template: jinja`?");
}

#[test]
fn a_body_must_have_the_shape_that_its_header_promises() {
    assert_warning("user_data", "#cloud-config\n", "write `{}`");
    assert_warning(
        "user_data",
        "#cloud-config\n((a . b))",
        "write `key: value`",
    );
    assert_error("user_data", "#cloud-config-archive\na: b", "list of parts");
}

#[test]
fn findings_in_an_inline_payload_are_placed_in_the_manifest() {
    let found = findings(
        "cloud_init:
  user_data: |

    #cloud-config
    pakages: [a]
    runcmd: []
    runcmd: [a]",
    );
    let warnings: Vec<&str> = found
        .lines()
        .filter(|line| line.starts_with("warning"))
        .collect();
    assert_eq!(warnings.len(), 2, "{found}");
    assert!(warnings[0].starts_with("warning: vm.yaml:12:7:"), "{found}");
    assert!(warnings[1].starts_with("warning: vm.yaml:10:7:"), "{found}");
}

#[test]
fn an_error_says_how_to_turn_the_checks_off() {
    let payload = "#cloud-config\na: b: c";
    let expected = "/F:2:5: desired.cloud_init.user_data: not valid YAML";
    assert_error("user_data", payload, expected);
    assert_error("user_data", payload, "`unchecked: [user_data]`");
    assert_eq!(found_in("user_data", payload, "unchecked: [user_data]"), "");
}

#[test]
fn meta_data_needs_an_id_that_is_text() {
    assert_clean("meta_data", r#"{"instance-id": "007"}"#);
    assert_warning("meta_data", "local-hostname: a", "has no instance-id");
    let expected = "/F:1:14: desired.cloud_init.meta_data: the guest does not read this as text";
    assert_warning("meta_data", "instance-id: 007", expected);
}

#[test]
fn ignition_is_taken_only_alone_and_on_iso_9660() {
    let config = r#"{"ignition": {"version": "3.4.0"}}"#;
    assert_clean("user_data", config);

    let found = found_in("user_data", config, "filesystem: vfat");
    assert_one_finding(&found, "warning: ", "mounts only ISO 9660");

    let found = findings(&format!("cloud_init: {{user_data: ['{config}']}}"));
    assert_one_finding(&found, "error: ", "cannot be joined");
}

#[test]
fn boot_options_that_override_the_seed_draw_a_warning() {
    for (cmdline, expected) in [
        ("ds=nocloud;i=a", "sets the instance-id"),
        ("ro 'ds=nocloud-net;s=http://a/'", "names another seed"),
        ("ci.ds=nocloud;dsmode=net;h=a", "sets the host name"),
        ("ds=ec2", "names another datasource"),
        ("cloud-init=disabled", "from reading the seed"),
    ] {
        let warning = check_boot_hints(cmdline).unwrap();
        assert!(warning.message.contains(expected), "{warning}");
    }
    assert_eq!(check_boot_hints("ds=nocloud rds=x"), None);
}

#[test]
fn the_empty_files_of_cloud_inits_how_to_are_taken() {
    for empty in ["", "\n", "\u{feff}\r\n"] {
        assert_clean("network_config", empty);
        assert_clean("vendor_data", empty);
        assert_warning("meta_data", empty, "has no instance-id");
        assert_error("user_data", empty, "is blank");
    }
}

#[test]
fn a_talos_config_is_taken_only_alone_and_without_a_header() {
    let machine = "version: v1alpha1\nmachine:\n  type: worker\n";
    assert_clean("user_data", machine);
    assert_clean(
        "user_data",
        format!("{machine}---\napiVersion: v1alpha1\nkind: HostnameConfig\n"),
    );
    assert_warning(
        "user_data",
        format!("#cloud-config\n{machine}"),
        "Talos ignores",
    );
    assert_error("vendor_data", machine, "only as the whole of user-data");
    assert_error("user_data", "version: v2\nmachine: {}\n", "has no header");
}
