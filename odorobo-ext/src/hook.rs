//! The hook, by which a VMM takes `--odorobo-manifest` itself.

use std::ffi::OsString;

use odorobo_host::env::Environment;
use odorobo_host::launch::{self, Dispatch, PlannedLaunch, Request};
use odorobo_model::diagnostic::{self, Diagnostic};

use crate::error::{Error, print};
use crate::launch::acquire_vm;

/// The flags that [`hook()`] takes, described for a `--help` text.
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
/// ```no_run
/// let arguments = odorobo_ext::hook(std::env::args_os()).unwrap_or_else(|error| error.exit());
/// // Parse `arguments` in place of the process's own.
/// ```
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
            print(&warnings);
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
    let planned = PlannedLaunch::new(request, env.at_terminal, env, warnings)?;
    let vm = acquire_vm(planned, env, warnings)?;
    if let Err(error) = vm.create_vm_in_child(print) {
        vm.undo(warnings);
        return Err(error);
    }
    vm.keep_in_this_process(warnings)
}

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
