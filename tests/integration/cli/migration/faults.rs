//! A migration loses its connection or a process at each step. The guest must never run on both
//! hosts at once, and no disk may be lost.

use rustix::process::{Signal, kill_process};

use super::outcome::{assert_moved, runs_on, start_with_local_disks, start_with_shared_disk};
use crate::cli::inspect::vmm_pid;
use crate::cli::snapshots::disks::versions;
use crate::rig::tripwire::{HeldMigration, LIVE_STEPS, OFFLINE_STEPS};
use crate::rig::{Pair, Test, Watched, eventually};

pub fn tests() -> Vec<Test> {
    tests![
        [Root, Native]
        a_live_migration_is_cut_at_each_step,
        a_live_migration_is_killed_at_each_step,
        an_offline_migration_is_cut_at_each_step,
        an_offline_migration_is_killed_at_each_step,
        a_connection_that_can_be_made_again_gives_the_true_outcome,
        ctrl_c_keeps_the_guest_here,
        either_vmm_may_die,
        only_the_true_target_settles_an_outcome,
        an_unknown_outcome_is_listed_and_survives_rm,
        a_target_that_reclaims_the_vm_keeps_it;
        [Root, Native, Slow]
        a_connection_that_goes_silent_counts_as_lost,
        a_stuck_receiver_is_killed_without_a_flush
    ]
}

/// By these steps the source has handed the VM over, and may no longer resume it by itself.
const STEPS_AFTER_HANDOVER: [&str; 2] = ["Commit", "Decided"];

/// Cuts the connection, and lets no other be made until the command has ended.
pub fn cut_for_good(pair: &Pair, step: &str, held: HeldMigration<'_>) {
    pair.set_target_reachable(false);
    let (succeeded, printed) = held.cut();
    pair.set_target_reachable(true);
    assert!(!succeeded, "{step}: {printed}");
    if STEPS_AFTER_HANDOVER.contains(&step) {
        assert_has!(printed, "it is not known whether", "ch-odorobo migrate");
    } else {
        assert!(runs_on(&pair.source), "{step}: {printed}");
    }
}

/// Kills the `migrate` command. This has the signature of [`cut_for_good`], so that a test can take
/// either.
pub fn kill(_: &Pair, _: &str, mut held: HeldMigration<'_>) {
    held.command.signal(Signal::KILL);
    held.command.wait();
}

/// Tries to start the VM on the source, as an operator might after a fault. Then runs the migration
/// again, which must succeed.
fn assert_recovers(pair: &Pair, step: &str, words: &str) {
    let Pair { source, target, .. } = pair;
    let started = source.cli("run --detach vm.yaml").run();
    if STEPS_AFTER_HANDOVER.contains(&step) {
        assert_has!(started.stderr, "has no known outcome");
    } else {
        eventually("the guest runs on the source", || runs_on(source));
        assert!(!runs_on(target), "{step}");
    }
    source.cli("migrate").words(words).ok();
    assert_moved(source, target);
    pair.assert_never_two_copies();
}

fn harm_each_live_step(harm: fn(&Pair, &str, HeldMigration<'_>)) {
    for step in LIVE_STEPS {
        let pair = Pair::idle();
        start_with_shared_disk(&pair);
        let before = pair.source.vm_info("vm");
        harm(&pair, step, pair.source.migrate_until(step, "vm target"));
        assert_recovers(&pair, step, "vm target");
        assert_eq!(pair.target.vm_info("vm"), before, "{step}");
    }
}

fn harm_each_offline_step(harm: fn(&Pair, &str, HeldMigration<'_>)) {
    let words = "vm target --offline";
    for step in OFFLINE_STEPS {
        let pair = Pair::idle();
        start_with_local_disks(&pair);
        harm(&pair, step, pair.source.migrate_until(step, words));
        assert_recovers(&pair, step, words);
        let found = [versions(&pair.source), versions(&pair.target)];
        assert_eq!(found, [[1, 1]; 2], "{step}");
    }
}

fn a_live_migration_is_cut_at_each_step() {
    harm_each_live_step(cut_for_good);
}

fn a_live_migration_is_killed_at_each_step() {
    harm_each_live_step(kill);
}

fn an_offline_migration_is_cut_at_each_step() {
    harm_each_offline_step(cut_for_good);
}

fn an_offline_migration_is_killed_at_each_step() {
    harm_each_offline_step(kill);
}

fn a_connection_that_can_be_made_again_gives_the_true_outcome() {
    for step in ["Completed", "Commit", "Decided"] {
        let pair = Pair::idle();
        start_with_shared_disk(&pair);
        let (succeeded, printed) = pair.source.migrate_until(step, "vm target").cut();
        assert_eq!(succeeded, step != "Completed", "{step}: {printed}");
        assert_eq!(runs_on(&pair.source), !succeeded);
        let on_target = pair.target.cli("list --json").json();
        assert_eq!(on_target.get(0).is_some(), succeeded);
        pair.assert_never_two_copies();
    }
}

fn ctrl_c_keeps_the_guest_here() {
    let pair = Pair::idle();
    start_with_shared_disk(&pair);
    let before = pair.source.vm_info("vm");
    let held = pair.source.migrate_until("Memory", "vm target");
    held.command.signal(Signal::INT);
    assert_eq!(pair.source.vm_info("vm"), before);
    let (succeeded, printed) = held.go_on();
    assert!(!succeeded);
    assert_has!(printed, "runs on this host");
    assert_recovers(&pair, "Memory", "vm target");
}

fn either_vmm_may_die() {
    enum Victim {
        Source,
        Target,
    }
    for (step, victim, outcome) in [
        ("Ready", Victim::Target, "runs on this host"),
        ("Ready", Victim::Source, "is stopped on this host"),
        ("Completed", Victim::Source, "runs there"),
        ("Commit", Victim::Target, "is stopped on this host"),
    ] {
        let pair = Pair::idle();
        let Pair { source, target, .. } = &pair;
        start_with_shared_disk(&pair);
        let source_pid = vmm_pid(source, "vm");
        let held = source.migrate_until(step, "vm target");
        let pid = match victim {
            Victim::Source => source_pid,
            Victim::Target => vmm_pid(target, "vm"),
        };
        kill_process(pid, Signal::KILL).unwrap();
        let (succeeded, printed) = held.go_on();
        assert_has!(printed, outcome);
        if !succeeded {
            assert_recovers(&pair, "", "vm target");
        }
        assert_moved(source, target);
    }
}

fn only_the_true_target_settles_an_outcome() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_shared_disk(&pair);
    let held = source.migrate_until("Decided", "vm target");
    cut_for_good(&pair, "Decided", held);
    // Without its state folder, the target knows nothing of the migration, just like a third host.
    target.command("mv state real-state").ok();
    let refusal = source.cli("migrate vm target").fails();
    assert_has!(refusal, "was not the target");
    assert_has!(source.register("vm").fails(), "no known outcome");
    let put_back = "rm -r state; mv real-state state";
    target.command("sh -ec").arg(put_back).ok();
    assert_eq!(
        source.cli("migrate vm target --json").json()["settled"],
        true
    );
    assert_moved(source, target);
}

fn an_unknown_outcome_is_listed_and_survives_rm() {
    let pair = Pair::idle();
    let Pair { source, target, .. } = &pair;
    start_with_shared_disk(&pair);
    let before = source.vm_info("vm");
    kill(&pair, "Commit", source.migrate_until("Commit", "vm target"));
    assert_has!(source.cli("list").exits(0).stderr, "no known outcome");
    assert_has!(target.observed("vm")["error"], "is arriving from source");
    assert_has!(source.cli("rm vm").fails(), "no known outcome");
    source.cli("migrate vm target").ok();
    assert_eq!(target.vm_info("vm"), before);
    assert!(target.observed("vm")["error"].is_null());
}

/// An operator believes that the source is lost, and reclaims the VM on the target. The source then
/// comes back.
fn a_target_that_reclaims_the_vm_keeps_it() {
    for is_offline in [true, false] {
        let pair = Pair::idle();
        let Pair { source, target, .. } = &pair;
        let words = if is_offline {
            start_with_local_disks(&pair);
            "vm target --offline"
        } else {
            start_with_shared_disk(&pair);
            "vm target"
        };
        kill(&pair, "Commit", source.migrate_until("Commit", words));
        eventually("the target has noticed", || {
            target.cli("reclaim vm").run().succeeded()
        });
        if is_offline {
            assert_eq!(versions(target), [1, 1]);
        }
        assert_has!(source.cli("migrate").words(words).ok(), "is stopped there");
        target.cli("run --detach vm.yaml").ok();
        assert_moved(source, target);
        pair.assert_never_two_copies();
    }
}

fn a_connection_that_goes_silent_counts_as_lost() {
    let pair = Pair::idle();
    start_with_shared_disk(&pair);
    let held = pair.source.migrate_until("State", "vm target");
    pair.set_target_cable(false);
    assert!(!held.go_on().0);
    assert!(runs_on(&pair.source));
    pair.set_target_cable(true);
    assert_recovers(&pair, "State", "vm target");
}

/// SIGTERM would let the receiving VMM flush to disks that the source is using again. A frozen
/// process keeps that signal pending, where the test can see it.
fn a_stuck_receiver_is_killed_without_a_flush() {
    let pair = Pair::idle();
    start_with_shared_disk(&pair);
    let held = pair.source.migrate_until("State", "vm target");
    let receiver = Watched(vmm_pid(&pair.target, "vm"));
    receiver.freeze();
    cut_for_good(&pair, "State", held);
    eventually("the receiver has been killed", || {
        assert!(!receiver.has_pending(Signal::TERM));
        receiver.has_ended()
    });
    assert_recovers(&pair, "State", "vm target");
}
