//! Writes a log, and ignores failures.

use odorobo_host::logs::{Log, LogWriter};

/// A log whose data is dropped if it cannot be written, as on a full filesystem, so that the
/// monitor's other work goes on.
pub struct Sink {
    log: Log,
    writer: Option<LogWriter>,
}

impl Sink {
    /// Creates the log's file at once, because its presence shows that the log is being kept.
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
