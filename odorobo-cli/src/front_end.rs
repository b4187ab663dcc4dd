//! `cloud-hypervisor`: takes the `--odorobo-*` flags, and then becomes the installed VMM.

mod hand_over;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use odorobo_ext::internal::Result;
use odorobo_ext::internal::launch::{Request, is_own_flag, query_in};

odorobo_ext::mark_as_front_end!();

fn main() -> ExitCode {
    run(std::env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        error.report();
        error.exit_code().into()
    })
}

fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    match (
        query_in(&arguments),
        arguments.iter().any(|argument| is_own_flag(argument)),
    ) {
        (Some(flag @ ("--help" | "-h")), _) => Ok(help(flag)),
        (_, false) => pass_through(&arguments),
        (Some(flag), true) => pass_through(&[flag.into()]),
        (None, true) => match hand_over::start(&Request::parse(arguments)?)? {},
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
