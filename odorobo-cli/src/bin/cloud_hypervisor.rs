//! `cloud-hypervisor`: takes the `--odorobo-*` flags, and then becomes the installed VMM.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use odorobo_cli::hand_over;
use odorobo_host::launch::{Dispatch, dispatch};
use odorobo_host::report::Report as _;
use odorobo_model::config::query_in;
use odorobo_model::diagnostic::Result;

odorobo_host::mark_as_front_end!();

fn main() -> ExitCode {
    run(std::env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        error.report();
        error.exit_code().into()
    })
}

fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    if let Some(flag @ ("--help" | "-h")) = query_in(&arguments) {
        return Ok(help(flag));
    }
    match dispatch(arguments)? {
        Dispatch::Stock(arguments) => pass_through(&arguments),
        Dispatch::Query(flag) => pass_through(&[flag.into()]),
        Dispatch::Launch(request) => match hand_over::start(&request)? {},
    }
}

fn pass_through(arguments: &[OsString]) -> Result<ExitCode> {
    let vmm = hand_over::find_vmm()?;
    Err(hand_over::cannot_run(
        &vmm,
        &hand_over::command(&vmm).args(arguments).exec(),
    ))
}

/// The VMM's help, then ours, unless it carries the hook and has listed our flags itself.
fn help(flag: &str) -> ExitCode {
    let stock = hand_over::find_vmm().and_then(|vmm| {
        hand_over::command(&vmm)
            .arg(flag)
            .output()
            .map_err(|error| hand_over::cannot_run(&vmm, &error))
    });
    let mut text = stock
        .as_ref()
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    if !text.contains("--odorobo-manifest") {
        text += &format!("\n{}\n", odorobo_ext::HELP);
    }
    let _ = std::io::stdout().write_all(text.trim_start().as_bytes());
    stock
        .iter()
        .for_each(|output| drop(std::io::stderr().write_all(&output.stderr)));
    stock.err().inspect(|error| error.report());
    ExitCode::SUCCESS
}
