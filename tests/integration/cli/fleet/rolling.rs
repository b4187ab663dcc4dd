//! `sync --restart`, which restarts VMs one after another (a roll). The stand-in has no agent, so a
//! VM that declares one never passes the roll's health check.

use rustix::process::Pid;

use super::folder::{SHARED, statuses, write_fleet, write_vm};
use crate::cli::inspect::vmm_pid;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_vm_that_could_not_start_again_is_left_running;
        [PowerButton]
        only_the_vms_that_need_it_are_restarted,
        no_roll_goes_past_a_guest_that_is_not_well,
        apply_mode_asks_for_a_reboot_by_itself;
    ]
}

const ROLL: &str = "sync fleet --restart --timeout 2s";

fn pids(host: &Host) -> [Pid; 3] {
    ["a", "b", "c"].map(|vm| vmm_pid(host, vm))
}

/// Whether each of the three VMs has been restarted since `before` was taken with `pids`.
fn restarted_since(host: &Host, before: [Pid; 3]) -> [bool; 3] {
    let now = pids(host);
    std::array::from_fn(|index| now[index] != before[index])
}

fn only_the_vms_that_need_it_are_restarted() {
    let host = Host::idle();
    write_fleet(&host, "cloud_init: {user_data: '#!/a'}", &["a", "b", "c"]);
    host.cli("sync fleet").ok();
    let before = pids(&host);
    write_vm(&host, "a", "compute: {memory_bytes: 128MiB}");
    write_vm(&host, "c", "cloud_init: {user_data: '#!/b'}");
    assert_has!(
        host.cli("sync fleet").exits(3).text(),
        "this takes `sync --restart`"
    );
    assert_eq!(pids(&host), before);

    let output = host.cli("sync fleet --restart").ok();
    assert_has!(
        output,
        "a: restarted\n  restart: memory",
        "c: restarted",
        "no agent can tell"
    );
    assert_eq!(restarted_since(&host, before), [true, false, true]);
    assert_eq!(host.vm_info("a")["config"]["memory"]["size"], 128 << 20);
    assert_eq!(
        host.cli("sync fleet --restart").ok(),
        "3 VMs: 3 unchanged\n"
    );
}

fn no_roll_goes_past_a_guest_that_is_not_well() {
    let host = Host::idle();
    write_fleet(&host, "", &["a", "b", "c"]);
    host.cli("sync fleet").ok();
    write_vm(&host, "b", "vsock: {agent: {}}");
    let before = pids(&host);
    host.edit(SHARED, "64MiB", "128MiB");
    let roll = || host.cli(ROLL);
    assert_has!(
        roll().fails(),
        "a: restarted",
        "the roll has come to b",
        "b: failed",
        "the roll has stopped at b"
    );
    assert_eq!(restarted_since(&host, before), [true, true, false]);

    // The next roll begins with that guest, although `a` comes first and `b` needs nothing.
    let before = pids(&host);
    write_vm(&host, "a", "boot: {cmdline: new}");
    assert_has!(roll().fails(), "b: failed", "2 pending");
    assert_eq!(pids(&host), before);

    write_vm(&host, "b", "vsock: {agent: {}}\nstate: stopped");
    host.cli("stop --force b").ok();
    host.cli("sync fleet --restart").ok();
    assert_eq!(statuses(&host), "a running, b stopped, c running");
}

fn a_vm_that_could_not_start_again_is_left_running() {
    let host = Host::idle();
    write_fleet(&host, "", &["a", "b", "c"]);
    host.cli("sync fleet").ok();
    let before = pids(&host);
    host.edit(SHARED, "64MiB", "128MiB");
    write_vm(&host, "a", "boot: {kernel: absent}");
    assert_has!(
        host.cli(ROLL).fails(),
        "a: cannot read the kernel",
        "the roll has stopped at a"
    );
    assert_eq!(pids(&host), before);
}

fn apply_mode_asks_for_a_reboot_by_itself() {
    let host = Host::idle();
    write_fleet(
        &host,
        "cloud_init: {user_data: '#!/a'}\nvmm_args: [--no-shutdown]",
        &["b", "c"],
    );
    write_vm(&host, "a", "cloud_init: {apply_mode: reboot}");
    host.cli("sync fleet")
        .env("ODOROBO_STAND_IN_RELEASE", "54")
        .ok();
    let before = pids(&host);
    host.edit(SHARED, "#!/a", "#!/b");
    assert_has!(host.cli("sync fleet").exits(3).text(), "a: rebooted");
    assert_eq!(host.observed("a")["reboot_required"], false);
    assert_eq!(host.observed("b")["reboot_required"], true);
    assert_eq!(pids(&host), before);
}
