//! `ch-odorobo`: manages the VMs that manifests describe.

use std::process::ExitCode;

use clap::Parser;
use odorobo_cli::commands;
use odorobo_host::report::Report as _;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(|error| {
        error.report();
        error.exit_code().into()
    })
}
