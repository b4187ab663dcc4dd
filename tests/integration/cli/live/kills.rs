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
    fail_each_of(
        STEPS,
        &host,
        &format!("ch-odorobo {APPLY}"),
        prepare,
        |_| {
            let report = host.cli(APPLY).arg("--dry-run").run().text();
            for (change, is_made) in edits_made(&host) {
                // These two are not known to be in place, until the record says so.
                let may_be_reported_twice = change.starts_with("lan") || change.starts_with("root");
                let is_reported = report.lines().any(|line| {
                    line.strip_prefix("live: ")
                        .and_then(|edit| edit.split_once(": "))
                        .is_some_and(|(_, text)| text.starts_with(change))
                });
                assert!(
                    is_reported != is_made || (is_made && may_be_reported_twice),
                    "{change}: {report}"
                );
            }
            assert!(!report.contains("restart"), "{report}");

            // There are two runs for each call, so one in three goes back after either kind of fault.
            runs.set(runs.get() + 1);
            let goes_back = runs.get() % 3 == 0;
            if goes_back {
                host.manifest("vm", &SMALL.replace("root, size: 1MiB", "root, size: 2MiB"));
            }
            host.cli(APPLY).ok();
            for (change, is_made) in edits_made(&host) {
                assert_eq!(
                    is_made,
                    !goes_back || change.starts_with("root"),
                    "{change}"
                );
            }
            assert_eq!(taps().len(), 2);
            assert_eq!(host.cli("apply vm").ok(), "vm is up to date\n");
        },
    );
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
