//! `ch-odorobo`: manages the VMs that manifests describe.

mod commands;
mod guest;
mod hand_over;
mod output;
mod proxmox;
mod vmm;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(|error| {
        error.report();
        error.exit_code().into()
    })
}
