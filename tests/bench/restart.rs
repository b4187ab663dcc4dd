//! How much later a guest starts through us than on the VMM alone.

use std::path::Path;
use std::process::Command;

use crate::report::{self, Target};
use crate::setup::{Bench, run};
use crate::timing::medians;
use crate::vmm::{self, RunningVmm};

const ROUNDS: usize = 201;
const FRONT_END_TARGET: Target = Target::AtMost(1.15);
const PATCHED_TARGET: Target = Target::AtMost(1.10);
const ADDED_SIZE_TARGET: Target = Target::AtMost(1.2);

pub fn measure(bench: &Bench) {
    let Some(stock_vmm) = vmm::find_or_report_skip() else {
        return;
    };
    run(bench.command("ch-odorobo seed vm.yaml -o image"));
    measure_front_end(bench, &stock_vmm);
    measure_patched_vmm(bench, &stock_vmm);
}

fn measure_front_end(bench: &Bench, stock_vmm: &Path) {
    let [front_end, by_hand] = medians(
        ROUNDS,
        [
            &mut || time_boot(vmm::through_front_end(bench, stock_vmm, "vm.yaml")),
            &mut || time_boot(vmm::by_hand(bench, stock_vmm)),
        ],
    );
    let measure = "restart: front end / by hand";
    report::ratio(measure, front_end, by_hand, Some(FRONT_END_TARGET));
}

fn measure_patched_vmm(bench: &Bench, stock_vmm: &Path) {
    let Some(patched_vmm) = std::env::var_os("ODOROBO_BENCH_PATCHED") else {
        println!("skipped: ODOROBO_BENCH_PATCHED names no VMM that carries the hook");
        return;
    };
    let start = format!("{} --odorobo-manifest vm.yaml", patched_vmm.display());
    let [patched, by_hand] = medians(
        ROUNDS,
        [&mut || time_boot(bench.command(&start)), &mut || {
            time_boot(vmm::by_hand(bench, stock_vmm))
        }],
    );
    let measure = "restart: patched VMM / stock VMM by hand";
    report::ratio(measure, patched, by_hand, Some(PATCHED_TARGET));

    let megabytes = |program: &Path| program.metadata().unwrap().len() as f64 / 1e6;
    let (patched, stock) = (megabytes(Path::new(&patched_vmm)), megabytes(stock_vmm));
    let detail = format!("{patched:.2} MB - {stock:.2} MB");
    let measure = "MB that the patch adds to the VMM";
    report::value(measure, &detail, patched - stock, Some(ADDED_SIZE_TARGET));
}

fn time_boot(command: Command) -> f64 {
    let vmm = RunningVmm::boot(command);
    let boot_time = vmm.boot_time;
    vmm.stop();
    boot_time
}
