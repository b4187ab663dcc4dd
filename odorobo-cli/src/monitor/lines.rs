//! Reads lines from a non-blocking pipe.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use crate::wakeups::Wakeups;

/// A longer line is cut into several.
const MAX_LINE_BYTES: usize = 8 << 10;

pub struct LinePipe {
    pipe: File,
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    /// Whether no writer is left. The pipe is then always ready, and must not be waited for.
    has_closed: bool,
}

impl LinePipe {
    pub fn new(pipe: OwnedFd) -> Self {
        Self {
            pipe: pipe.into(),
            unfinished: Vec::new(),
            has_closed: false,
        }
    }

    pub fn add_wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        if !self.has_closed {
            wakeups.on_input(&self.pipe);
        }
    }

    /// Gives `take` each line that is in the pipe now, without its line feed. Call it once the pipe is
    /// ready. Returns whether the pipe was full, in which case its writer may have dropped what came
    /// after those lines.
    pub fn read(&mut self, mut take: impl FnMut(&[u8])) -> bool {
        let waiting = rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0);
        self.has_closed = waiting == 0;
        let mut rest = (&self.pipe).take(waiting);
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = rest.read(&mut buffer) {
            for &byte in &buffer[..count] {
                if byte != b'\n' {
                    self.unfinished.push(byte);
                }
                if byte == b'\n' || self.unfinished.len() == MAX_LINE_BYTES {
                    take(&self.unfinished);
                    self.unfinished.clear();
                }
            }
        }
        // A pipe is full when each of its pages is in use, even if only in part. So half of its
        // capacity counts as full.
        let capacity = rustix::pipe::fcntl_getpipe_size(&self.pipe).unwrap_or(usize::MAX);
        waiting >= capacity as u64 / 2
    }

    /// Gives `take` the line that has no end yet, if there is one.
    pub fn finish_line(&mut self, take: impl FnOnce(&[u8])) {
        if !self.unfinished.is_empty() {
            take(&self.unfinished);
            self.unfinished.clear();
        }
    }
}

impl AsFd for LinePipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
