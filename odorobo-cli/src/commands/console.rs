//! `console`: attaches the terminal to a guest's serial port.

use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::shared::{AdoptFlag, find_running};
use crate::machine::MonitorTrouble;
use crate::ops::console::{self, Ending, Terminal};
use crate::output::{self, RawTerminal};

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path. Press Ctrl-] to detach from the console
    vm: String,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let machine = find_running(self.adopt.naming(&self.vm), env)?;
        let socket = console::find_socket(&machine)?;
        if let Some(trouble @ MonitorTrouble::Stopped(_)) = machine.monitor_trouble() {
            output::diagnostics(&[trouble.warning(machine.name())]);
        }
        // A signal must not end the process before the terminal is restored.
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&signalled)).cannot("handle signals")?;
        }
        let stdin = std::io::stdin();
        let terminal = Terminal {
            keyboard: stdin.as_fd(),
            screen: rustix::stdio::stdout(),
            show: output::bytes,
            signalled: &signalled,
        };

        output::to_stderr("Attached. Ctrl-] detaches.\n");
        let raw_mode = RawTerminal::enter();
        let ending = console::attach(&machine, &socket, &terminal);
        drop(raw_mode);
        output::to_stderr(match ending? {
            Ending::Detached => "\nDetached.\n",
            Ending::VmStopped => "\nThe VM has stopped.\n",
            Ending::TakenByAnother => "\nAnother client has taken the console.\n",
        });
        Ok(ExitCode::SUCCESS)
    }
}
