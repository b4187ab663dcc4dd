//! A connection to a guest's console socket, which is made again after each reboot.
//!
//! The VMM closes a connection for two reasons, and does not say which: the guest reboots, or a later
//! client has taken the console. Up to v53 a reboot makes a new socket. From v54 on the socket stays,
//! so the boot itself must tell. A monitor keeps its client across reboots, and so has only the
//! second reason.

use std::path::Path;
use std::time::SystemTime;

use odorobo_host::deadline::Deadline;
use odorobo_model::release::Behaviour;

use super::handle::{BootMark, Machine};
use crate::monitor::hand_back_console;
use crate::serial::{Received, SerialConnection};

/// After a connection has closed, a reboot has this long to show itself.
const SECONDS_FOR_A_SIGN: u64 = 2;

/// A client that is closed again this soon after a guess has guessed wrong. Two clients would
/// otherwise take the console from each other for ever.
const SECONDS_BETWEEN_GUESSES: u64 = 5;

pub struct ConsolePort<'a> {
    machine: &'a Machine,
    socket: &'a Path,
    connection: Option<SerialConnection>,
    /// What we were last connected to, if that was the VMM.
    last: Option<Connection>,
    has_had_monitor: bool,
    wait_for_sign: Deadline,
    next_guess: Deadline,
}

impl Machine {
    /// A monitor that is killed leaves a dead socket at the console's path. This puts the VMM's back.
    pub fn repair_console_socket(&self) {
        if self.monitor().is_abandoned() {
            hand_back_console(&self.record.launched.folder);
        }
    }
}

#[derive(Clone, Copy)]
struct Connection {
    /// The socket's time stamp, which tells it from a new one.
    socket_made_at: SystemTime,
    boot: Option<BootMark>,
    has_had_output: bool,
}

impl<'a> ConsolePort<'a> {
    pub fn new(machine: &'a Machine, socket: &'a Path) -> Self {
        Self {
            machine,
            socket,
            connection: None,
            last: None,
            has_had_monitor: false,
            wait_for_sign: Deadline::in_seconds(0),
            next_guess: Deadline::in_seconds(0),
        }
    }

    pub fn connection(&self) -> Option<&SerialConnection> {
        self.connection.as_ref()
    }

    /// Connects if it is time to. Returns false if a later client has taken the console.
    pub fn reconnect(&mut self) -> bool {
        let folder = &self.machine.record.launched.folder;
        if !self.machine.monitor().is_held() {
            self.machine.repair_console_socket();
        } else if self.socket == folder.console_socket() && folder.monitor_socket().exists() {
            if self.has_had_monitor {
                // A monitor that is ending has its lock for a moment longer.
                return !self.wait_for_sign.has_passed();
            }
            self.connection = SerialConnection::to_monitor(&folder.monitor_socket()).ok();
            self.has_had_monitor = self.connection.is_some();
            return true;
        }
        self.reconnect_to_vmm()
    }

    fn reconnect_to_vmm(&mut self) -> bool {
        let Ok(made_at) = self.socket.metadata().and_then(|socket| socket.modified()) else {
            return true;
        };
        let boot = self.machine.boot_mark();
        if let Some(last) = self.last
            && last.socket_made_at == made_at
            && (last.boot.is_none() || last.boot == boot)
        {
            if !self.wait_for_sign.has_passed() {
                return true;
            }
            if last.boot.is_some() || !self.guess_a_reboot() {
                return false;
            }
        }

        self.last = None;
        self.connection = SerialConnection::to_vmm(self.socket).ok();
        if self.connection.is_some() {
            self.last = Some(Connection {
                socket_made_at: made_at,
                boot,
                has_had_output: false,
            });
        }
        true
    }

    /// Where the boots cannot be told apart, a socket that stays may still mean a reboot.
    fn guess_a_reboot(&mut self) -> bool {
        let socket_stays = self.machine.vmm_has(Behaviour::SerialSocketOutlastsReboot);
        let may_guess = self.next_guess.has_passed();
        self.next_guess = Deadline::in_seconds(SECONDS_FOR_A_SIGN + SECONDS_BETWEEN_GUESSES);
        socket_stays == Some(true) && may_guess
    }

    /// What the guest has printed since the last call, which may be nothing.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> &'b [u8] {
        let Some(connection) = &mut self.connection else {
            return &[];
        };
        match connection.read(buffer) {
            Received::Output(output) => {
                self.note_output();
                return output;
            }
            Received::Nothing | Received::Renewed => connection.flush(),
            Received::Closed => {
                self.connection = None;
                self.wait_for_sign = Deadline::in_seconds(SECONDS_FOR_A_SIGN);
            }
        }
        &[]
    }

    /// We may have connected between two boots. The first output is that of the boot that we see.
    fn note_output(&mut self) {
        if let Some(last) = &mut self.last
            && !last.has_had_output
        {
            last.has_had_output = true;
            last.boot = self.machine.boot_mark().or(last.boot);
        }
    }

    /// What is typed while the guest does not listen is lost, as on a real serial line.
    pub fn write(&mut self, typed: &[u8]) {
        if let Some(connection) = &mut self.connection {
            connection.send(typed);
        }
    }

    /// Detaches, and gives `show` what was still to be read.
    pub fn close(self, show: impl FnMut(&[u8])) {
        if let Some(connection) = self.connection {
            connection.close(show);
        }
    }
}
