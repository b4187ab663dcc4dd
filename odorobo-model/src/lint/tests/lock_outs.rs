//! The mistakes that no schema sees. `tests/integration/guest/lock_outs.rs` shows what they do to a guest.

use super::support::{
    KEY, assert_clean, assert_one_finding, assert_warning, assert_warns, config, found_in,
};

#[track_caller]
fn assert_passes(body: &str) {
    assert_clean("user_data", config(body));
}

/// Text in the form of a SHA-512 hash.
fn hash() -> String {
    format!("$6$salt${}", "a".repeat(86))
}

fn user_with(settings: &str) -> String {
    format!("users: [{{name: ann, {settings}}}]")
}

#[test]
fn a_password_stays_locked_unless_something_unlocks_it() {
    let hash = hash();
    for password in [
        format!("passwd: {hash}"),
        format!("hashed_passwd: {hash}"),
        "plain_text_passwd: a".into(),
    ] {
        assert_warns(&user_with(&password), "stays locked");
        assert_warns(
            &user_with(&format!("{password}, lock_passwd: true")),
            "stays locked",
        );
        assert_passes(&user_with(&format!("{password}, lock_passwd: false")));
        assert_passes(&(user_with(&password) + "\nchpasswd: {users: [{name: ann, type: RANDOM}]}"));
    }
    assert_passes(&user_with("passwd: '*'"));
    assert_warns(
        &format!("users: [{{name: root, passwd: {hash}, lock_passwd: false}}]"),
        "root does not get",
    );
}

#[test]
fn a_password_must_have_the_form_that_its_key_takes() {
    let hash = hash();
    let unlocked = |password: &str| user_with(&format!("lock_passwd: false, {password}"));
    assert_warns(&unlocked("passwd: hunter2"), "this is plain text");
    assert_warns(
        &unlocked(&format!("hashed_passwd: {}", &hash[..40])),
        "cut short",
    );
    assert_warns(
        &unlocked(&format!("plain_text_passwd: {hash}")),
        "this is a password's hash",
    );
    assert_warns(
        "chpasswd: {users: [{name: a, password: b}]}",
        "add `type: text`",
    );
    assert_warns(
        &format!("password: $y$j9T$salt${}", "a".repeat(43)),
        "does not recognise",
    );
    assert_passes(&format!("password: {hash}"));
    assert_passes("password: hunter2");
    assert_warns(
        "password: a\nchpasswd: {users: [{name: b, type: RANDOM}]}",
        "does not use `password`",
    );
}

#[test]
fn an_ssh_key_must_be_one_whole_key() {
    let keys = |key: &str| format!("ssh_authorized_keys:\n- {key}");
    let (start, end) = KEY.split_at(40);
    for (key, expected) in [
        ("${ssh_key}", "placeholder"),
        ("ssh-rsa AAAA...", "placeholder"),
        ("~/.ssh/id_ed25519.pub", "a file's path"),
        ("gh:ann", "`ssh_import_id`"),
        ("'-----BEGIN OPENSSH PRIVATE KEY-----'", "private key"),
        (&format!("{start}\n  {end}"), "wrapped"),
        (start, "cut short"),
        (&format!("{KEY} {KEY}"), "a second SSH key"),
    ] {
        assert_warns(&keys(key), expected);
    }
    assert_warns(&format!("ssh_authorized_keys: {KEY}"), "takes a list");
    assert_passes(&keys(&format!("from=\"192.0.2.1\" {KEY} ann at work")));

    let found = found_in(
        "user_data",
        config("{}"),
        &format!("ssh_authorized_keys: [{start}]"),
    );
    assert_one_finding(
        &found,
        "warning: vm.yaml:",
        "ssh_authorized_keys[0]: this SSH key is cut",
    );
}

#[test]
fn users_without_default_strands_what_was_meant_for_that_user() {
    let ann = "users: [{name: ann}]";
    let top_level_key = format!("ssh_authorized_keys: [{KEY}]");
    assert_passes(ann);
    assert_warns(
        &format!("{ann}\n{top_level_key}"),
        "with the top-level `ssh_authorized_keys`",
    );
    assert_warns(&format!("{ann}\npassword: a"), "with `password`");
    assert_passes(&format!("users: [default, ann]\n{top_level_key}"));
    assert_passes(&format!("{ann}\n{top_level_key}\ndisable_root: false"));

    let found = found_in("user_data", config(ann), &top_level_key);
    assert_one_finding(
        &found,
        "warning: /F:2:1",
        "the manifest's `ssh_authorized_keys`",
    );
    let has_the_key_too = config(&user_with(&top_level_key));
    assert_eq!(found_in("user_data", has_the_key_too, &top_level_key), "");
}

#[test]
fn users_must_be_a_list_of_named_entries() {
    assert_warns(
        "users: {name: ann, shell: /bin/sh}",
        "this user is not made",
    );
    assert_warns("users: {ann: }", "makes no user");
    assert_warns("users: {ann: {shell: /bin/sh}}", "is deprecated");
    assert_warns("users: [{name: ann}, {shell: /bin/sh}]", "has no `name`");
}

#[test]
fn a_users_shell_groups_and_sudo_rule_must_be_what_the_guests_programs_take() {
    assert_warns(&user_with("shell: bash"), "whole path");
    assert_warns(&user_with("groups: sudo docker"), "put commas");
    assert_warns(&user_with("groups: [sudo docker]"), "put commas");
    for rule in [
        "true",
        "'true'",
        "ALL=(ALL) NOPASSWD ALL",
        "['ann ALL=ALL']",
    ] {
        assert_warns(&user_with(&format!("sudo: {rule}")), "sudoers");
    }
    assert_passes(&user_with(
        "shell: /bin/sh, groups: 'a, b', sudo: ['ALL = (ALL:ALL) NOPASSWD : ALL', 'a, b=/bin/c d=e']",
    ));
}

#[test]
fn a_comment_must_not_cut_a_command_short() {
    assert_warns("runcmd:\n- echo \"a #b\"", "leaves a quote open");
    assert_warns("runcmd:\n- sed -e 's/a #b//' c", "leaves a quote open");
    for line in [r#"echo "it's" 'a"b' \" # c"#, "it's in a here-document"] {
        assert_passes(&format!("runcmd:\n- {line}"));
    }
}

#[test]
fn encoded_content_must_be_whole() {
    let file =
        |content: &str| format!("write_files: [{{path: /a, encoding: b64, content: {content}}}]");
    assert_warns(&file("hello world"), "not whole base64");
    assert_passes(&file("aGk="));
    assert_passes(&file("\"aGlo\\naGlo\""));
}

#[test]
fn a_command_must_be_text_or_a_list_of_words() {
    for key in ["runcmd", "bootcmd"] {
        assert_warns(
            &format!("{key}:\n- echo a: b"),
            "no command in this list runs",
        );
        assert_warns(&format!("{key}:\n- true"), "no command in this list runs");
        assert_warns(
            &format!("{key}:\n- [chmod, 0644, a]"),
            "may get another word",
        );
        assert_passes(&format!("{key}:\n- 'echo a: b'\n- echo a:b\n- [ls, -l]"));
    }
}

#[test]
fn a_files_owner_must_exist_when_it_is_written() {
    let file =
        |settings: &str| format!("users: [ann]\npackages: [nginx]\nwrite_files: [{{{settings}}}]");
    for owner in ["ann", "'root:ann'", "nginx", "ubuntu"] {
        assert_warns(
            &file(&format!("path: /a, owner: {owner}")),
            "does not exist yet",
        );
        assert_passes(&file(&format!("path: /a, owner: {owner}, defer: true")));
    }
    assert_passes(&file("path: /a, owner: 'root:adm'"));
    assert_passes(&(file("path: /a, owner: ann") + "\nbootcmd: [useradd ann]"));
    assert_warns(&file("path: /a, owner: '1000:1000'"), "this is a number");
    assert_warns(&file("path: /home/ann/a"), "home belongs to root");
}

#[test]
fn permissions_must_be_octal_text() {
    let file = |mode: &str| format!("write_files: [{{path: /a, permissions: {mode}}}]");
    assert_warns(&file("644"), "decimal number");
    assert_warns(&file("420"), "cloud-init sets it");
    assert_warns(&file("0644"), "cloud-init sets it");
    assert_warns(&file("rw-r--r--"), "default mode");
    for mode in ["'644'", "'0600'", "'0o600'"] {
        assert_passes(&file(mode));
    }
}

#[test]
fn jinja_needs_its_header() {
    assert_warns("runcmd: ['echo {{ v1.local_hostname }}']", "/F:2:16");
    assert_warns(
        "## template: jinja\nlocale: a{{ b }}",
        "only on the first line",
    );
    assert_warning("user_data", "#!/bin/sh\n{% if ds.a %}", "is no template");
    assert_warning(
        "user_data",
        "## template: jinja\nlocale: a",
        "no header of its own",
    );
    assert_clean(
        "user_data",
        "## template: jinja\n{% set a = 1 %}\n#cloud-config",
    );
    // These are templates for other programs.
    assert_passes("runcmd: ['cloud-init query -f \"{{ v1.distro }}\"']");
    assert_passes("runcmd: [\"docker ps --format '{{.ID}}'\", 'echo {{ item }}']");
}

#[test]
fn a_boothook_needs_an_interpreter() {
    assert_warning("user_data", "#cloud-boothook\necho a\n", "/F:2:1");
    assert_clean("user_data", "#cloud-boothook\n#!/bin/sh\necho a\n");
}

#[test]
fn meta_data_holds_no_network_settings() {
    let meta_data = |more: &str| format!("instance-id: a\n{more}\n");
    for settings in [
        "network: {version: 2}",
        "ethernets: {}",
        "config: [{type: physical}]",
    ] {
        assert_warning(
            "meta_data",
            meta_data(settings),
            "move them to `network_config`",
        );
    }
    assert_warning(
        "meta_data",
        meta_data("network-interfaces: a"),
        "still applies it",
    );
    assert_warning(
        "meta_data",
        meta_data("public-keys: [id.pub]"),
        "a file's path",
    );
}
