//! `list`, and a command by name, on a host with very many VMs or with stuck ones.

use rustix::process::{Pid, Signal, kill_process};

use crate::fleet::RunningFleet;
use crate::report::{self, Target};
use crate::scale::{CONSTANT, LINEAR};
use crate::setup::Bench;
use crate::timing::{medians, time};
use crate::{memory, registry, vmm};

const MANY: u32 = 10_000;
const LIST_ROUNDS: usize = 9;
const NAME_ROUNDS: usize = 101;
const STUCK_ROUNDS: usize = 3;
const MAX_LIST_MIB: f64 = 32.0;

pub fn measure_large_registry(bench: &Bench) {
    let many = registry::with_vms(bench, MANY);
    let thousand = registry::with_vms(bench, 1000);
    let ten = registry::with_vms(bench, 10);
    let time_in = |state, words| time(bench.command_with_state(words, state));

    let list = "ch-odorobo list";
    let [large_time, small_time] = medians(
        LIST_ROUNDS,
        [&mut || time_in(&many, list), &mut || {
            time_in(&thousand, list)
        }],
    );
    registry::assert_is_listed_whole(bench, &many, MANY);
    registry::assert_is_listed_whole(bench, &thousand, 1000);
    report::ratio(
        "list: 10,000 VMs / 1,000",
        large_time,
        small_time,
        Some(LINEAR),
    );

    for words in ["list", "list --json"] {
        let peak = memory::peak_of(bench, &format!("ch-odorobo {words}"), &many);
        let measure = format!("{words}: peak MiB with 10,000 VMs");
        report::value(&measure, "", peak, Some(Target::AtMost(MAX_LIST_MIB)));
    }

    registry::index(bench, &many);
    registry::index(bench, &ten);
    let info = "ch-odorobo info vm5";
    let [large_time, small_time] = medians(
        NAME_ROUNDS,
        [&mut || time_in(&many, info), &mut || time_in(&ten, info)],
    );
    report::ratio(
        "info by name: 10,000 VMs / 10",
        large_time,
        small_time,
        Some(CONSTANT),
    );
}

/// A VMM that is stopped by a signal accepts connections, and answers none.
pub fn measure_stuck_vmms(bench: &Bench) {
    let Some(stock_vmm) = vmm::find_or_report_skip() else {
        return;
    };
    let fleet = RunningFleet::start(bench, "stuck-fleet", &stock_vmm);
    let mut pids = Vec::new();
    for observed in fleet.observed() {
        let pid = i32::try_from(observed["pid"].as_i64().unwrap()).unwrap();
        pids.push(Pid::from_raw(pid).unwrap());
    }
    let time_list_with_stuck = |stuck: &[Pid]| {
        signal_all(stuck, Signal::STOP);
        let list_time = time(fleet.command("ch-odorobo list"));
        signal_all(stuck, Signal::CONT);
        list_time
    };
    let [all_time, one_time] = medians(
        STUCK_ROUNDS,
        [&mut || time_list_with_stuck(&pids), &mut || {
            time_list_with_stuck(&pids[..1])
        }],
    );
    report::ratio(
        "list: 200 stuck VMMs / one",
        all_time,
        one_time,
        Some(CONSTANT),
    );
}

fn signal_all(pids: &[Pid], signal: Signal) {
    for pid in pids {
        kill_process(*pid, signal).unwrap();
    }
}
