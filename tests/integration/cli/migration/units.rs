//! A VM's systemd unit moves with it. A script takes the place of `systemctl`, and writes each verb
//! to the file `orders`.

use super::outcome::{runs_on, start_with_shared_disk};
use crate::rig::{Host, Pair, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native] the_unit_is_disabled_here_and_enabled_there]
}

const SYSTEMCTL: &str = r#"echo "$1" >>/run/host/orders
link=/etc/systemd/system/multi-user.target.wants/odorobo-vm@vm.service
case $1 in
enable) ln -sf /dev/null $link ;;
disable) rm -f $link ;;
start) ch-odorobo run --detach /etc/odorobo/vms/vm.yaml -- $(cat /run/odorobo/unit-flags/vm) ;;
esac"#;

/// Makes the host look as if it ran systemd. A copy is mounted over `/etc`, so that the machine's
/// own is not changed.
fn pretend_systemd(host: &Host) {
    let setup = "cp -a /etc /run/etc; mount --bind /run/etc /etc
        mkdir -p /run/systemd/system /etc/odorobo/vms /etc/systemd/system/multi-user.target.wants
        ln -sf /run/host/vm.yaml /etc/odorobo/vms";
    host.command("sh -ec").arg(setup).ok();
    host.script("systemctl", SYSTEMCTL);
}

fn the_unit_is_disabled_here_and_enabled_there() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_shared_disk(&pair);
    pretend_systemd(source);
    pretend_systemd(target);
    source.command("systemctl enable").ok();

    source.cli("migrate vm target --offline").ok();
    assert!(runs_on(target));
    assert_eq!(source.read("orders"), "enable\nstop\ndisable\n");
    assert_eq!(target.read("orders"), "start\nenable\n");

    // A unit whose VMM has been discarded must not be left to restart it.
    assert!(!target.migrate_until("State", "vm source").cut().0);
    assert_has!(source.read("orders"), "disable\nstart\nstop\n");
    source.write("orders", "");
    assert_eq!(target.cli("migrate vm source").exits(0).stderr, "");
    assert_eq!(source.read("orders"), "start\nenable\n");
    assert_eq!(target.read("orders"), "start\nenable\nstop\ndisable\n");
}
