//! Shows that what `check` warns of does happen. `try` boots each mistake on real cloud-init.
//!
//! A test names each warning beside a command that succeeds in the guest only if that warning is
//! true. Where the right form can stand beside the wrong one, the command tries both.

use std::fmt::Write;

use serde_json::json;

use crate::cli::set_up::new_ssh_key;
use crate::rig::{Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![
        [Stock, Native] each_mistake_in_user_data_has_its_effect;
        [Slow, Native]
        users_as_a_mapping_and_a_network_in_meta_data_are_lost,
        one_bad_item_loses_those_after_it,
        the_same_things_written_rightly_work;
    ]
}

/// What `openssl passwd -6 -salt salt secret` prints.
const HASH: &str = "$6$salt$egUxKNxDs8kPfh8iPMNcosMhb2eWah6d3R44JDm5Rj/j/XWR5E33QPd0YmHXoDHOIDR6kL5D3JcQcz0O8FHE00";

/// The shell functions that the commands use. `/key` is the private half of the test's SSH key.
const FUNCTIONS: &str = r#"
takes_password() { echo secret | runuser -u nobody -- su "$1" -c true; }
takes_key() { ssh -i /key -o BatchMode=yes -o StrictHostKeyChecking=no "$1@127.0.0.1" true; }
can_sudo() { runuser -u "$1" -- sudo -n true; }
exists() { getent passwd "$1"; }
"#;

const MISTAKES: &str = "\
#cloud-config
users:
  - name: right
    hashed_passwd: HASH
    lock_passwd: false
    ssh_authorized_keys: [OWN_KEY]
    sudo: ALL=(ALL) NOPASSWD:ALL
  - {name: locked, hashed_passwd: HASH}
  - {name: plain, passwd: secret, lock_passwd: false}
  - {name: placeholder, ssh_authorized_keys: ['${ssh_key}']}
  - {name: path, ssh_authorized_keys: [/key.pub]}
  - name: wrapped
    ssh_authorized_keys:
      - WRAPPED_KEY
  - {name: nosudo, sudo: ALL=(ALL) NOPASSWD ALL}
  - {name: noshell, shell: bash}
  - {name: later}
runcmd:
  - touch /ran
  - echo note: done
write_files:
  - {path: /key, permissions: '0600', content: PRIVATE_KEY}
  - {path: /key.pub, content: OWN_KEY}
  - {path: /decimal, permissions: 644}
  - {path: /jinja, content: '{{ v1.local_hostname }}'}
  - {path: /deferred, owner: right, defer: true}
  - {path: /owned, owner: right}
  - {path: /later}
";

const NETWORK: &str = "{version: 2, dummy-devices: {dummy0: {addresses: [192.0.2.7/24]}}}";

/// Something that `try` must print, and a command that shows it to be true in the guest.
type Proof = (&'static str, &'static str);

/// Writes the file `user-data`, with the test's values for the words in capitals.
fn write_user_data(host: &Host, template: &str) {
    let key = host.ssh_key();
    let (start, end) = key.split_at(40);
    let private_key = json!(host.read(".ssh/id_ed25519")).to_string();
    let text = template
        .replace("HASH", HASH)
        .replace("WRAPPED_KEY", &format!("{start}\n        {end}"))
        .replace("OWN_KEY", &key)
        .replace("PRIVATE_KEY", &private_key);
    host.write("user-data", text);
}

/// Boots the stock guest with this `cloud_init`, and returns what `try` has reported.
#[track_caller]
fn prove(host: &Host, cloud_init: &str, proofs: &[Proof], exit_code: i32) -> String {
    let machine = guests::stock("stock-13", "");
    host.manifest("vm", &format!("{machine}cloud_init: {cloud_init}"));
    let mut script = FUNCTIONS.to_owned();
    let mut expected = String::new();
    for (index, (_, command)) in proofs.iter().enumerate() {
        writeln!(script, "if {{ {command}; }} >&2; then echo {index}; fi").unwrap();
        writeln!(expected, "{index}").unwrap();
    }

    let trial = host.cli("try vm.yaml --timeout 40m -- sh -c").arg(script);
    let output = trial.exits(exit_code);
    for (warning, _) in proofs {
        assert_has!(output.stderr, warning);
    }
    let proven = String::from_utf8_lossy(&output.stdout);
    assert_eq!(proven, expected, "{}", output.stderr);
    assert!(!host.path("root.qcow2").exists());
    output.stderr
}

fn each_mistake_in_user_data_has_its_effect() {
    let host = Host::qemu();
    write_user_data(&host, MISTAKES);
    let manifests_key = new_ssh_key(&host, "other", "other");
    host.write("boothook", "#cloud-boothook\ntouch /hooked\n");
    host.write(
        "template",
        "## template: jinja\nbootcmd: [touch /templated]\n",
    );
    let cloud_init = json!({
        "ssh_authorized_keys": [manifests_key],
        "user_data": [{"file": "user-data"}, {"file": "boothook"}, {"file": "template"}],
    });
    let proofs = [
        (
            "this password stays locked",
            "takes_password right && exists locked && ! takes_password locked",
        ),
        (
            "a password's hash belongs here",
            "exists plain && ! takes_password plain",
        ),
        (
            "placeholder",
            "takes_key right && exists placeholder && ! takes_key placeholder",
        ),
        ("a file's path", "exists path && ! takes_key path"),
        ("wrapped", "exists wrapped && ! takes_key wrapped"),
        (
            "nobody can log in with the manifest's `ssh_authorized_keys`",
            "! exists debian && grep -q 'exit 142.*ssh-ed25519' /root/.ssh/authorized_keys",
        ),
        (
            "cannot use sudo",
            "can_sudo right && exists nosudo && ! can_sudo nosudo",
        ),
        ("a shell's whole path", "! exists noshell && ! exists later"),
        ("no header of its own", "[ ! -e /templated ]"),
        ("no command in this list runs", "[ ! -e /ran ]"),
        (
            "this owner does not exist yet",
            "[ $(stat -c %U /deferred) = right ] && [ $(stat -c %U /owned) = root ] && [ ! -e /later ]",
        ),
        ("is a decimal number", "[ $(stat -c %a /decimal) = 1204 ]"),
        ("is no template", "grep -F '{{' /jinja"),
        ("this boothook has no `#!` line", "[ ! -e /hooked ]"),
    ];
    assert_has!(
        prove(&host, &cloud_init.to_string(), &proofs, 1),
        "cloud-init: stage ",
        "cloud-init: failed",
        "write_files"
    );
}

fn users_as_a_mapping_and_a_network_in_meta_data_are_lost() {
    let host = Host::qemu();
    write_user_data(
        &host,
        "#cloud-config\nusers:\n  name: ann\n  shell: /bin/sh\n",
    );
    host.write("meta-data", format!("instance-id: a\nnetwork: {NETWORK}\n"));
    let proofs = [
        ("this user is not made", "! exists ann"),
        (
            "move them to `network_config`",
            "! grep -r 192.0.2.7 /etc/netplan",
        ),
    ];
    let cloud_init = "{user_data: {file: user-data}, meta_data: {file: meta-data}}";
    prove(&host, cloud_init, &proofs, 0);
}

/// These cannot share a boot with the other mistakes that stop the same modules.
fn one_bad_item_loses_those_after_it() {
    let host = Host::qemu();
    let mistakes = "\
#cloud-config
users: [first, {name: spaced, groups: sudo adm}, later]
write_files: [{path: /first}, {path: /coded, encoding: b64, content: hello world}, {path: /later}]
runcmd:
  - touch /before
  - echo 'a #b'
  - touch /after
";
    write_user_data(&host, mistakes);
    let proofs = [
        (
            "a space in it",
            "exists first && ! exists spaced && ! exists later",
        ),
        (
            "not whole base64",
            "[ -e /first ] && [ ! -e /coded ] && [ ! -e /later ]",
        ),
        ("leaves a quote open", "[ -e /before ] && [ ! -e /after ]"),
    ];
    prove(&host, "{user_data: {file: user-data}}", &proofs, 1);
}

/// This also has a clash of names: the message's second script and the list's second item would
/// both be `part-002`. All three scripts must run, in order.
fn the_same_things_written_rightly_work() {
    let host = Host::qemu();
    let rightly = "\
## template: jinja
#cloud-config
users: [default, {name: ann}]
runcmd: [touch /ran, 'echo note: done']
write_files:
  - {path: /key, permissions: '0600', content: PRIVATE_KEY}
  - {path: /jinja, content: '{{ v1.local_hostname }}'}
";
    write_user_data(&host, rightly);
    host.write("boothook", "#cloud-boothook\n#!/bin/sh\ntouch /hooked\n");
    let script = |word: &str| format!("#!/bin/sh\nprintf {word} >>/scripts\n");
    let part = |word: &str| format!("--b\nContent-Type: text/x-shellscript\n\n{}", script(word));
    let headers = "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n";
    host.write(
        "message",
        format!("{headers}\n{}{}--b--\n", part("a"), part("b")),
    );
    host.write("script", script("c"));
    let cloud_init = json!({
        "ssh_authorized_keys": [host.read(".ssh/id_ed25519.pub").trim_end()],
        "network_config": NETWORK,
        "user_data": [{"file": "message"}, {"file": "script"}, {"file": "user-data"}, {"file": "boothook"}],
    });
    let works = "takes_key debian && exists ann && [ -e /ran ] && [ -e /hooked ] && grep -x vm /jinja \
        && grep -r 192.0.2.7 /etc/netplan && grep -x abc /scripts";
    let proofs = [("cloud-init: done", works)];
    prove(&host, &cloud_init.to_string(), &proofs, 0);
}
