//! `snapshot` and `migrate` with a guest that writes and syncs numbered records throughout.

use crate::cli::migration::faults::{cut_for_good, kill};
use crate::cli::migration::outcome::{assert_moved, runs_on};
use crate::guest::recording::{
    an_offline_migration_has_every_record, keep_and_judge, snapshots_have_every_record,
};
use crate::rig::recorder::{Recorder, Setup};
use crate::rig::tripwire::{HeldMigration, LIVE_STEPS, OFFLINE_STEPS};
use crate::rig::{Host, Pair, Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![
        [Nested, Native, Debian]
        snapshots_and_an_offline_migration_lose_no_record,
        memory_and_disks_come_back_together,
        a_live_migration_on_raw_disks_loses_no_record,
        a_live_migration_on_an_overlay_loses_no_record;
        [Nested, Native, Debian, Slow]
        a_live_migration_is_cut_at_each_step,
        a_live_migration_is_killed_at_each_step,
        an_offline_migration_is_cut_or_killed_at_each_step,
        the_guest_reboots_or_powers_off_meanwhile,
        the_disk_fills_meanwhile,
    ]
}

/// Under emulation, ssh is too slow to move a busy guest within the default downtime.
const LIVE: &str = "--allow-old-vmm --downtime 10s";
const THERE: &str = "vm target --allow-old-vmm --downtime 10s";
const BACK: &str = "vm source --allow-old-vmm --downtime 10s";

const SYSRQ_REBOOT: char = 'b';
const SYSRQ_POWER_OFF: char = 'o';

fn start(setup: Setup) -> (Pair, Recorder) {
    let pair = Pair::of(Host::stock(), Host::stock());
    let recorder = Recorder::start(&pair, setup);
    (pair, recorder)
}

fn stop_and_judge(host: &Host, recorder: &Recorder) {
    recorder.await_more();
    host.cli("stop vm").ok();
    recorder.assert_none_lost(host);
}

/// Has the guest's kernel act on this key a moment later, without syncing anything.
fn press_sysrq(host: &Host, key: char) {
    let script = format!("(sleep 1; echo {key} >/proc/sysrq-trigger) >/dev/null 2>&1 &");
    host.exec("vm", &script);
}

fn reboot(host: &Host, recorder: &Recorder) {
    let boot = recorder.boot();
    press_sysrq(host, SYSRQ_REBOOT);
    eventually("the guest has rebooted", || recorder.boot() != boot);
}

fn snapshots_and_an_offline_migration_lose_no_record() {
    let (pair, recorder) = start(Setup::LOCAL);
    snapshots_have_every_record(&pair.source, &recorder);
    an_offline_migration_has_every_record(&pair, &recorder);
}

fn memory_and_disks_come_back_together() {
    let (pair, recorder) = start(Setup {
        lines: "vmm_args: [--landlock]",
        ..Setup::LOCAL
    });
    let host = &pair.source;
    let boot = recorder.boot();
    let kept = keep_and_judge(host, &recorder, "one --memory");
    stop_and_judge(host, &recorder);

    recorder.forget();
    host.cli("snapshot restore vm one").ok();
    // The guest may have been frozen before it could acknowledge its last record.
    let first = recorder.await_first();
    assert!(first == kept || first == kept + 1, "{first}, {kept}");
    assert_eq!(recorder.boot(), boot);
    reboot(host, &recorder);
    stop_and_judge(host, &recorder);
}

fn there_and_back(setup: Setup) {
    let (pair, recorder) = start(setup);
    let Pair { source, target, .. } = &pair;
    let boot = recorder.boot();
    for (from, to, words) in [(source, target, THERE), (target, source, BACK)] {
        let printed = from.cli("migrate").words(words).ok();
        assert_has!(printed, "with a downtime of");
        assert!(!printed.contains("at least"), "{printed}");
        recorder.await_more();
        assert_moved(from, to);
    }
    assert_eq!(recorder.boot(), boot);
    reboot(source, &recorder);
    stop_and_judge(source, &recorder);
}

fn a_live_migration_on_raw_disks_loses_no_record() {
    there_and_back(Setup {
        has_overlay: false,
        ..Setup::SHARED
    });
}

fn a_live_migration_on_an_overlay_loses_no_record() {
    there_and_back(Setup::SHARED);
}

/// After a fault, brings the VM to run on the source alone, as an operator would.
fn recover(pair: &Pair, recorder: &Recorder, flags: &str) {
    let Pair { source, target, .. } = pair;
    let started = source.cli("run --detach vm.yaml").run();
    // If the source's VMM has ended, it has sent the guest, so the migration is finished and then
    // reversed. Otherwise the guest has stayed on the source.
    if started.stderr.contains("no known outcome") && source.observed("vm")["status"] == "stopped" {
        source.cli("migrate vm target").words(flags).ok();
        recorder.await_more();
        assert_moved(source, target);
        target.cli("migrate vm source").words(flags).ok();
    }
    recorder.await_more();
    assert!(runs_on(source) && !runs_on(target));
    recorder.assert_never_went_back();
}

fn harm_each_live_step(harm: fn(&Pair, &str, HeldMigration<'_>)) {
    let (pair, recorder) = start(Setup::SHARED);
    let boot = recorder.boot();
    for step in LIVE_STEPS {
        harm(&pair, step, pair.source.migrate_until(step, THERE));
        recover(&pair, &recorder, LIVE);
        assert_eq!(recorder.boot(), boot, "{step}");
    }
    stop_and_judge(&pair.source, &recorder);
}

fn a_live_migration_is_cut_at_each_step() {
    harm_each_live_step(cut_for_good);
}

fn a_live_migration_is_killed_at_each_step() {
    harm_each_live_step(kill);
}

/// Each step costs a boot or three, so the two faults take turns. The cli tier has both at every
/// step.
fn an_offline_migration_is_cut_or_killed_at_each_step() {
    let (pair, recorder) = start(Setup::LOCAL);
    let harms = [cut_for_good, kill].into_iter().cycle();
    for (step, harm) in OFFLINE_STEPS.into_iter().zip(harms) {
        let held = pair.source.migrate_until(step, "vm target --offline");
        harm(&pair, step, held);
        recover(&pair, &recorder, "--offline");
    }
    stop_and_judge(&pair.source, &recorder);
}

fn the_guest_reboots_or_powers_off_meanwhile() {
    let (pair, recorder) = start(Setup::SHARED);
    let Pair { source, target, .. } = &pair;
    for (step, key, logged) in [
        ("Ready", SYSRQ_REBOOT, "sysrq: Resetting"),
        ("Memory", SYSRQ_REBOOT, "sysrq: Resetting"),
        ("Memory", SYSRQ_POWER_OFF, "Power down"),
    ] {
        let held = source.migrate_until(step, THERE);
        press_sysrq(source, key);
        source.await_logged("vm", logged);
        let (succeeded, printed) = held.go_on();
        eprintln!("{step} {key}: {printed}");
        if succeeded {
            recorder.await_more();
            assert_moved(source, target);
            target.cli("migrate").words(BACK).ok();
        } else {
            assert_has!(printed, "has not moved");
        }
        recover(&pair, &recorder, LIVE);
    }

    let api = source.socket("vm", "api");
    let reboot = format!("ch-remote --api-socket {} reboot", api.display());
    let create = source.cli("snapshot create vm --exec").arg(reboot);
    assert_has!(create.fails(), "no snapshot is kept");
    stop_and_judge(source, &recorder);
}

fn the_disk_fills_meanwhile() {
    let (pair, recorder) = start(Setup::LOCAL);
    let Pair { source, target, .. } = &pair;
    for host in [source, target] {
        let mount = "mkdir pool; mount -t tmpfs -o size=200M none pool";
        host.command("sh -ec").arg(mount).ok();
    }
    let create = source.cli("snapshot create vm --to pool/backup --exec");
    let refusal = create.arg("cat /dev/zero >pool/filler; true").fails();
    assert_has!(refusal, "error: ", "pool/backup");
    recorder.await_more();

    target.edit("vm.yaml", "second.img", "pool/second.img");
    let held = source.migrate_until("File", "vm target --offline");
    target.command("cp /dev/zero pool/filler").fails();
    let (succeeded, printed) = held.go_on();
    assert!(!succeeded);
    assert_has!(printed, "No space left", "runs on this host");
    assert!(!runs_on(target));
    stop_and_judge(source, &recorder);
}
