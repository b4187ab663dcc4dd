//! Lists of parts, and the parts within MIME messages and archives.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::support::{
    KEY, assert_clean, assert_one_finding, assert_warning, config, found_in, gzip,
};
use crate::testing::{findings, mime_message};

#[test]
fn a_list_that_another_replaces_draws_a_warning() {
    let with_runcmd = r##""#cloud-config\nruncmd: [a]""##;
    let vendor_data = "#cloud-config\nbootcmd: [b]\nruncmd: [b]";
    let found = found_in(
        "vendor_data",
        vendor_data,
        &format!("user_data: {with_runcmd}"),
    );
    assert_one_finding(
        &found,
        "warning: /F:3:1",
        "user-data's `runcmd` replaces this list",
    );

    let found = findings(&format!(
        "cloud_init: {{user_data: [{with_runcmd}, {with_runcmd}]}}"
    ));
    assert_one_finding(&found, "warning: ", "user_data[1]: this list replaces");
}

#[test]
fn a_part_of_a_message_is_checked_where_it_lies() {
    let mime = mime_message(&["Content-Type: text/cloud-config\n\nlocale: a\npackages: b"]);
    assert_warning(
        "user_data",
        &mime,
        "/F:8:11: desired.cloud_init.user_data: `packages` takes",
    );
    assert_warning("user_data", gzip(&mime), "/F:8:11");
    assert_warning("user_data", mime.replace('\n', "\r\n"), "/F:8:11");

    let archive = "#cloud-config-archive\n- content: |\n    packages: b\n";
    assert_warning("user_data", archive, "/F:3:15");
}

#[test]
fn an_encoded_part_is_decoded_and_unpacked() {
    let body = config("packages: b");
    for (content_type, bytes) in [
        ("text/cloud-config", body.clone().into_bytes()),
        ("application/x-gzip", gzip(&body)),
    ] {
        let encoded = BASE64.encode(bytes);
        let part =
            format!("Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n{encoded}");
        assert_warning("user_data", mime_message(&[&part]), "/F:5:1");
        assert_warning("user_data", mime_message(&[&part]), "once decoded, at 2:11");
    }
}

#[test]
fn one_broken_part_does_not_stop_a_start() {
    for (part, expected) in [
        (
            "Content-Type: text/cloud-config\n\na: b: c",
            "not valid YAML",
        ),
        ("Content-Type: text/x-shellscript\n\necho a", "no `#!` line"),
        (
            "Content-Type: text/yaml\n\na: b",
            "neither a type nor a header",
        ),
    ] {
        assert_warning("user_data", mime_message(&[part]), expected);
    }
}

#[test]
fn scripts_in_one_message_need_names_of_their_own() {
    let script = |name: &str| {
        format!(
            "Content-Type: text/x-shellscript\nContent-Disposition: attachment; filename={name}\n\n#!/bin/sh"
        )
    };
    assert_clean("user_data", mime_message(&[&script("a"), &script("b")]));
    assert_warning(
        "user_data",
        mime_message(&[&script("a"), &script("a")]),
        "that one does not run",
    );
}

#[test]
fn lock_outs_are_judged_on_the_parts_together() {
    let with_parts = |first: &str, second: &str| {
        let parts = [config(first), config(second)];
        findings(&format!("cloud_init: {{user_data: {parts:?}}}"))
    };
    let keys = format!("ssh_authorized_keys: [{KEY}]");
    assert_one_finding(
        &with_parts(&keys, "users: [ann]"),
        "warning: ",
        "user_data[1]: `users` lacks",
    );

    let locked = "users: [{name: ann, plain_text_passwd: a}]";
    assert_eq!(
        with_parts(locked, "chpasswd: {users: [{name: ann, type: RANDOM}]}"),
        ""
    );
}
