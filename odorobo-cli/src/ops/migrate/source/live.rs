//! Relays the migration stream between the source's VMM and the target, and finds out afterwards
//! whether that VMM still has the guest.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_host::registry::{Departure, Fence};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::migration::{Command, Header, bytes_in_ranges};

use super::ssh::Target;
use crate::machine::Machine;
use crate::ops::migrate::link::{Frame, Sender};
use crate::ops::migrate::messages::{Order, Reply};
use crate::ops::tally::Tally;

/// The stream is relayed in pieces of this size. It is a multiple of the size of an entry in the
/// VMM's tables of memory ranges, so no entry is split between two pieces.
const PIECE_BYTES: usize = 256 << 10;
const API_SECONDS: u64 = 30;
/// A migration that has not moved for this long is given up, since the guest may be paused.
const STALL_SECONDS: u64 = 120;
/// A migration that has sent this many times the guest's memory is not catching up with the guest.
const MAX_PASSES: u64 = 5;

/// How far the stream has come.
#[derive(Default)]
pub struct Stream {
    memory_bytes: u64,
    downtime: Duration,
    pub bytes_sent: AtomicU64,
    /// When the guest was first known to be paused.
    pub paused_by: OnceLock<Instant>,
    /// This is set just before the VMM's last request is passed on. Its value says whether the
    /// guest was running.
    pub completion: OnceLock<bool>,
    /// When the target's last reply had been passed to the VMM.
    pub ended_at: OnceLock<Instant>,
}

/// What the source's VMM has done once the stream is over.
#[derive(PartialEq, Eq)]
pub enum Aftermath {
    /// The VMM has ended.
    Ended,
    /// The VMM has taken its guest back.
    HasGuest,
    /// The VMM has neither ended nor taken its guest back in time.
    Unknown,
}

impl Stream {
    pub fn new(memory_bytes: u64, downtime: Duration) -> Self {
        Self {
            memory_bytes,
            downtime,
            ..Self::default()
        }
    }

    /// Relays the stream in both directions. Returns once the VMM has closed it, or once the relay
    /// has failed and closed it.
    pub fn relay(
        &self,
        machine: &Machine,
        departure: &Departure,
        target: &mut Target,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let socket = connect_vmm(machine, self.downtime)?;
        let sender = target.link.sender.clone();
        let before_completion = |resumes| {
            let fence = Fence::HandingOver(Departure {
                resumes,
                ..departure.clone()
            });
            machine.registry.set_fence(machine.record.id, Some(&fence))
        };
        thread::scope(|scope| {
            let forward = || self.forward_requests(&socket, &sender, before_completion);
            let forwarding = thread::Builder::new()
                .spawn_scoped(scope, forward)
                .cannot("start a thread")?;
            let replied = self.forward_replies(&socket, target, || forwarding.is_finished(), tally);
            self.ended_at.get_or_init(Instant::now);
            // If the migration is not complete, this makes the VMM resume its guest.
            let _ = socket.shutdown(Shutdown::Both);
            let patience = Deadline::in_seconds(2);
            while !forwarding.is_finished() {
                if !patience.pause_ms(1) {
                    target.cut();
                    break;
                }
            }
            let forwarded = forwarding
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            replied.and(forwarded)
        })
    }

    /// Passes the VMM's requests to the target. `before_completion` is called before the last one
    /// goes out, and is told whether the guest was running.
    fn forward_requests(
        &self,
        mut socket: &UnixStream,
        sender: &Sender<Order>,
        before_completion: impl Fn(bool) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = vec![0; PIECE_BYTES];
        loop {
            let mut bytes = [0; Header::BYTES];
            match socket.read_exact(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                read => read.cannot("read from the VMM")?,
            }
            let header = Header::parse(bytes).cannot("follow the VMM's stream")?;
            match header.command {
                Command::State => {
                    self.paused_by.get_or_init(Instant::now);
                }
                Command::Complete { was_running } => {
                    before_completion(was_running)?;
                    self.completion.get_or_init(|| was_running);
                }
                Command::Memory | Command::Other => {}
            }
            sender.data(&[&header.for_target])?;

            let mut memory_bytes: u64 = 0;
            self.forward(socket, header.length, &mut buffer, sender, |piece| {
                if header.command == Command::Memory {
                    let bytes = bytes_in_ranges(piece).cannot("follow the VMM's stream")?;
                    memory_bytes = memory_bytes.saturating_add(bytes);
                }
                Ok(())
            })?;
            self.forward(socket, memory_bytes, &mut buffer, sender, |_| Ok(()))?;
        }
    }

    /// Passes `length` bytes on, and shows each piece to `inspect` first.
    fn forward(
        &self,
        mut socket: &UnixStream,
        mut length: u64,
        buffer: &mut [u8],
        sender: &Sender<Order>,
        mut inspect: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while length > 0 {
            let count = usize::try_from(length)
                .unwrap_or(usize::MAX)
                .min(buffer.len());
            let piece = &mut buffer[..count];
            socket.read_exact(piece).cannot("read from the VMM")?;
            inspect(piece)?;
            sender.data(&[piece])?;
            length -= count as u64;
            self.bytes_sent.fetch_add(count as u64, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Passes the target's replies to the VMM until `is_over`. Fails if the migration stalls or
    /// cannot catch up with the guest.
    fn forward_replies(
        &self,
        mut socket: &UnixStream,
        target: &mut Target,
        is_over: impl Fn() -> bool,
        tally: &mut Tally<'_>,
    ) -> Result<()> {
        let mut shown = 0;
        let mut stall = Deadline::in_seconds(STALL_SECONDS);
        while !is_over() {
            match target.link.receive_within(2)? {
                Some(Frame::Data(reply)) => socket.write_all(&reply).cannot("write to the VMM")?,
                Some(Frame::Message(Reply::Whole)) | None => {}
                Some(Frame::Message(reply)) => {
                    target.fail_if_refused(reply)?;
                }
            }
            let sent = self.bytes_sent.load(Ordering::Relaxed);
            if sent > shown {
                stall = Deadline::in_seconds(STALL_SECONDS);
            } else if stall.has_passed() {
                return Err(Error::timeout(
                    "the migration has not moved for two minutes",
                ));
            }
            if sent / MAX_PASSES > self.memory_bytes && self.paused_by.get().is_none() {
                let message = format!(
                    "the guest changes its memory too fast for the rest to be sent within {} ms",
                    self.downtime.as_millis()
                );
                return Err(Error::timeout(message)
                    .fix("allow a longer pause, such as --downtime 5s; or use --offline"));
            }
            // From the last request on, finishing is quicker and safer than turning back.
            if self.completion.get().is_none() {
                tally.advance(sent - shown)?;
            }
            shown = sent;
        }
        Ok(())
    }
}

/// Has the VMM begin to send, and returns the connection that it makes.
fn connect_vmm(machine: &Machine, downtime: Duration) -> Result<UnixStream> {
    let path = machine.record.launched.folder.migration_socket();
    files::remove(&path)?;
    let listener = UnixListener::bind(&path).cannot_at("listen on", &path)?;
    let accept = || {
        let deadline = Deadline::in_seconds(API_SECONDS);
        listener
            .set_nonblocking(true)
            .cannot_at("listen on", &path)?;
        machine
            .api(deadline)?
            .send_migration(&path, downtime)
            .cannot("begin the migration")?;
        loop {
            match listener.accept() {
                Ok((socket, _)) => return Ok(socket),
                Err(_) if machine.is_running()? && deadline.pause_ms(2) => {}
                Err(_) => return Err(Error::vmm("the VMM has not begun to send its guest")),
            }
        }
    };
    let socket = accept();
    files::remove(&path)?;
    socket
}

/// Waits to see what the VMM does after the stream. It ends if it has sent its guest, and otherwise
/// takes the guest back. It reports counters only once it has taken the guest back.
pub fn aftermath(machine: &Machine) -> Result<Aftermath> {
    let deadline = Deadline::in_seconds(STALL_SECONDS);
    while deadline.pause_ms(1) {
        if !machine.is_running()? {
            return Ok(Aftermath::Ended);
        }
        if machine.api(deadline)?.counters().is_ok() {
            return Ok(Aftermath::HasGuest);
        }
    }
    Ok(Aftermath::Unknown)
}
