//! Writes a log for as long as that is possible.

use odorobo_host::logs::{Log, LogWriter};

/// What cannot be written is lost, as when the filesystem is full. The monitor's other work goes on.
pub struct Sink {
    log: Log,
    writer: Option<LogWriter>,
}

impl Sink {
    /// Creates the log, which shows that it is being kept.
    pub fn new(log: Log) -> Self {
        Self {
            writer: log.writer().ok(),
            log,
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        if self.writer.is_none() {
            self.writer = self.log.writer().ok();
        }
        if let Some(writer) = &mut self.writer {
            let _ = writer.append(bytes);
        }
    }
}
