//! Cloud-configs against the table of modules.

use super::support::{assert_clean, assert_warns, config, found_in};
use crate::manifest::SeedFile;
use crate::testing::vm_with;

#[test]
fn keys_types_and_words_are_checked_at_every_depth() {
    for (body, expected) in [
        (
            "packages: nginx",
            "/F:2:11: desired.cloud_init.user_data: `packages` takes a list",
        ),
        ("users: [default, {name: a, home: /a}]", "/F:2:28"),
        (
            "users: [default, {name: a, shel: /a}]",
            "did you mean `shell`?",
        ),
        (
            "apt: {sources: {a: {sorce: b}}}",
            "`apt.sources.*` has no such key",
        ),
        (
            "write_files: [{content: a}]",
            "`write_files[]` lacks `path`",
        ),
        (
            "write_files: [{path: /a, encoding: bas64}]",
            "did you mean `base64`?",
        ),
        (
            "power_state: {mode: reboot, timeout: soon}",
            "takes a whole number",
        ),
        ("package_update: 'true'", "without quotes"),
        ("hostname: 007", "but as a number"),
        ("packages: [git curl]", "several names in one item"),
        ("runcmd: []", "has nothing in it"),
    ] {
        assert_warns(body, expected);
    }
}

#[test]
fn other_modules_have_only_their_type_checked() {
    assert_clean("user_data", config("chef: {anything: [1]}"));
    assert_warns("chef: [a]", "`chef` takes a mapping");
}

#[test]
fn what_is_deprecated_is_not_said_to_be_ignored() {
    for body in [
        "chpasswd: {list: 'a:b'}",
        "apt_mirror: http://a/",
        "apt_sources: []",
        "apt_update: true",
    ] {
        assert_warns(body, "is deprecated: cloud-init still applies it");
    }
    assert_warns("apt_proxy: a\napt: {conf: b}", "has no effect beside `apt`");
}

#[test]
fn chef_and_zypper_run_at_every_boot() {
    let vm = vm_with(r##"cloud_init: {user_data: "#cloud-config\nchef: {a: b}\nzypper: {a: b}"}"##);
    let tasks = &vm.unwrap().tasks[&SeedFile::UserData];
    assert!(tasks.first_boot.is_empty());
    assert_eq!(tasks.every_boot.len(), 2);
}

#[test]
fn anchors_and_merge_keys_are_followed() {
    assert_clean(
        "user_data",
        config("write_files: [&a {path: /a}, {<<: *a, content: b}]"),
    );
    assert_warns("bootcmd: &a [b]\nhostname: *a", "`hostname` takes text");
}

#[test]
fn no_finding_quotes_the_payload() {
    let body = "SECRET: SECRET
users: [{name: SECRET, SECRET: 1, passwd: SECRET, ssh_authorized_keys: [SECRET]}]
apt: {sources: {SECRET: SECRET}}
runcmd: [{SECRET: SECRET}]
write_files: [{path: /home/SECRET/a, permissions: SECRET, encoding: SECRET}]";
    let found = found_in("user_data", config(body), "");
    assert_eq!(found.matches("warning: ").count(), 10, "{found}");
    assert!(!found.contains("SECRET"), "{found}");
}

#[test]
fn a_long_list_is_checked_to_its_end_and_its_findings_are_capped() {
    let commands = "- a\n".repeat(5000);
    assert_warns(&format!("runcmd:\n{commands}- a: b"), "/F:5003:3");

    let found = found_in(
        "user_data",
        config(&format!("runcmd:\n{}", "- a: b\n".repeat(5000))),
        "",
    );
    assert_eq!(found.matches("warning: ").count(), 50);
    let note = ":3: desired.cloud_init.user_data: the payloads have more faults than are shown";
    assert!(found.contains(note), "{found}");
}
