//! A stand-in for the VMM, for machines where none is installed or guests cannot boot on it.
//!
//! It takes Cloud Hypervisor's arguments and serves the part of its API that we use. Like the VMM,
//! it opens and locks its disks anew at every boot. The guest runs under QEMU's emulation.
//!
//! | Variable | Effect |
//! |---|---|
//! | `ODOROBO_STAND_IN=idle` | There is no guest, and the power button works at once. |
//! | `ODOROBO_STAND_IN=deaf` | There is no guest, and the power button is ignored. |
//! | `ODOROBO_STAND_IN_LOG=FILE` | The file gets a copy of the guest's console output. |
//! | `ODOROBO_STAND_IN_RELEASE=54` | It acts as v54, and not as v53. |
//! | `ODOROBO_STAND_IN_COUNTERS=FILE` | The file has the answer to `vm.counters`. |
//! | `ODOROBO_STAND_IN_BUSY=1` | A migration ends only if it may pause the guest for a second. |
//! | `ODOROBO_STAND_IN_WITNESS=FILE` | The file gets a line if two stand-ins with it run their guests at once. |
//!
//! SIGUSR1 has it act as if a vCPU had failed.
//!
//! This file is both a module of the tests and the root of the example `qemu-stand-in`.
#![allow(clippy::disallowed_methods, clippy::print_stdout, clippy::print_stderr)]

mod boot;
mod config;
mod console;
mod error;
mod hardware;
mod helper;
mod hotplug;
mod http;
mod migration;
mod moves;
mod qemu;
mod qemu_arguments;
mod release;
mod reports;
mod vmm;
mod witness;

use std::process::ExitCode;

use self::release::Release;

/// Acts as the VMM, with this process's arguments.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let Err(error) = run(&arguments) {
        eprintln!("stand-in: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(arguments: &[String]) -> error::Result<()> {
    let release = Release::from_environment()?;
    match arguments.first().map(String::as_str) {
        Some("--version") => println!("cloud-hypervisor {}", release.version()),
        Some("--help") => println!("A stand-in for Cloud Hypervisor."),
        _ => vmm::run(arguments, release)?,
    }
    Ok(())
}
