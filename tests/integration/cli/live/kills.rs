//! `apply --live` is killed, or gets an error, at each of its steps.

use std::cell::Cell;

use super::look::{BRIDGES, LARGE, MIB, SMALL, edits_made, size_of, taps};
use crate::cli::faults::strace::{START, fail_each_call, fail_each_of};
use crate::rig::namespaces::enter_network;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        [Root, Native] the_next_apply_reports_what_is_left_and_finishes_or_undoes_it;
        [Native] a_start_that_grows_a_disk_never_forgets_the_edit;
    ]
}

/// The calls that put a record or a disk in place, or that send a request to the VMM or the kernel.
const STEPS: &str = "rename,renameat2,sendto";

const APPLY: &str = "apply vm --live --unplug";

fn the_next_apply_reports_what_is_left_and_finishes_or_undoes_it() {
    enter_network(BRIDGES);
    let host = Host::idle();
    let prepare = || {
        host.cli("stop --force vm").run();
        host.cli("rm vm").run();
        host.command("rm -f root new").ok();
        host.manifest("vm", SMALL);
        host.cli("run --detach vm.yaml").ok();
        host.manifest("vm", LARGE);
    };
    let runs = Cell::new(0);
    let check = |_succeeded| {
        assert_a_dry_run_reports_what_is_left(&host);
        // Each call fails twice, once in each way. Taking every third run covers both ways.
        runs.set(runs.get() + 1);
        if runs.get() % 3 == 0 {
            assert_apply_undoes_the_edits(&host);
        } else {
            assert_apply_finishes_the_edits(&host);
        }
        assert_eq!(taps().len(), 2);
        assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
    };
    fail_each_of(STEPS, &host, &format!("ch-odorobo {APPLY}"), prepare, check);
}

fn assert_a_dry_run_reports_what_is_left(host: &Host) {
    let report = host.cli(APPLY).arg("--dry-run").run().text();
    let mut reported = Vec::new();
    for line in report.lines() {
        if let Some(edit) = line.strip_prefix("live: ")
            && let Some((_section, change)) = edit.split_once(": ")
        {
            reported.push(change);
        }
    }
    for (change, is_made) in edits_made(host) {
        let is_reported = reported.iter().any(|text| text.starts_with(change));
        // `apply` learns only from the record that it has moved a tap or grown a disk. So it may
        // report these two again if it was ended before it could write that.
        let may_be_reported_again = change.starts_with("lan") || change.starts_with("root");
        if !is_made {
            assert!(is_reported, "{change}: {report}");
        } else if !may_be_reported_again {
            assert!(!is_reported, "{change}: {report}");
        }
    }
    assert!(!report.contains("restart"), "{report}");
}

fn assert_apply_finishes_the_edits(host: &Host) {
    host.cli(APPLY).ok();
    for (change, is_made) in edits_made(host) {
        assert!(is_made, "{change}");
    }
}

/// Goes back to the first manifest. The root disk keeps its new size, since no disk ever shrinks.
fn assert_apply_undoes_the_edits(host: &Host) {
    host.manifest("vm", &SMALL.replace("root, size: 1MiB", "root, size: 2MiB"));
    host.cli(APPLY).ok();
    for (change, is_made) in edits_made(host) {
        assert_eq!(is_made, change.starts_with("root"), "{change}");
    }
}

fn a_start_that_grows_a_disk_never_forgets_the_edit() {
    let host = Host::idle();
    let prepare = || {
        host.cli("rm vm").run();
        host.command("rm -f root").ok();
        host.manifest("vm", "storage: [{id: root, uri: root, size: 1MiB}]");
        host.register("vm").ok();
        host.edit("vm.yaml", "1MiB", "2MiB");
    };
    fail_each_call(&host, START, prepare, |_| {
        host.register("vm").ok();
        assert_eq!(size_of(&host, "root"), 2 * MIB);
    });
}
