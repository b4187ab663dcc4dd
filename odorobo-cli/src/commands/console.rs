//! `console`: attaches the terminal to a guest's serial socket, and follows it across reboots.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use odorobo_host::stream::{Deadline, connect_now};
use odorobo_model::diagnostic::{Context, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::output;
use crate::vmm::Machine;

/// Ctrl-]
const ESCAPE: u8 = 0x1d;
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 200_000_000,
};

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path. Ctrl-] detaches
    vm: String,
}

/// Puts the terminal back when dropped.
struct RawTerminal(Termios);

impl RawTerminal {
    fn enter() -> Option<Self> {
        let saved = tcgetattr(io::stdin()).ok()?;
        let mut raw = saved.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)
            .ok()
            .map(|()| Self(saved))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let machine = Machine::find_running(&self.vm)?;
        let vmm = machine.vmm(Deadline::after(Duration::from_secs(10)))?;
        let socket = match vmm.config() {
            Some(config) => config["serial"]["socket"].as_str().map(Path::new),
            None => machine.record.sockets.console.as_deref(),
        };
        let socket = socket.ok_or_else(|| {
            let error = Error::invalid(format!(
                "the serial port of {} is not on a socket",
                machine.name()
            ));
            error.fix(
                match vmm
                    .config()
                    .and_then(|config| config["console"]["file"].as_str())
                {
                    Some(file) => format!("its console is written to {file}"),
                    None => {
                        "use the terminal that started it; after `run --detach` it is on a socket"
                            .into()
                    }
                },
            )
        })?;
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&signalled)).cannot("handle signals")?;
        }
        let _ = writeln!(io::stderr(), "Attached. Ctrl-] detaches.");
        let terminal = RawTerminal::enter();
        let ending = attach(&machine, socket, &signalled);
        drop(terminal);
        let _ = writeln!(io::stderr(), "\n{}", ending?);
        Ok(())
    }
}

/// Relays until the session ends, and says why it did.
fn attach(machine: &Machine, socket: &Path, signalled: &AtomicBool) -> Result<&'static str> {
    let identity = || socket.metadata().and_then(|socket| socket.modified()).ok();
    let (stdin, mut buffer) = (io::stdin(), [0; 4096]);
    let (mut guest, mut attached_to): (Option<UnixStream>, _) = (None, None);
    let mut lost = Deadline::after(Duration::ZERO);
    while !signalled.load(Ordering::Relaxed) {
        // A reboot makes a new socket. If the old one is still there, the VMM has given it to a later client.
        if guest.is_none() {
            match identity() {
                _ if !machine.is_running()? => return Ok("The VM has stopped."),
                None => {}
                now if now != attached_to => {
                    guest = connect_now(socket).ok().filter(|guest| {
                        guest
                            .set_write_timeout(Some(Duration::from_secs(1)))
                            .is_ok()
                    });
                    attached_to = now.filter(|_| guest.is_some());
                }
                _ if lost.has_passed() => return Ok("Another client has taken the console."),
                _ => {}
            }
        }
        let mut waiting = vec![PollFd::new(&stdin, PollFlags::IN)];
        waiting.extend(
            guest
                .as_ref()
                .map(|guest| PollFd::new(guest, PollFlags::IN)),
        );
        // A signal interrupts the wait, and leaves nothing ready.
        let _ = poll(&mut waiting, Some(&TICK));
        let [typed, printed] = [0, 1].map(|at| {
            waiting
                .get(at)
                .is_some_and(|entry| !entry.revents().is_empty())
        });
        if let Some(mut stream) = guest.as_ref().filter(|_| printed) {
            match stream.read(&mut buffer) {
                Ok(count) if count > 0 => output::bytes(&buffer[..count])?,
                _ => (guest, lost) = (None, Deadline::after(Duration::from_secs(2))),
            }
        }
        if typed {
            let count = rustix::io::read(&stdin, &mut buffer).unwrap_or(0);
            let escape = buffer[..count].iter().position(|&byte| byte == ESCAPE);
            guest
                .iter()
                .for_each(|mut guest| drop(guest.write_all(&buffer[..escape.unwrap_or(count)])));
            if count == 0 || escape.is_some() {
                break;
            }
        }
    }
    Ok("Detached.")
}
