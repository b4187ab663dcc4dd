//! Serves the guest's console to other programs. As in the VMM, a new client evicts the last one.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use odorobo_model::plan::VmFolder;
use rustix::event::{PollFd, PollFlags};

use crate::plain_text::PlainText;
use crate::wakeups::{Ready, Wakeups};

/// A client that falls further behind than this loses output. The guest never waits for it.
const KEPT_BYTES: usize = 128 << 10;

/// How much of the recent output `ch-odorobo console` starts with.
const RECENT_BYTES: usize = 16 << 10;

pub struct Clients {
    /// The socket behind `console.sock`. Its clients first get the output that no client has seen,
    /// as they would from the VMM.
    for_programs: UnixListener,
    /// The socket for `ch-odorobo console`. Its clients first get the recent output, whether or not
    /// it has been seen.
    for_console_command: UnixListener,
    client: Option<UnixStream>,
    /// The replay of recent output, which is sent before any more of `kept`.
    replay: Vec<u8>,
    /// The guest's latest output.
    kept: VecDeque<u8>,
    /// How many bytes at the end of `kept` have not been sent to any client.
    unseen: usize,
}

impl Clients {
    pub fn listen(folder: &VmFolder) -> io::Result<Self> {
        Ok(Self {
            for_programs: listen_at(&folder.clients_socket())?,
            for_console_command: listen_at(&folder.monitor_socket())?,
            client: None,
            replay: Vec::new(),
            kept: VecDeque::with_capacity(KEPT_BYTES),
            unseen: 0,
        })
    }

    /// Without `takes_input`, what the client types waits in its socket.
    pub fn add_wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>, takes_input: bool) {
        wakeups.on_input(&self.for_programs);
        wakeups.on_input(&self.for_console_command);
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, takes_input);
        flags.set(PollFlags::OUT, self.unseen + self.replay.len() > 0);
        if let Some(client) = &self.client
            && !flags.is_empty()
        {
            wakeups.on(PollFd::new(client, flags));
        }
    }

    /// Accepts and serves clients, and returns what has been typed.
    pub fn serve<'a>(
        &mut self,
        ready: &Ready,
        takes_input: bool,
        buffer: &'a mut [u8],
    ) -> &'a [u8] {
        let mut typed = 0;
        if self.client.as_ref().is_some_and(|client| ready.has(client)) {
            self.send();
            if takes_input {
                typed = self.receive(buffer);
            }
        }
        if let Some(client) = accept(&self.for_programs, ready) {
            self.client = Some(client);
            self.replay.clear();
        }
        if let Some(client) = accept(&self.for_console_command, ready) {
            self.client = Some(client);
            self.replay = self.recent_text();
            self.unseen = 0;
        }
        &buffer[..typed]
    }

    /// Buffers and sends the guest's next output, which must be shorter than `KEPT_BYTES`.
    pub fn add(&mut self, output: &[u8]) {
        let excess = (self.kept.len() + output.len()).saturating_sub(KEPT_BYTES);
        self.kept.drain(..excess);
        self.kept.extend(output);
        self.unseen = self.kept.len().min(self.unseen + output.len());
        self.send();
    }

    /// Marks all output as seen if no client is attached, so that a later client does not mistake
    /// an old prompt for the current one.
    pub fn note_end_of_boot(&mut self) {
        if self.client.is_none() {
            self.unseen = 0;
        }
    }

    /// The recent output, without escape sequences. If the guest's queries to the terminal were
    /// replayed, the terminal would answer them a second time.
    fn recent_text(&self) -> Vec<u8> {
        let start = self.kept.len().saturating_sub(RECENT_BYTES);
        let recent: Vec<u8> = self.kept.range(start..).copied().collect();
        let text = PlainText::new().convert(&recent);
        let whole_lines = match text.split_once('\n') {
            Some((_cut_line, rest)) if start > 0 => rest,
            _ => &text,
        };
        whole_lines.replace('\n', "\r\n").into_bytes()
    }

    /// Sends as much as the client accepts without blocking. A client that has disconnected is not
    /// dropped here, because its remaining input must still be read.
    fn send(&mut self) {
        let Some(client) = &mut self.client else {
            return;
        };
        while !self.replay.is_empty() {
            match client.write(&self.replay) {
                Ok(count) => {
                    self.replay.drain(..count);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.replay.clear(),
            }
        }
        while self.unseen > 0 {
            let (older, newer) = self.kept.as_slices();
            let next = match self.unseen.checked_sub(newer.len()) {
                Some(of_older @ 1..) => &older[older.len() - of_older..],
                _ => &newer[newer.len() - self.unseen..],
            };
            match client.write(next) {
                Ok(count) => self.unseen -= count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.unseen = 0,
            }
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> usize {
        let Some(client) = &mut self.client else {
            return 0;
        };
        match client.read(buffer) {
            Ok(count @ 1..) => return count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Ok(_) | Err(_) => self.client = None,
        }
        0
    }
}

fn listen_at(path: &Path) -> io::Result<UnixListener> {
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn accept(listener: &UnixListener, ready: &Ready) -> Option<UnixStream> {
    if !ready.has(listener) {
        return None;
    }
    let (client, _) = listener.accept().ok()?;
    client.set_nonblocking(true).ok()?;
    Some(client)
}
