//! The connection of `ch-odorobo console` to a guest's console socket. It reconnects after a
//! reboot.
//!
//! The VMM closes a connection when the guest reboots, and also when another client connects. It
//! does not say which has happened. Up to v53, a reboot shows as a new socket file. From v54 on the
//! socket stays, so only a new [`BootMark`] shows a reboot. A monitor keeps its client across
//! reboots, so a connection that the monitor closes was taken by another client.

use std::path::Path;
use std::time::SystemTime;

use odorobo_host::deadline::Deadline;
use odorobo_model::release::Behaviour;

use super::handle::{BootMark, Machine};
use crate::monitor::hand_back_console;
use crate::serial::{Received, SerialConnection};

/// How long to wait for a sign of a reboot after a connection has closed.
const SECONDS_FOR_A_SIGN: u64 = 2;

/// If the connection closes again this soon after a reboot was guessed, the guess was wrong.
/// Without this limit, two clients would take the console from each other for ever.
const SECONDS_BETWEEN_GUESSES: u64 = 5;

pub struct ConsolePort<'a> {
    machine: &'a Machine,
    socket: &'a Path,
    connection: Option<SerialConnection>,
    /// What is known about the last connection, if that was to the VMM and not to a monitor.
    last: Option<LastConnection>,
    has_had_monitor: bool,
    wait_for_sign: Deadline,
    next_guess: Deadline,
}

#[derive(Clone, Copy)]
struct LastConnection {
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

    /// Connects, unless it is still waiting for a sign of a reboot. Returns false if another client
    /// has taken the console.
    pub fn reconnect(&mut self) -> bool {
        let folder = &self.machine.record.launched.folder;
        if !self.machine.monitor().is_held() {
            self.machine.repair_console_socket();
        } else if self.socket == folder.console_socket() && folder.monitor_socket().exists() {
            if self.has_had_monitor {
                // The monitor may have closed the connection because it is ending. It then still
                // holds its lock for a moment, so wait before blaming another client.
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
            self.last = Some(LastConnection {
                socket_made_at: made_at,
                boot,
                has_had_output: false,
            });
        }
        true
    }

    /// Guesses whether the guest has rebooted, when there is no boot mark to compare. That is only
    /// possible with a VMM that keeps its socket across reboots.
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

    /// Takes the boot mark again at the first output, because the connection may have been made
    /// between two boots.
    fn note_output(&mut self) {
        if let Some(last) = &mut self.last
            && !last.has_had_output
        {
            last.has_had_output = true;
            last.boot = self.machine.boot_mark().or(last.boot);
        }
    }

    /// Sends typed bytes. While there is no connection they are lost, as on a real serial line.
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

impl Machine {
    /// Puts the VMM's socket back at the console's path, if a killed monitor has left its own dead
    /// socket there.
    pub fn repair_console_socket(&self) {
        if self.monitor().is_abandoned() {
            hand_back_console(&self.record.launched.folder);
        }
    }
}
