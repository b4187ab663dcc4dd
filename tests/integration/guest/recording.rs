//! Snapshots, backups and offline migrations of a guest that writes throughout. The nested tier
//! runs these too.

use std::path::Path;

use rustix::process::Signal;

use crate::cli::migration::outcome::assert_moved;
use crate::cli::snapshots::disks::copy_of;
use crate::rig::recorder::{Recorder, Setup, count_records};
use crate::rig::{Host, Pair, Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![
        [Root, Native, Debian] no_record_is_lost_in_a_snapshot_or_an_offline_migration;
        [Root, Native, Debian, Slow] qemu_guest_agent_freezes_too
    ]
}

fn no_record_is_lost_in_a_snapshot_or_an_offline_migration() {
    let pair = Pair::of(Host::qemu(), Host::qemu());
    let recorder = Recorder::start(&pair, Setup::LOCAL);
    snapshots_have_every_record(&pair.source, &recorder);
    an_offline_migration_has_every_record(&pair, &recorder);
    pair.assert_never_two_copies();
}

fn qemu_guest_agent_freezes_too() {
    let pair = Pair::of(Host::qemu(), Host::qemu());
    let setup = Setup {
        agent: "qemu-ga",
        ..Setup::LOCAL
    };
    snapshots_have_every_record(&pair.source, &Recorder::start(&pair, setup));
}

/// Takes a snapshot or a backup, which must have all that was acknowledged before it. Returns how
/// many records both of its disks have.
#[track_caller]
pub fn keep_and_judge(host: &Host, recorder: &Recorder, words: &str) -> usize {
    let before = recorder.await_more();
    let snapshot = host.cli("snapshot create --json vm").words(words).json();
    assert_eq!(snapshot["consistency"], "frozen");
    let [first, second] =
        [0, 1].map(|index| count_records(host, Path::new(copy_of(&snapshot, index))));
    assert!(
        second >= before,
        "{before} were acknowledged, {second} kept"
    );
    // Each record is written to the first disk and then to the second. Any other difference means
    // that the two copies are not of the same instant.
    assert!(first == second || first == second + 1, "{first}, {second}");
    second
}

pub fn snapshots_have_every_record(host: &Host, recorder: &Recorder) {
    let boot = recorder.boot();
    keep_and_judge(host, recorder, "one");
    keep_and_judge(host, recorder, "--to backup");

    let create = host.cli("snapshot create vm --exec");
    let create = create.arg("touch held; exec sleep 600").spawn();
    eventually("the guest is held", || host.path("held").exists());
    create.signal(Signal::KILL);
    keep_and_judge(host, recorder, "after-a-kill");
    recorder.await_more();
    assert_eq!(recorder.boot(), boot);
}

/// Ends with the backup from [`snapshots_have_every_record`], restored on the target.
pub fn an_offline_migration_has_every_record(pair: &Pair, recorder: &Recorder) {
    let Pair { source, target, .. } = pair;
    source.cli("migrate vm target --offline").ok();
    recorder.await_more();
    assert_moved(source, target);
    target.cli("stop vm").ok();
    recorder.assert_none_lost(target);

    target.cli("rm vm").ok();
    target.command("rm base.img first.qcow2 second.img").ok();
    let backup = source.path("backup");
    let kept = count_records(source, &backup.join("disks/1-second.qcow2"));
    target.cli("snapshot restore vm.yaml").arg(backup).ok();
    recorder.forget();
    target.cli("run --detach vm.yaml").ok();
    assert_eq!(recorder.await_first(), kept + 1);
}
