//! Both ends of a live migration, framed as the VMM frames it. This shares no code with the
//! product, which reads that stream.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use serde_json::Value;

use super::error::Result;

const START: u16 = 1;
const CONFIG: u16 = 2;
const STATE: u16 = 3;
const MEMORY: u16 = 4;
const COMPLETE: u16 = 5;
const COMPLETE_PAUSED: u16 = 8;
const OK: u16 = 1;

/// The size of the pretended guest memory, which holds nothing but copies of the mark (see
/// `Vmm::mark`).
const MEMORY_BYTES: usize = 1 << 20;

pub enum Request {
    Start,
    Config(Value),
    /// The guest's mark.
    Memory(u64),
    State,
    Complete {
        is_paused: bool,
    },
}

pub struct Stream(UnixStream);

fn socket_path(url: &Value) -> Result<&str> {
    let path = url.as_str().and_then(|url| url.strip_prefix("unix:"));
    Ok(path.ok_or("the URL is not unix:")?)
}

fn header(command: u16, length: usize) -> Vec<u8> {
    [u64::from(command), length as u64]
        .map(u64::to_le_bytes)
        .concat()
}

impl Stream {
    pub fn to_target(body: &Value) -> Result<Self> {
        let path = socket_path(&body["destination_url"])?;
        Ok(Self(UnixStream::connect(path)?))
    }

    /// Blocks until a source connects.
    pub fn from_source(body: &Value) -> Result<Self> {
        let path = socket_path(&body["receiver_url"])?;
        Ok(Self(UnixListener::bind(path)?.accept()?.0))
    }

    /// Returns once the target has agreed.
    pub fn send(&mut self, request: &Request) -> Result<()> {
        let (command, payload) = match request {
            Request::Start => (START, Vec::new()),
            Request::Config(config) => (CONFIG, serde_json::to_vec(config)?),
            // The payload is a table of memory ranges. It has one, at the address 0.
            Request::Memory(_) => (MEMORY, header(0, MEMORY_BYTES)),
            Request::State => (STATE, b"{}".to_vec()),
            Request::Complete { is_paused: false } => (COMPLETE, Vec::new()),
            Request::Complete { is_paused: true } => (COMPLETE_PAUSED, Vec::new()),
        };
        self.0.write_all(&header(command, payload.len()))?;
        self.0.write_all(&payload)?;
        if let Request::Memory(mark) = request {
            self.0.write_all(&memory_of(*mark))?;
        }
        match self.read_header()? {
            (OK, _) => Ok(()),
            _ => Err("the target has refused".into()),
        }
    }

    pub fn receive(&mut self) -> Result<Request> {
        let (command, length) = self.read_header()?;
        let payload = self.read(length)?;
        Ok(match command {
            START => Request::Start,
            CONFIG => Request::Config(serde_json::from_slice(&payload)?),
            MEMORY => Request::Memory(mark_of(&self.read(MEMORY_BYTES)?)?),
            STATE => Request::State,
            COMPLETE => Request::Complete { is_paused: false },
            COMPLETE_PAUSED => Request::Complete { is_paused: true },
            _ => return Err(format!("there is no command {command}").into()),
        })
    }

    pub fn agree(&mut self) -> Result<()> {
        Ok(self.0.write_all(&header(OK, 0))?)
    }

    fn read_header(&mut self) -> Result<(u16, usize)> {
        let bytes = self.read(16)?;
        let length = u64::from_le_bytes(bytes[8..].try_into()?);
        let command = u16::from_le_bytes(bytes[..2].try_into()?);
        Ok((command, length.try_into()?))
    }

    fn read(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

pub fn memory_of(mark: u64) -> Vec<u8> {
    mark.to_le_bytes().repeat(MEMORY_BYTES / 8)
}

pub fn mark_of(memory: &[u8]) -> Result<u64> {
    let mark = u64::from_le_bytes(*memory.first_chunk().ok_or("the memory is empty")?);
    if memory != memory_of(mark) {
        return Err("the memory is damaged".into());
    }
    Ok(mark)
}
