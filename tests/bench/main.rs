//! The benchmark behind `scripts/bench`. `docs/performance.md` describes the method.
//!
//! The arguments name the parts to run. With none, all of them run.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![allow(clippy::disallowed_methods, clippy::print_stdout, clippy::print_stderr)]

mod copy;
mod fleet;
mod list;
mod memory;
mod monitor;
#[expect(dead_code, reason = "the tests use its other orders")]
#[path = "../integration/rig/obedient_guest.rs"]
mod obedient_guest;
mod registry;
mod report;
mod restart;
mod scale;
mod seed;
mod setup;
mod timing;
#[path = "../integration/rig/tiny_guest.rs"]
mod tiny_guest;
mod vmm;

use setup::Bench;

type Part = fn(&Bench);

const PARTS: [(&str, Part); 11] = [
    ("seed", seed::measure),
    ("restart", restart::measure),
    ("allocate", scale::measure_first_start),
    ("check", scale::measure_check),
    ("list", list::measure_large_registry),
    ("stuck", list::measure_stuck_vmms),
    ("sync", fleet::measure_against_ch_remote),
    ("folder", fleet::measure_growth),
    ("memory", memory::measure),
    ("monitor", monitor::measure),
    ("copy", copy::measure),
];

fn main() {
    let known_names = PARTS.map(|(name, _)| name);
    let picked: Vec<_> = std::env::args().skip(1).collect();
    for name in &picked {
        assert!(
            known_names.contains(&name.as_str()),
            "{name} is not one of {known_names:?}"
        );
    }

    let bench = Bench::set_up();
    for (name, measure) in PARTS {
        if picked.is_empty() || picked.iter().any(|pick| pick == name) {
            measure(&bench);
        }
    }
}
