//! Joins the user's keyboard and screen to a guest's serial socket, and follows it across reboots.

use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use odorobo_host::deadline::Deadline;
use odorobo_host::stream::connect_now;
use odorobo_model::diagnostic::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::machine::Machine;

/// The byte that Ctrl-] sends.
const DETACH_KEY: u8 = 0x1d;

/// How often we look for a signal or a new socket while nothing is typed or printed.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 200_000_000,
};

/// Why a session has ended.
pub enum Ending {
    Detached,
    VmStopped,
    TakenByAnother,
}

/// The user's side of a session.
pub struct Terminal<'a> {
    pub keyboard: BorrowedFd<'a>,
    pub show: fn(&[u8]) -> Result<()>,
    /// Is set when a signal asks us to end.
    pub signalled: &'a AtomicBool,
}

/// The socket of the guest's serial port.
pub fn find_socket(machine: &Machine) -> Result<PathBuf> {
    let vmm = machine.vmm(Deadline::in_seconds(10))?;
    let socket = match vmm.config() {
        Some(config) => config
            .serial
            .as_ref()
            .and_then(|serial| serial.socket.clone()),
        None => machine.record.launched.sockets.console.clone(),
    };
    if let Some(socket) = socket {
        return Ok(socket);
    }
    let fix = match vmm
        .config()
        .and_then(|config| config.console.as_ref()?.file.as_ref())
    {
        Some(file) => format!("its console is written to {}", file.display()),
        None => "use the terminal that started it; after `run --detach` it is on a socket".into(),
    };
    Err(Error::guest(format!(
        "the serial port of {} is not on a socket",
        machine.name()
    ))
    .fix(fix))
}

/// Relays until the session ends.
pub fn attach(machine: &Machine, socket: &Path, terminal: &Terminal<'_>) -> Result<Ending> {
    let mut port = SerialPort {
        socket,
        stream: None,
        socket_made_at: None,
        wait_for_new_socket: Deadline::in_seconds(0),
    };
    let mut buffer = [0; 4096];
    while !terminal.signalled.load(Ordering::Relaxed) {
        if port.stream.is_none() {
            if !machine.is_running()? {
                return Ok(Ending::VmStopped);
            }
            if !port.reconnect() {
                return Ok(Ending::TakenByAnother);
            }
        }

        let ready = wait_for_input(terminal.keyboard, port.stream.as_ref());
        if ready.guest {
            (terminal.show)(port.read(&mut buffer))?;
        }
        if ready.keyboard {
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

/// A guest's serial port, whose socket the VMM makes anew at each reboot.
struct SerialPort<'a> {
    socket: &'a Path,
    stream: Option<UnixStream>,
    /// The time stamp of the socket that we last connected to, which tells it from a new one.
    socket_made_at: Option<SystemTime>,
    /// After a connection has closed, a reboot has until then to make a new socket.
    wait_for_new_socket: Deadline,
}

impl SerialPort<'_> {
    /// Connects if there is a new socket. Returns false if the old one has stayed, which means that
    /// the VMM has given the port to a later client.
    fn reconnect(&mut self) -> bool {
        let Ok(made_at) = self.socket.metadata().and_then(|socket| socket.modified()) else {
            return true;
        };
        if self.socket_made_at == Some(made_at) {
            return !self.wait_for_new_socket.has_passed();
        }
        self.socket_made_at = None;
        if let Ok(stream) = connect_now(self.socket)
            && stream
                .set_write_timeout(Some(Duration::from_secs(1)))
                .is_ok()
        {
            self.stream = Some(stream);
            self.socket_made_at = Some(made_at);
        }
        true
    }

    /// What the guest has printed. It is empty if the connection has closed.
    fn read<'b>(&mut self, buffer: &'b mut [u8]) -> &'b [u8] {
        if let Some(stream) = &mut self.stream
            && let Ok(count @ 1..) = stream.read(buffer)
        {
            return &buffer[..count];
        }
        self.stream = None;
        self.wait_for_new_socket = Deadline::in_seconds(2);
        &[]
    }

    /// What is typed while the guest does not listen is lost, as on a real serial line.
    fn write(&mut self, typed: &[u8]) {
        if let Some(stream) = &mut self.stream {
            let _ = stream.write_all(typed);
        }
    }
}

struct Ready {
    keyboard: bool,
    guest: bool,
}

fn wait_for_input(keyboard: BorrowedFd<'_>, guest: Option<&UnixStream>) -> Ready {
    let mut watched = vec![PollFd::new(&keyboard, PollFlags::IN)];
    if let Some(guest) = guest {
        watched.push(PollFd::new(guest, PollFlags::IN));
    }
    // A signal interrupts the wait, and leaves nothing ready.
    let _ = poll(&mut watched, Some(&TICK));
    let is_ready = |index: usize| {
        watched
            .get(index)
            .is_some_and(|entry| !entry.revents().is_empty())
    };
    Ready {
        keyboard: is_ready(0),
        guest: is_ready(1),
    }
}
