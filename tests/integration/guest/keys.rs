//! `apply --live` adds and revokes SSH keys in a real guest. Logins with real `ssh` judge it.
//!
//! CI has `replace_the_first_key` as a step in two guests that boot anyway, one with each agent.

use super::stock::steps;
use crate::cli::set_up::new_ssh_key;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        [Slow, Native]
        keys_are_added_and_revoked_for_good,
        a_revocation_is_killed_at_each_step,
        other_images_have_their_keys_changed;
    ]
}

/// The key that the guest is started with.
const FIRST: &str = ".ssh/id_ed25519";
/// The key that takes its place.
pub const SECOND: &str = ".ssh/second";
const BY_HAND: &str = ".ssh/by_hand";

const APPLY: &str = "apply vm --live --timeout 20m";

fn public_key(host: &Host, file: &str) -> String {
    if !host.path(file).exists() {
        return new_ssh_key(host, file, file);
    }
    host.read(&format!("{file}.pub")).trim_end().to_owned()
}

/// Whether ssh can log in with this key. Fails the test if the login fails for another reason than
/// a refused key.
#[track_caller]
fn logs_in(host: &Host, key: &str) -> bool {
    let options = format!("-F none -o BatchMode=yes -o IdentitiesOnly=yes -i {key}");
    let login = host
        .cli(&format!("ssh debian@vm --timeout 20m -- {options} id -un"))
        .run();
    if !login.succeeded() {
        assert_has!(login.text(), "Permission denied (publickey");
    }
    login.stdout == b"debian\n"
}

fn replace_key(host: &Host, old: &str, new: &str) {
    host.edit("vm.yaml", &public_key(host, old), &public_key(host, new));
}

/// Puts the second key in the place of the first, beside one that the guest's user has added.
pub fn replace_the_first_key(host: &Host) {
    let describe_boot = || {
        host.exec(
            "vm",
            "cat /proc/sys/kernel/random/boot_id /etc/ssh/*key.pub",
        )
    };
    let boot = describe_boot();
    let by_hand = public_key(host, BY_HAND);
    host.exec(
        "vm",
        &format!("echo '{by_hand}' >>/home/debian/.ssh/authorized_keys"),
    );
    assert!(logs_in(host, FIRST));

    replace_key(host, FIRST, SECOND);
    assert_has!(
        host.cli(APPLY).ok(),
        "live: ssh_authorized_keys: add ",
        "revoke ",
        "done: for debian"
    );
    assert_only_the_first_key_is_refused(host);
    assert_eq!(describe_boot(), boot);
    assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
}

pub fn assert_only_the_first_key_is_refused(host: &Host) {
    assert_eq!(
        [FIRST, SECOND, BY_HAND].map(|key| logs_in(host, key)),
        [false, true, true]
    );
    let first = public_key(host, FIRST);
    let data = first.split(' ').nth(1).unwrap();
    let roots_keys = host.exec("vm", "cat /root/.ssh/authorized_keys");
    assert!(!roots_keys.contains(data));
}

fn keys_are_added_and_revoked_for_good() {
    let host = Host::qemu();
    steps::start(&host, "stock-13", "", steps::BUILTIN_AGENT);
    host.await_cloud_init("vm");
    replace_the_first_key(&host);
    assert_eq!(host.observed("vm")["reboot_required"], false);
    host.cli("doctor vm").ok();

    // A reset loses whatever the guest has not synced.
    host.order("vm", "vm.reboot");
    let late = public_key(&host, ".ssh/late");
    host.edit(
        "vm.yaml",
        "ssh_authorized_keys: [",
        &format!("ssh_authorized_keys: [{late}, "),
    );
    assert_has!(
        host.cli("apply vm --live --timeout 1").exits(3).text(),
        "cannot be reached"
    );
    host.cli("apply vm").exits(3);
    host.cli(APPLY).ok();
    host.await_cloud_init("vm");
    assert!(logs_in(&host, ".ssh/late"));
    assert_only_the_first_key_is_refused(&host);

    // A copy of the key in another user's account is reported, and is not removed.
    host.exec("vm", "useradd -m ann; cp -r /home/debian/.ssh /home/ann");
    host.edit("vm.yaml", &format!("{late}, "), "");
    assert_has!(host.cli(APPLY).ok(), "a revoked key still logs in as ann");
    assert_has!(host.exec("vm", "cat /home/ann/.ssh/authorized_keys"), late);
    assert!(!logs_in(&host, ".ssh/late"));
}

/// Each rename is a step that `apply` makes durable. The first revocation also comes too early,
/// while cloud-init has yet to install the key.
fn a_revocation_is_killed_at_each_step() {
    let host = Host::qemu();
    steps::start(&host, "stock-13", "", steps::BUILTIN_AGENT);
    replace_key(&host, FIRST, SECOND);
    host.cli(APPLY).ok();
    host.await_cloud_init("vm");
    assert_eq!(
        [FIRST, SECOND].map(|key| logs_in(&host, key)),
        [false, true]
    );

    for step in 1.. {
        replace_key(&host, SECOND, FIRST);
        let strace =
            format!("strace -qq -o trace -e trace=rename -e inject=rename:signal=KILL:when={step}");
        let apply = host.command(&format!("{strace} ch-odorobo {APPLY}")).run();
        if apply.succeeded() {
            assert!(step > 3, "{}", host.read("trace"));
            break;
        }
        assert_has!(
            host.cli("apply vm --live --dry-run").exits(3).text(),
            "revoke "
        );
        // Wherever the kill came, going back must leave the guest with the second key alone.
        replace_key(&host, FIRST, SECOND);
        host.cli(APPLY).ok();
        assert_eq!(
            [FIRST, SECOND].map(|key| logs_in(&host, key)),
            [false, true],
            "{step}"
        );
    }
}

fn other_images_have_their_keys_changed() {
    for (kind, cmdline) in [("stock-12", ""), ("stock-selinux", steps::SELINUX_OPTIONS)] {
        let host = Host::qemu();
        steps::start(&host, kind, cmdline, steps::BUILTIN_AGENT);
        host.await_cloud_init("vm");
        replace_the_first_key(&host);
    }
}
