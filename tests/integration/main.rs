//! Tests the built programs against independent readers, real guests and the real VMM.
//!
//! A test's name starts with its tier, and `docs/testing.md` says what each tier needs. A test that
//! cannot run here is printed and counted as skipped.
//!
//! When this program is started under the name `cloud-hypervisor`, it acts as a stand-in for the
//! VMM instead. Under the name `ssh` it wraps the real ssh, so that a test can hold a migration at
//! a chosen step (see `rig::tripwire`).
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![allow(clippy::disallowed_methods, clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
mod rig;
mod cli;
mod golden;
mod guest;
mod nested;
#[path = "stand_in/main.rs"]
mod stand_in;
mod vmm;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let program = std::env::args().next().unwrap_or_default();
    if program.ends_with("cloud-hypervisor") {
        return stand_in::main();
    }
    if program.ends_with("ssh") {
        return rig::tripwire::main();
    }
    let arguments = Arguments::from_args();
    // The slow tiers go first, so that they do not end up running alone.
    let tests = [
        nested::tests(),
        guest::tests(),
        vmm::tests(),
        golden::tests(),
        cli::tests(),
    ]
    .concat();

    let mut trials = Vec::new();
    for test in tests {
        let mut trial = Trial::test(test.name(), move || rig::run_test(test));
        if let Some(obstacle) = test.obstacle() {
            trial = trial.with_ignored_flag(true);
            if !arguments.list && !arguments.is_filtered_out(&trial) {
                println!("skipped {}: {obstacle}", trial.name());
            }
        }
        trials.push(trial);
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
