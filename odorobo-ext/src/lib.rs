//! Starts Cloud Hypervisor VMs from Odorobo manifests, with a cloud-init disk that exists only in memory
//! and a vsock CID leased from a host registry.
//!
//! The stable interface is [`hook`], with [`HELP`] and [`Error`]. A VMM calls it first thing in `main`:
//!
//! ```no_run
//! let arguments = odorobo_ext::hook(std::env::args_os()).unwrap_or_else(|error| error.exit());
//! // Parse `arguments` in place of the process's own.
//! ```

use std::ffi::OsString;
use std::fmt;

use odorobo_host::launch::{self, Dispatch};
use odorobo_host::report::Report as _;
use odorobo_model::diagnostic;

/// The flags that [`hook`] takes, described for a `--help` text.
pub const HELP: &str = "\
Odorobo:
      --odorobo-manifest <FILE>
          Start the VM that this YAML or JSON manifest describes. Stock flags extend it
      --odorobo-incoming[=<CID>]
          With a manifest: prepare its seed, CID and taps, and wait for `ch-remote receive-migration`";

/// Turns a command line that may have `--odorobo-*` flags into one that stock Cloud Hypervisor takes.
///
/// `arguments` starts with the program's name, as does the result. Without an `--odorobo-*` flag they
/// come back untouched. Beside `--help` or `--version` they come back as that flag alone.
///
/// Otherwise the manifest is read, and the VM's lease, seed, disks and networks are acquired. The
/// descriptors that hold them are left open on purpose, across `exec` too: the VM counts as running
/// until this process ends, and the returned arguments are good in this process only.
///
/// Call it once, before the process has a second thread. It starts no thread and no logger, and prints
/// only warnings, to standard error.
///
/// # Errors
///
/// When the flags or the manifest are wrong, or the host cannot provide for the VM. All that was
/// acquired has then been given back.
pub fn hook(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>, Error> {
    let mut arguments: Vec<_> = arguments.into_iter().collect();
    let given = arguments.split_off(arguments.len().min(1));
    match launch::dispatch(given).map_err(Error)? {
        Dispatch::Stock(given) => arguments.extend(given),
        Dispatch::Query(flag) => arguments.push(flag.into()),
        Dispatch::Launch(request) => {
            let launch = launch::prepare(&request, launch::at_terminal())
                .and_then(launch::Launch::create_vm_later)
                .map_err(Error)?;
            arguments.extend(launch.keep_forever().into_iter().map(OsString::from));
        }
    }
    Ok(arguments)
}

/// Why a VM could not be started. It displays as whole lines for the user, with places and fixes.
#[derive(Debug)]
pub struct Error(diagnostic::Error);

impl Error {
    /// Prints the error, and ends the process: with 2 for wrong usage, and otherwise with 1.
    pub fn exit(&self) -> ! {
        self.0.report();
        std::process::exit(self.0.exit_code().into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
