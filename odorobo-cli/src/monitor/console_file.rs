//! Follows `console.log`, where the VMM writes a console that it cannot serve on a socket, and keeps
//! that file from filling its filesystem.
//!
//! The VMM writes at an offset of its own, so the file cannot be truncated. Instead a hole is
//! punched in its older part, which frees the space.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{FallocateFlags, fallocate};

use super::sink::Sink;
use crate::wakeups::{Ready, Wakeups};

/// How many bytes at the end of the file are kept.
const KEPT_BYTES: u64 = 1 << 20;

/// How many of the last bytes read are remembered, to detect that the file has been rewritten.
const MARK_BYTES: usize = 64;

/// How often the file is polled if the user has no inotify instance left.
const INTERVAL: Duration = Duration::from_millis(100);

pub struct ConsoleFile {
    file: File,
    changes: Option<OwnedFd>,
    /// When to look again, whether or not a change has been reported.
    next_look: Option<Deadline>,
    /// How far the file has been read.
    position: u64,
    /// The bytes just before `position`.
    mark: Vec<u8>,
    /// The console's log. It is `None` if the file holds the secondary console, which is not
    /// logged.
    log: Option<Sink>,
}

impl ConsoleFile {
    pub fn new(path: &Path, log: Option<Sink>) -> io::Result<Self> {
        let file = files::private_file().open(path)?;
        let watch = || {
            let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            inotify::add_watch(&changes, path, WatchFlags::MODIFY)?;
            Ok::<_, io::Error>(changes)
        };
        Ok(Self {
            file,
            changes: watch().ok(),
            next_look: Some(Deadline::in_seconds(0)),
            position: 0,
            mark: Vec::new(),
            log,
        })
    }

    pub fn add_wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        if let Some(changes) = &self.changes {
            wakeups.on_input(changes);
        }
        wakeups.at(self.next_look);
    }

    pub fn work(&mut self, ready: &Ready) {
        if let Some(changes) = &self.changes
            && ready.has(changes)
        {
            let _ = rustix::io::read(changes, &mut [0; 1024]);
        } else if !self.next_look.is_some_and(Deadline::has_passed) {
            return;
        }
        self.catch_up();
        self.next_look = self.changes.is_none().then(|| Deadline::after(INTERVAL));
    }

    /// Logs what has been added to the file. If the file cannot be read, the next call tries again.
    pub fn catch_up(&mut self) {
        let Ok(size) = self.file.metadata().map(|file| file.len()) else {
            return;
        };
        if self.has_been_rewritten() {
            self.position = 0;
            self.mark.clear();
        }
        let kept_from = size.saturating_sub(KEPT_BYTES);
        if self.position < kept_from {
            self.position = kept_from;
            self.mark.clear();
        }
        let is_new_output = self.position < size;

        let mut buffer = [0; 16 << 10];
        while self.position < size
            && let Ok(count @ 1..) = self.file.read_at(&mut buffer, self.position)
        {
            if let Some(log) = &mut self.log {
                log.add(&buffer[..count]);
            }
            self.position += count as u64;
            self.mark = buffer[count.saturating_sub(MARK_BYTES)..count].to_vec();
        }
        // Punching a hole triggers inotify. So it is done only after new output, or it would repeat
        // for ever.
        if is_new_output && kept_from > 0 && !self.has_been_rewritten() {
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, flags, 0, kept_from);
        }
    }

    /// Whether the bytes that were read last have changed. The VMM empties the file at each boot,
    /// and may have filled it again since, so the size alone does not tell.
    fn has_been_rewritten(&self) -> bool {
        let mut now = vec![0; self.mark.len()];
        let offset = self.position - self.mark.len() as u64;
        self.file.read_exact_at(&mut now, offset).is_err() || now != self.mark
    }
}
