//! A running guest moves with its memory, and its former host then refuses to start it.

use super::outcome::{assert_is_bare, assert_moved, runs_on, start_with_shared_disk};
use crate::cli::snapshots::disks::write_base;
use crate::cli::snapshots::freezing_agent::FreezingAgent;
use crate::rig::{Pair, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native]
        the_guest_moves_there_and_back,
        the_source_starts_it_only_once_it_is_reclaimed,
        a_paused_guest_stays_paused,
        a_busy_guest_needs_a_longer_pause,
        neither_host_lets_another_command_in_meanwhile,
        qcow2_on_v53_is_frozen_or_refused,
    ]
}

fn the_guest_moves_there_and_back() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_shared_disk(&pair);
    source.cli("snapshot create vm stays").ok();
    let before = source.vm_info("vm");

    let held = source.migrate_until("Memory", "vm target");
    for host in [source, target] {
        let listeners = host.command("ss -Hltun").ok();
        assert_has!(listeners, ":22 ");
        assert!(listeners.lines().all(|line| line.contains(":22 ")));
    }
    let (succeeded, printed) = held.go_on();
    assert!(succeeded, "{printed}");
    assert_has!(printed, "runs there", "downtime of", "state/snapshots/");
    assert_moved(source, target);
    assert_eq!(target.vm_info("vm"), before);
    assert_has!(target.command("ip link show master br0").ok(), "odorobo:");

    let back = target.cli("migrate vm source --json").json();
    assert_eq!(back["running"], true);
    assert!(back["bytes_sent"].as_u64().unwrap() > 1 << 20);
    // The stand-in always reports a downtime of 7000 ms. `migrate` adds the time until the target
    // has resumed the guest.
    assert!(back["downtime_ms"].as_u64().unwrap() >= 7000);
    assert_moved(target, source);
    assert_eq!(source.vm_info("vm"), before);
    source.cli("restart vm").ok();
    pair.assert_never_two_copies();
}

fn the_source_starts_it_only_once_it_is_reclaimed() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_shared_disk(&pair);
    source.cli("migrate vm target").ok();
    target.cli("stop vm").ok();

    source.write("fleet/vm.yaml", source.read("vm.yaml"));
    source.edit("fleet/vm.yaml", "tiny.elf", "../tiny.elf");
    source.edit("fleet/vm.yaml", "shared/", "../shared/");
    assert_has!(source.cli("sync fleet").exits(0).text(), "moved to target");
    for command in [
        "cloud-hypervisor --odorobo-manifest vm.yaml",
        "ch-odorobo migrate vm target",
        "ch-odorobo snapshot restore vm any",
    ] {
        let refusal = source.command(command).fails();
        assert_has!(refusal, "has moved to target", "reclaim");
    }
    source.cli("rm vm.yaml").run();
    assert_has!(source.register("vm").fails(), "has moved to target");
    assert_is_bare(source);

    assert_has!(source.cli("reclaim vm").ok(), "may start");
    source.cli("run --detach vm.yaml").ok();
    assert_has!(source.cli("reclaim vm").ok(), "has not left");
}

fn a_paused_guest_stays_paused() {
    let pair = Pair::idle();
    start_with_shared_disk(&pair);
    pair.source.order("vm", "vm.pause");
    let before = pair.source.vm_info("vm");
    pair.source.cli("migrate vm target").ok();
    assert_eq!(pair.target.vm_info("vm"), before);
}

fn a_busy_guest_needs_a_longer_pause() {
    let mut pair = Pair::idle();
    pair.source.set_env("ODOROBO_STAND_IN_BUSY", "1");
    pair.manifest("compute: {vcpus: 1, memory_bytes: 16MiB}");
    pair.source.cli("run --detach vm.yaml").ok();
    let refusal = pair.source.cli("migrate vm target").fails();
    assert_has!(refusal, "too fast", "--downtime", "runs on this host");
    assert_is_bare(&pair.target);
    pair.source.cli("migrate vm target --downtime 1s").ok();
    assert_moved(&pair.source, &pair.target);
}

fn neither_host_lets_another_command_in_meanwhile() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_shared_disk(&pair);
    let held = source.migrate_until("Commit", "vm target");
    for host in [source, target] {
        for command in [
            "run --detach vm.yaml",
            "restart vm",
            "apply vm.yaml",
            "snapshot create vm",
            "migrate vm target",
            "reclaim vm",
            "rm --disks vm",
        ] {
            host.cli(command).fails();
        }
        assert!(!runs_on(host));
    }
    assert_has!(target.cli("stop vm").fails(), "arriving");
    assert!(held.go_on().0);
    assert_moved(source, target);
    pair.assert_never_two_copies();
}

fn qcow2_on_v53_is_frozen_or_refused() {
    let pair = Pair::of_releases(53, 53);
    let Pair { source, target, .. } = &pair;
    pair.manifest(
        "storage: [{id: a, uri: shared/disk.qcow2, base: base.raw}]
cloud_init: {}
vsock: {agent: {}}",
    );
    write_base(source);
    write_base(target);
    source.cli("run --detach vm.yaml").ok();
    let words = "vm target --allow-old-vmm";
    let _refusing = FreezingAgent::refusing(source);
    let refusal = source.cli("migrate").words(words).fails();
    assert_has!(refusal, "must be frozen", "runs on this host");
    assert_is_bare(target);

    let agent = FreezingAgent::willing(source);
    assert!(!source.migrate_until("Memory", words).cut().0);
    assert_eq!(agent.requests(), "freeze thaw");

    let agent = FreezingAgent::willing(source);
    let held = source.migrate_until("Commit", words);
    let on_target = FreezingAgent::willing(target);
    assert!(held.go_on().0);
    assert_eq!([agent.requests(), on_target.requests()], ["freeze", "thaw"]);
}
