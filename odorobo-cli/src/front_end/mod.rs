//! The front end: takes the `--odorobo-*` flags, and then becomes the installed VMM.

mod file_capabilities;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_host::launch::{Dispatch, dispatch};
use odorobo_model::config::query_in;
use odorobo_model::diagnostic::Result;
use rustix::thread::CapabilitySet;

use crate::ops::foreground::{Monitor, become_vmm};
use crate::output;
use crate::vmm_program::VmmProgram;

/// The `main` of the front end. It returns only if no VMM has taken over the process.
#[expect(clippy::disallowed_methods, reason = "this is the top of the program")]
pub fn main() -> ExitCode {
    let dropped = match file_capabilities::drop_all() {
        Ok(dropped) => dropped,
        Err(error) => return output::exit_code(Err(error)),
    };
    let env = Environment::read();
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    warn_of_dropped(dropped, &arguments, &env);
    output::exit_code(run(arguments, &env))
}

/// The warning is left out where no VM can miss the capabilities: for `--help` and `--version`,
/// and without a VMM.
fn warn_of_dropped(dropped: CapabilitySet, arguments: &[OsString], env: &Environment) {
    if dropped.is_empty() || query_in(arguments).is_some() {
        return;
    }
    if let Ok(vmm) = VmmProgram::find(env) {
        output::diagnostics(&[file_capabilities::warning(dropped, &vmm.path)]);
    }
}

fn run(arguments: Vec<OsString>, env: &Environment) -> Result<ExitCode> {
    match dispatch(arguments, env)? {
        Dispatch::Launch(request) => {
            match become_vmm(&request, Monitor::None, output::diagnostics, env)? {}
        }
        Dispatch::PassThrough(arguments) => {
            if let Some(flag @ ("--help" | "-h")) = query_in(&arguments) {
                print_help(flag, env);
                return Ok(ExitCode::SUCCESS);
            }
            let vmm = VmmProgram::find(env)?;
            let error = vmm.command().args(arguments).exec();
            Err(vmm.cannot_run(error))
        }
    }
}

/// Prints the VMM's help and then ours, unless the VMM carries the hook and has listed our flags.
fn print_help(flag: &str, env: &Environment) {
    let stock_help = VmmProgram::find(env).and_then(|vmm| vmm.ask(flag));
    let mut text = String::new();
    if let Ok(stock_help) = &stock_help {
        text.push_str(&String::from_utf8_lossy(&stock_help.stdout));
    }
    if !text.contains("--odorobo-manifest") {
        text.push_str(&format!("\n{}\n", odorobo_ext::HELP));
    }
    // Asking for help succeeds, even if it cannot be shown.
    let _ = output::bytes(text.trim_start().as_bytes());
    match stock_help {
        Ok(stock_help) => output::to_stderr(&stock_help.stderr),
        Err(error) => output::diagnostics(&error.into_diagnostics()),
    }
}
