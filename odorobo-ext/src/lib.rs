//! Starts Cloud Hypervisor VMs from Odorobo manifests, with a cloud-init disk that exists only in
//! memory and a vsock CID leased from a host registry.
//!
//! The stable interface is [`hook`], with [`HELP`] and [`Error`]. A VMM calls it first thing in
//! `main`:
//!
//! ```no_run
//! let arguments = odorobo_ext::hook(std::env::args_os()).unwrap_or_else(|error| error.exit());
//! // Parse `arguments` in place of the process's own.
//! ```
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::fmt;
use std::io::Write;
use std::panic::AssertUnwindSafe;

use odorobo_host::env::Environment;
use odorobo_host::launch::{self, Dispatch, Request};
use odorobo_model::diagnostic::{self, Diagnostic};

/// The flags that [`hook`] takes, described for a `--help` text.
pub const HELP: &str = "\
Odorobo:
      --odorobo-manifest <FILE>
          Start the VM that this YAML or JSON manifest describes. Stock flags extend it
      --odorobo-incoming[=<CID>]
          With a manifest: prepare its seed, CID and taps, and wait for `ch-remote receive-migration`
      --odorobo-adopt
          With a manifest: this file now describes the VM with its id, whichever file did before";

/// Turns a command line that may have `--odorobo-*` flags into one that stock Cloud Hypervisor
/// takes.
///
/// `arguments` starts with the program's name, as does the result. Without an `--odorobo-*` flag
/// they come back untouched. Beside `--help` or `--version` they come back as that flag alone.
///
/// Otherwise the manifest is read, and the VM's lease, seed, disks and networks are acquired. The
/// descriptors that hold them are left open on purpose, across `exec` too: the VM counts as running
/// until this process ends, and the returned arguments are good in this process only.
///
/// Call it once, before the process has a second thread. It starts no thread and no logger, and
/// prints only warnings, to standard error.
///
/// # Errors
///
/// When the flags or the manifest are wrong, or the host cannot provide for the VM. All that was
/// acquired has then been given back.
#[expect(
    clippy::disallowed_methods,
    reason = "the hook is the top of its program"
)]
pub fn hook(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>, Error> {
    let mut arguments = arguments.into_iter();
    let mut stock_arguments = Vec::from_iter(arguments.next());
    let env = Environment::read();
    match launch::dispatch(arguments.collect(), &env).map_err(Error::new)? {
        Dispatch::PassThrough(arguments) => stock_arguments.extend(arguments),
        Dispatch::Launch(request) => {
            let mut warnings = Vec::new();
            let launched = launch_here(&request, &env, &mut warnings);
            report(&warnings);
            let arguments = launched.map_err(Error::new)?;
            stock_arguments.extend(arguments.into_iter().map(OsString::from));
        }
    }
    Ok(stock_arguments)
}

/// Prepares the VM for this very process, and returns the VMM's arguments.
fn launch_here(
    request: &Request,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> diagnostic::Result<Vec<String>> {
    let launch = launch::prepare(request, env.at_terminal, env, warnings)?;
    launch.create_vm_in_child(report, warnings)?;
    launch.keep_in_this_process(warnings)
}

/// Prints to standard error. The hook stands in for a part of the VMM's `main`, so it may.
#[expect(
    clippy::disallowed_methods,
    reason = "the hook is the top of its program"
)]
fn report(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        // There is nowhere to say that this failed.
        let _ = std::io::stderr().write_all(format!("{diagnostic}\n").as_bytes());
    }
}

/// Why a VM could not be started. It displays as whole lines for the user, with places and fixes.
#[derive(Debug)]
pub struct Error {
    /// Callers may rely on this type being unwind safe. The error is never changed, so it is.
    inner: AssertUnwindSafe<diagnostic::Error>,
}

impl Error {
    fn new(error: diagnostic::Error) -> Self {
        Self {
            inner: AssertUnwindSafe(error),
        }
    }

    /// Prints the error, and ends the process: with 2 for wrong usage, and otherwise with 1.
    pub fn exit(&self) -> ! {
        report(&self.inner.clone().into_diagnostics());
        std::process::exit(self.inner.exit_code().into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.0.fmt(f)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use std::panic::{RefUnwindSafe, UnwindSafe};

    use super::*;

    fn hook_with(words: &[&str]) -> Result<Vec<OsString>, Error> {
        hook(words.iter().map(OsString::from))
    }

    #[test]
    fn arguments_that_start_no_vm_of_ours_come_back() {
        assert_eq!(hook_with(&[]).unwrap(), [""; 0]);
        assert_eq!(
            hook_with(&["vmm", "--nonsense", "-h"]).unwrap(),
            ["vmm", "--nonsense", "-h"]
        );
        assert_eq!(
            hook_with(&["vmm", "--odorobo-manifest", "a", "-V"]).unwrap(),
            ["vmm", "-V"]
        );
    }

    #[test]
    fn the_error_keeps_its_released_traits_and_form() {
        fn shown(
            error: impl std::error::Error + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe,
        ) -> String {
            error.to_string()
        }
        let error = hook_with(&["vmm", "--odorobo-incoming"]).unwrap_err();
        assert_eq!(
            shown(error),
            "error: one manifest is needed\n  fix: give --odorobo-manifest FILE once"
        );
    }
}
