//! The monitor's connection to the guest's serial port. It logs the output, and relays between the
//! port and the monitor's own client.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use odorobo_host::deadline::Deadline;
use odorobo_model::plan::VmFolder;

use super::clients::Clients;
use super::console_socket::{hand_back_console, remove_sockets, take_console};
use super::keeper::Keeper;
use super::sink::Sink;
use crate::serial::{Received, SerialConnection};
use crate::wakeups::{Ready, Wakeups};

const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Whether the VMM is still running when the monitor stops serving.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VmmProcess {
    Running,
    Ended,
}

pub struct ServedPort {
    folder: VmFolder,
    /// This is `None` before the first boot, and during a reboot.
    connection: Option<SerialConnection>,
    next_try: Deadline,
    /// When the VMM last did something, which may have been the start of a boot.
    last_activity: Instant,
    keeper: Keeper,
    clients: Clients,
    log: Option<Sink>,
}

impl ServedPort {
    pub fn new(folder: VmFolder, keeper: Keeper, log: Option<Sink>) -> io::Result<Self> {
        Ok(Self {
            clients: Clients::listen(&folder)?,
            folder,
            connection: None,
            next_try: Deadline::in_seconds(0),
            last_activity: Instant::now(),
            keeper,
            log,
        })
    }

    pub fn add_wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        self.clients.add_wakeups(wakeups, self.takes_input());
        match &self.connection {
            Some(connection) => {
                wakeups.on(connection.to_poll());
                wakeups.at(connection.deadline());
            }
            None => wakeups.at(Some(self.next_try)),
        }
    }

    /// Notes that the VMM has done something. It may be about to create its socket, so the next
    /// attempts to connect come at once and in quick succession.
    pub fn note_activity(&mut self) {
        self.last_activity = Instant::now();
        self.next_try = Deadline::in_seconds(0);
    }

    /// Connects if that is due, and relays what is ready. Fails if the console's sockets cannot be
    /// set up in the runtime folder.
    pub fn work(&mut self, ready: &Ready) -> io::Result<()> {
        if self.connection.is_none() && self.next_try.has_passed() {
            self.connect()?;
        }
        let mut buffer = [0; 4096];
        let typed = self.clients.serve(ready, self.takes_input(), &mut buffer);
        // What is typed between two boots is lost, as on a real serial line.
        let Some(connection) = &mut self.connection else {
            return Ok(());
        };
        connection.send(typed);
        match connection.read(&mut buffer) {
            Received::Output(output) => self.pass_on(output),
            Received::Nothing => {}
            Received::Renewed => self.keeper.keep(connection.as_fd()),
            Received::Closed => {
                self.connection = None;
                self.keeper.release();
                self.clients.note_end_of_boot();
                self.note_activity();
            }
        }
        Ok(())
    }

    /// Reads the remaining output. If the VMM still runs, its socket gets the console's path back.
    pub fn finish(mut self, vmm: VmmProcess) {
        if let Some(connection) = self.connection.take() {
            connection.close(|output| self.pass_on(output));
        }
        self.keeper.release();
        if vmm == VmmProcess::Running {
            hand_back_console(&self.folder);
        }
        remove_sockets(&self.folder);
    }

    fn takes_input(&self) -> bool {
        let connection = self.connection.as_ref();
        connection.is_none_or(|connection| connection.unsent_bytes() == 0)
    }

    /// Tries to connect, and schedules the next attempt. This polls instead of using inotify,
    /// because a user has only 128 inotify instances by default.
    fn connect(&mut self) -> io::Result<()> {
        take_console(&self.folder)?;
        self.connection = SerialConnection::to_vmm(&self.folder.serial_socket()).ok();
        if let Some(connection) = &self.connection {
            self.keeper.keep(connection.as_fd());
        }
        let pause = self.last_activity.elapsed() / 8;
        self.next_try = Deadline::after(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        Ok(())
    }

    fn pass_on(&mut self, output: &[u8]) {
        if let Some(log) = &mut self.log {
            log.add(output);
        }
        self.clients.add(output);
    }
}
