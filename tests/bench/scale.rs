//! How a first start grows with the number of VMs, and `check` with the size of a payload.

use std::path::PathBuf;

use crate::registry;
use crate::report::{self, Target};
use crate::setup::{Bench, MIB, run, write_manifest, write_payload};
use crate::timing::{medians, time};

const FIRST_START_ROUNDS: usize = 41;
const CHECK_ROUNDS: usize = 9;

/// The target for a time that should not depend on the size.
pub const CONSTANT: Target = Target::AtMost(1.5);

/// The target for a time that should be in proportion to the size, when that is ten times larger.
pub const LINEAR: Target = Target::AtMost(12.0);

pub fn measure_first_start(bench: &Bench) {
    let mut large = FirstStarts::among(bench, 100_000);
    let mut small = FirstStarts::among(bench, 10);
    let [large_time, small_time] = medians(
        FIRST_START_ROUNDS,
        [&mut || large.time_next(), &mut || small.time_next()],
    );
    let measure = "first start: 100,000 VMs / 10";
    report::ratio(measure, large_time, small_time, Some(CONSTANT));
}

pub fn measure_check(bench: &Bench) {
    for (name, size) in [("large", 10 * MIB), ("small", MIB)] {
        write_payload(name, size);
        write_manifest(name, name);
    }
    let [large_time, small_time] = medians(
        CHECK_ROUNDS,
        [
            &mut || time(bench.command("ch-odorobo check large.yaml")),
            &mut || time(bench.command("ch-odorobo check small.yaml")),
        ],
    );
    let measure = "check: 10 MiB / 1 MiB";
    report::ratio(measure, large_time, small_time, Some(LINEAR));
}

/// Starts one new VM after another, in a registry that keeps its size.
struct FirstStarts<'a> {
    bench: &'a Bench,
    state: PathBuf,
    started: u32,
}

impl<'a> FirstStarts<'a> {
    fn among(bench: &'a Bench, other_vms: u32) -> Self {
        Self {
            bench,
            state: registry::with_vms(bench, other_vms),
            started: 0,
        }
    }

    fn time_next(&mut self) -> f64 {
        self.started += 1;
        let name = format!("new{}", self.started);
        write_manifest(&name, "user-data");
        let start = format!("cloud-hypervisor --odorobo-manifest {name}.yaml");
        let remove = format!("ch-odorobo rm {name}.yaml");
        let start_time = time(self.bench.command_with_state(&start, &self.state));
        run(self.bench.command_with_state(&remove, &self.state));
        start_time
    }
}
