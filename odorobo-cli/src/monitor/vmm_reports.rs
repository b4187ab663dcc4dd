//! Logs what the VMM prints, and the events that it writes.

use std::os::fd::OwnedFd;

use odorobo_host::logs::{RunLogs, now};
use odorobo_model::history::{Event, Evidence, LOST_LINES, Level, VmmLine};
use odorobo_model::migration::reported_downtime;

use super::lines::LinePipe;
use super::sink::Sink;

/// Text that grows beyond this size is not an event, and is discarded.
const MAX_EVENT_BYTES: usize = 16 << 10;

/// The VMM's standard error.
pub struct VmmOutput {
    pub pipe: LinePipe,
    filter: LineFilter,
    log: Sink,
    /// A callback that gets a copy of everything that is logged.
    repeat: fn(&[u8]),
}

impl VmmOutput {
    pub fn new(pipe: OwnedFd, run: &RunLogs, drops_verbose: bool, repeat: fn(&[u8])) -> Self {
        Self {
            pipe: LinePipe::new(pipe),
            filter: LineFilter {
                drops_verbose,
                is_within_dropped: false,
            },
            log: Sink::new(run.vmm.clone()),
            repeat,
        }
    }

    pub fn read(&mut self) {
        let mut kept = Vec::new();
        let was_full = self.pipe.read(|line| self.filter.add(line, &mut kept));
        if was_full {
            kept.extend_from_slice(format!("{LOST_LINES}\n").as_bytes());
        }
        self.write(&kept);
    }

    /// Reads the remaining output, including a last line without a line feed.
    pub fn finish(&mut self) {
        self.read();
        let mut kept = Vec::new();
        self.pipe
            .finish_line(|line| self.filter.add(line, &mut kept));
        self.write(&kept);
    }

    /// Adds a line of the monitor's own.
    pub fn remark(&mut self, text: &str) {
        self.write(format!("odorobo: {text}\n").as_bytes());
    }

    fn write(&mut self, lines: &[u8]) {
        if !lines.is_empty() {
            self.log.add(lines);
            (self.repeat)(lines);
        }
    }
}

/// Drops the lines that the VMM prints only because it was made verbose for the monitor.
struct LineFilter {
    drops_verbose: bool,
    /// Whether the next line continues a dropped message. Only the last line of a message ends with
    /// a carriage return.
    is_within_dropped: bool,
}

impl LineFilter {
    fn add(&mut self, line: &[u8], kept: &mut Vec<u8>) {
        let text = String::from_utf8_lossy(line);
        let parsed = VmmLine::parse(&text);
        let is_dropped = match parsed.level {
            Some(level) => self.drops_verbose && level == Level::Verbose,
            None => self.is_within_dropped,
        };
        self.is_within_dropped = is_dropped && !line.ends_with(b"\r");
        if !is_dropped || Evidence::needs(parsed) || reported_downtime(parsed.message).is_some() {
            kept.extend_from_slice(line.strip_suffix(b"\r").unwrap_or(line));
            kept.push(b'\n');
        }
    }
}

/// The VMM's event monitor.
pub struct VmmEvents {
    pub pipe: LinePipe,
    /// The lines of an event whose end has not come yet.
    unfinished: Vec<u8>,
    run: RunLogs,
}

impl VmmEvents {
    pub fn new(pipe: OwnedFd, run: RunLogs) -> Self {
        Self {
            pipe: LinePipe::new(pipe),
            unfinished: Vec::new(),
            run,
        }
    }

    /// Logs the events that are in the pipe. Each is indented JSON, in which only the first and
    /// last lines are a bare brace. So an incomplete event does not corrupt the next one.
    pub fn read(&mut self) {
        self.pipe.read(|line| {
            if line == b"{" || self.unfinished.len() > MAX_EVENT_BYTES {
                self.unfinished.clear();
            }
            self.unfinished.extend_from_slice(line);
            if line == b"}"
                && let Ok(mut event) = serde_json::from_slice::<Event>(&self.unfinished)
            {
                event.at = Some(now());
                let _ = self.run.add_event(&event);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verbose_messages_are_dropped_whole_unless_they_explain_an_exit() {
        let line = |level: &str, rest: &str| {
            format!("cloud-hypervisor: 0.1s: <vmm> {level}:a.rs:1 -- {rest}")
        };
        let lines = [
            line("INFO", "the configuration is {"),
            "  cmdline: secret".to_owned(),
            "}\r".to_owned(),
            "a panic's words".to_owned(),
            line("WARN", "odd\r"),
            line("INFO", "VM exit event\r"),
        ];
        for (drops_verbose, first_kept) in [(true, 3), (false, 0)] {
            let mut filter = LineFilter {
                drops_verbose,
                is_within_dropped: false,
            };
            let mut kept = Vec::new();
            for line in &lines {
                filter.add(line.as_bytes(), &mut kept);
            }
            let expected = lines[first_kept..].join("\n").replace('\r', "") + "\n";
            assert_eq!(String::from_utf8(kept).unwrap(), expected);
        }
    }
}
