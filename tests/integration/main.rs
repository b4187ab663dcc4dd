//! The built programs against independent readers, real guests and the real VMM.
//!
//! A test's name starts with its tier; `docs/testing.md` says what each needs. One that cannot run
//! here is printed and counted as skipped. Started under the VMM's name, this program is its stand-in.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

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
    if std::env::args()
        .next()
        .is_some_and(|name| name.ends_with("cloud-hypervisor"))
    {
        return stand_in::main();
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
    let trials = tests.into_iter().map(|test| {
        let obstacle = test.obstacle();
        let trial =
            Trial::test(test.name(), move || test.run()).with_ignored_flag(obstacle.is_some());
        if let Some(obstacle) =
            obstacle.filter(|_| !arguments.list && !arguments.is_filtered_out(&trial))
        {
            println!("skipped {}: {obstacle}", trial.name());
        }
        trial
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
