//! Joins the user's keyboard and screen to a guest's console, and follows it across reboots.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use rustix::event::{PollFd, PollFlags};

use crate::machine::{ConsolePort, Machine};
use crate::wakeups::{Ready, Wakeups};

/// The byte that Ctrl-] sends.
const DETACH_KEY: u8 = 0x1d;

/// How often we look for a signal or a new socket while nothing is typed or printed.
const TICK: Duration = Duration::from_millis(200);

/// The keyboard is not read while this much of its input waits for the guest.
const MAX_UNSENT_BYTES: usize = 64 << 10;

/// Why a session has ended.
pub enum Ending {
    Detached,
    VmStopped,
    TakenByAnother,
}

/// The user's side of a session.
pub struct Terminal<'a> {
    pub keyboard: BorrowedFd<'a>,
    /// What `show` writes to.
    pub screen: BorrowedFd<'a>,
    pub show: fn(&[u8]) -> Result<()>,
    /// This is set when a signal asks the process to end.
    pub signalled: &'a AtomicBool,
}

/// The socket of the guest's main console, or else of the other one.
pub fn find_socket(machine: &Machine) -> Result<PathBuf> {
    let vmm = machine.vmm(Deadline::in_seconds(10))?;
    let recorded = &machine.record.launched.sockets;
    let socket = match vmm.config() {
        Some(config) if config.writes_to_virtio_console() => {
            config.virtio_console_socket().or(config.serial_socket())
        }
        Some(config) => config.serial_socket().or(config.virtio_console_socket()),
        None => recorded
            .console
            .as_deref()
            .or(recorded.virtio_console.as_deref()),
    };
    if let Some(socket) = socket {
        return Ok(socket.to_owned());
    }
    let message = format!("the serial port of {} is not on a socket", machine.name());
    if let Some(flag) = machine.console_flag() {
        return Err(Error::guest(format!("{message}: {}", flag.effect())).fix(flag.fix()));
    }
    let fix = match vmm
        .config()
        .and_then(|config| config.console.as_ref()?.file.as_ref())
    {
        Some(file) => format!(
            "its console is written to {}, which `ch-odorobo logs --follow` shows",
            file.display()
        ),
        None => "use the terminal that started it; after `run --detach` it is on a socket".into(),
    };
    Err(Error::guest(message).fix(fix))
}

/// Relays until the session ends.
pub fn attach(machine: &Machine, socket: &Path, terminal: &Terminal<'_>) -> Result<Ending> {
    let mut port = ConsolePort::new(machine, socket);
    let ending = relay(machine, &mut port, terminal);
    port.close(|output| {
        // The session is over, so a failure to show its last output is ignored.
        let _ = (terminal.show)(output);
    });
    ending
}

fn relay(machine: &Machine, port: &mut ConsolePort<'_>, terminal: &Terminal<'_>) -> Result<Ending> {
    let mut buffer = [0; 4096];
    while !terminal.signalled.load(Ordering::Relaxed) {
        if port.connection().is_none() {
            if !machine.is_running()? {
                return Ok(Ending::VmStopped);
            }
            if !port.reconnect() {
                return Ok(Ending::TakenByAnother);
            }
        }

        let ready = sleep(port, terminal);
        if ready.has(&terminal.screen) {
            break;
        }
        (terminal.show)(port.read(&mut buffer))?;
        if ready.has(&terminal.keyboard) {
            let count = rustix::io::read(terminal.keyboard, &mut buffer).unwrap_or(0);
            let typed = &buffer[..count];
            let detach_at = typed.iter().position(|&byte| byte == DETACH_KEY);
            port.write(&typed[..detach_at.unwrap_or(count)]);
            if count == 0 || detach_at.is_some() {
                break;
            }
        }
    }
    Ok(Ending::Detached)
}

fn sleep(port: &ConsolePort<'_>, terminal: &Terminal<'_>) -> Ready {
    let mut wakeups = Wakeups::default();
    wakeups.at(Some(Deadline::after(TICK)));
    // With no event asked for, the screen is ready only when its reader has gone.
    wakeups.on(PollFd::new(&terminal.screen, PollFlags::empty()));
    let mut unsent = 0;
    if let Some(connection) = port.connection() {
        wakeups.on(connection.to_poll());
        wakeups.at(connection.deadline());
        unsent = connection.unsent_bytes();
    }
    if unsent < MAX_UNSENT_BYTES {
        wakeups.on_input(&terminal.keyboard);
    }
    wakeups.sleep()
}
