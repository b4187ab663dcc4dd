//! The connection between the two hosts, which carries messages and data over one pair of pipes.
//!
//! A frame is a byte for its kind, its length in four bytes, and its content. Each end sends a heartbeat
//! every few seconds, so a connection that goes silent counts as lost even if it is never closed.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Context, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::wakeups::Wakeups;

/// The first line that the target writes. Its number must change whenever the messages do.
pub const GREETING: &str = "odorobo-migration 1";

const HEARTBEAT: u8 = 0;
const MESSAGE: u8 = 1;
const DATA: u8 = 2;

const MAX_FRAME_BYTES: usize = 16 << 20;
const QUEUED_FRAMES: usize = 16;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A connection that has been silent for this long counts as lost.
pub const SILENCE_SECONDS: u64 = 30;

pub enum Frame<Message> {
    Message(Message),
    Data(Vec<u8>),
}

/// One end of the connection. It sends messages of the type `Out`, and receives those of the type
/// `In`.
pub struct Link<Out, In> {
    pub sender: Sender<Out>,
    frames: Receiver<Frame<In>>,
    put_back: Option<In>,
}

/// The sending half, which threads can share.
pub struct Sender<Out> {
    pipe: Arc<Mutex<File>>,
    message: PhantomData<fn(Out)>,
}

impl<Out: Serialize, In: DeserializeOwned + Send + 'static> Link<Out, In> {
    /// `on_loss` is called when nothing more can be received, and should make a blocked send fail.
    pub fn new(input: File, output: File, on_loss: impl FnOnce() + Send + 'static) -> Result<Self> {
        let (queue, frames) = sync_channel(QUEUED_FRAMES);
        let pipe = Arc::new(Mutex::new(output));
        let for_heartbeats = Arc::downgrade(&pipe);
        let read = move || {
            // Whatever has gone wrong, the connection is lost.
            let _ = read_frames(Watched(input), &queue);
            on_loss();
        };
        thread::Builder::new()
            .spawn(read)
            .cannot("start a thread")?;
        thread::Builder::new()
            .spawn(move || send_heartbeats(&for_heartbeats))
            .cannot("start a thread")?;
        Ok(Self {
            sender: Sender {
                pipe,
                message: PhantomData,
            },
            frames,
            put_back: None,
        })
    }

    /// Returns `None` if no frame has come within this many milliseconds.
    pub fn receive_within(&mut self, milliseconds: u64) -> Result<Option<Frame<In>>> {
        if let Some(message) = self.put_back.take() {
            return Ok(Some(Frame::Message(message)));
        }
        match self
            .frames
            .recv_timeout(Duration::from_millis(milliseconds))
        {
            Ok(frame) => Ok(Some(frame)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(lost()),
        }
    }

    pub fn receive(&mut self) -> Result<Frame<In>> {
        loop {
            if let Some(frame) = self.receive_within(1000)? {
                return Ok(frame);
            }
        }
    }

    /// Puts a message back, so that it is the next one to be received.
    pub fn put_back(&mut self, message: In) {
        self.put_back = Some(message);
    }
}

impl<Out> Clone for Sender<Out> {
    fn clone(&self) -> Self {
        Self {
            pipe: Arc::clone(&self.pipe),
            message: PhantomData,
        }
    }
}

impl<Out: Serialize> Sender<Out> {
    pub fn message(&self, message: &Out) -> Result<()> {
        let json = serde_json::to_vec(message).cannot("write a message")?;
        send(&self.pipe, MESSAGE, &[&json]).map_err(|_| lost())
    }

    /// Sends these parts as one frame.
    pub fn data(&self, parts: &[&[u8]]) -> Result<()> {
        send(&self.pipe, DATA, parts).map_err(|_| lost())
    }
}

fn lost() -> Error {
    Error::host("the connection was lost")
}

fn send(pipe: &Mutex<File>, kind: u8, parts: &[&[u8]]) -> io::Result<()> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let length = u32::try_from(length).map_err(io::Error::other)?;
    let mut frame = vec![kind];
    frame.extend(length.to_be_bytes());
    for part in parts {
        frame.extend_from_slice(part);
    }
    pipe.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .write_all(&frame)
}

fn send_heartbeats(pipe: &Weak<Mutex<File>>) {
    while pipe
        .upgrade()
        .is_some_and(|pipe| send(&pipe, HEARTBEAT, &[]).is_ok())
    {
        thread::sleep(HEARTBEAT_INTERVAL);
    }
}

pub fn read_frames<In: DeserializeOwned>(
    mut input: impl Read,
    queue: &SyncSender<Frame<In>>,
) -> io::Result<()> {
    loop {
        let mut header = [0; 5];
        input.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let length = usize::try_from(u32::from_be_bytes(length)).unwrap_or(usize::MAX);
        if length > MAX_FRAME_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut content = vec![0; length];
        input.read_exact(&mut content)?;
        let frame = match kind {
            HEARTBEAT => continue,
            MESSAGE => Frame::Message(serde_json::from_slice(&content)?),
            DATA => Frame::Data(content),
            _ => return Err(ErrorKind::InvalidData.into()),
        };
        // If the receiver has been dropped, frames are still read and discarded, so that the other
        // end does not block.
        let _ = queue.send(frame);
    }
}

/// A pipe whose reads fail once it has been silent for too long.
struct Watched(File);

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let deadline = Deadline::in_seconds(SILENCE_SECONDS);
        loop {
            let mut wakeups = Wakeups::default();
            wakeups.on_input(&self.0);
            wakeups.at(Some(deadline));
            if wakeups.sleep().has(&self.0) {
                return self.0.read(buffer);
            }
            deadline.remaining()?;
        }
    }
}
