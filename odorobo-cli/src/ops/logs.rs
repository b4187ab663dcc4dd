//! Opens one of a VM's logs, and reads what has come since the last look.

use std::io::Read;

use odorobo_host::logs::{Log, LogReader, RunLogs};
use odorobo_model::config::ConsoleMode;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::history::{Event, Timestamp};

use crate::machine::Machine;

const START_WITH_MONITOR: &str =
    "start it with `ch-odorobo run --detach` or `run --monitor`, or by its unit";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    /// The run that goes on, or else the last.
    Current,
    Previous,
}

/// One run of a VM, of which something is kept.
pub struct KeptRun<'a> {
    machine: &'a Machine,
    run: Run,
    logs: RunLogs,
}

impl<'a> KeptRun<'a> {
    pub fn find(machine: &'a Machine, run: Run, warnings: &mut Vec<Diagnostic>) -> Result<Self> {
        let name = machine.name();
        let is_running = machine.is_running()?;
        if !is_running {
            machine.monitor().wait_until_free();
        } else if run == Run::Current && machine.monitor().is_abandoned() {
            let message = format!("the monitor of {name} has ended, so its logs stop there");
            warnings.push(Diagnostic::warning(message).fix("restart the VM when it suits"));
        }
        let logs = match run {
            Run::Current => machine.logs().current(),
            Run::Previous => machine.logs().previous(),
        };
        if logs.exists() || (run == Run::Current && is_running) {
            return Ok(Self { machine, run, logs });
        }
        if run == Run::Previous && machine.logs().current().exists() {
            let message = format!("nothing is kept of a run of {name} before its latest");
            return Err(Error::not_found(message).fix("leave out --previous"));
        }
        let message = format!("no log of {name} is left, as after a reboot of the host");
        Err(Error::not_found(message).fix("set ODOROBO_LOG_DIR at its start, to keep logs on disk"))
    }

    /// Whether more may still be written.
    pub fn goes_on(&self) -> Result<bool> {
        let machine = self.machine;
        Ok(self.run == Run::Current && (machine.is_running()? || machine.monitor().is_held()))
    }

    pub fn console(&self) -> Result<Follower> {
        let log = match self.run {
            Run::Current => self.machine.logs().current_console(),
            Run::Previous => self.logs.console.clone(),
        };
        if log.exists() {
            return Ok(Follower::new(log));
        }
        let name = self.machine.name();
        let flags = self.machine.record.stock_flags().unwrap_or_default();
        let mut users_consoles = [flags.serial, flags.console].into_iter().flatten();
        let Some(console) = users_consoles.find(|console| console.mode != Some(ConsoleMode::Off))
        else {
            if self.has_had_monitor() {
                let message = format!("the console of {name} was on a terminal, or off");
                return Err(
                    Error::not_found(message).fix("start it with `ch-odorobo run --detach`")
                );
            }
            return Err(self.had_no_monitor("console"));
        };
        let place = match console.file.or(console.socket) {
            Some(path) => format!("to {}", path.display()),
            None => "elsewhere".to_owned(),
        };
        let message = format!("the console of {name} is not logged, since a flag sends it {place}");
        Err(Error::not_found(message).fix("remove --serial and --console, and restart the VM"))
    }

    pub fn vmm_output(&self, warnings: &mut Vec<Diagnostic>) -> Result<Follower> {
        if let Some(path) = self.machine.users_logs().log_file {
            let message = format!("--log-file sends the VMM's log to {}", path.display());
            warnings.push(Diagnostic::note(message));
        }
        if !self.logs.vmm.exists() {
            return Err(self.had_no_monitor("VMM's output"));
        }
        Ok(Follower::new(self.logs.vmm.clone()))
    }

    pub fn events(&self, warnings: &mut Vec<Diagnostic>) -> EventFollower {
        let mut logs = vec![self.logs.events().clone()];
        let users = self.machine.users_logs().events();
        // Each start empties the user's file.
        if let Some(users) = users.filter(|_| self.run == Run::Current) {
            logs.push(users);
        } else if !self.has_had_monitor() {
            let message = "this run had no monitor, so the VMM's own events are not among these";
            warnings.push(Diagnostic::note(message).fix(START_WITH_MONITOR));
        }
        EventFollower {
            sources: logs
                .into_iter()
                .map(|log| (Follower::new(log), Vec::new()))
                .collect(),
            started_at: self.logs.started_at(),
        }
    }

    /// An earlier release kept the VMM's output too, and did not note the start.
    fn has_had_monitor(&self) -> bool {
        self.logs.vmm.exists() && self.logs.started_at().is_some()
    }

    fn had_no_monitor(&self, what: &str) -> Error {
        let name = self.machine.name();
        let message = format!("this run of {name} had no monitor, so its {what} was not logged");
        Error::not_found(message).fix(START_WITH_MONITOR)
    }
}

/// Reads a log in rounds.
pub struct Follower {
    log: Log,
    reader: LogReader,
}

impl Follower {
    fn new(log: Log) -> Self {
        Self {
            reader: log.reader(),
            log,
        }
    }

    /// Gives `take` what is new, until that returns false. A round reads no more than the log holds,
    /// so it ends even if the guest never stops printing.
    pub fn read(&mut self, mut take: impl FnMut(&[u8]) -> Result<bool>) -> Result<bool> {
        let mut round = (&mut self.reader).take(self.log.size());
        let mut buffer = vec![0; 64 << 10];
        loop {
            let count = round.read(&mut buffer).cannot_at("read", &self.log.path)?;
            if count == 0 {
                return Ok(true);
            }
            if !take(&buffer[..count])? {
                return Ok(false);
            }
        }
    }
}

/// Reads our log of events, and the user's own beside it.
pub struct EventFollower {
    /// Each log, with the bytes of an event whose end has not come yet.
    sources: Vec<(Follower, Vec<u8>)>,
    started_at: Option<Timestamp>,
}

impl EventFollower {
    /// The events that are new, in the order of their times.
    pub fn read(&mut self) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for (follower, unfinished) in &mut self.sources {
            follower.read(|bytes| {
                unfinished.extend_from_slice(bytes);
                take_whole_events(unfinished, &mut events);
                Ok(true)
            })?;
        }
        if self.sources.len() > 1 {
            for event in &mut events {
                let by_start = || self.started_at?.checked_add(event.timestamp).ok();
                event.at = event.at.or_else(by_start);
            }
            events.sort_by_key(|event| event.at);
        }
        Ok(events)
    }
}

/// Moves the events at the start of `bytes` to `events`. A line that starts no event is passed over.
fn take_whole_events(bytes: &mut Vec<u8>, events: &mut Vec<Event>) {
    let mut rest = bytes.as_slice();
    loop {
        let mut stream = serde_json::Deserializer::from_slice(rest).into_iter();
        match stream.next() {
            Some(Ok(event)) => {
                events.push(event);
                rest = &rest[stream.byte_offset()..];
            }
            Some(Err(error)) if !error.is_eof() => {
                let line_end = rest.iter().position(|&byte| byte == b'\n');
                rest = &rest[line_end.map_or(rest.len(), |end| end + 1)..];
            }
            Some(Err(_)) | None => break,
        }
    }
    *bytes = rest.to_vec();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_event_costs_no_other() {
        let event = |name| {
            format!(r#"{{"timestamp":{{"secs":1,"nanos":0}},"source":"vm","event":"{name}"}}"#)
        };
        let log = format!("{}\n{{\"timest\n{}\n", event("booted"), event("paused"));
        for size in 1..log.len() {
            let mut unfinished = Vec::new();
            let mut events = Vec::new();
            for piece in log.as_bytes().chunks(size) {
                unfinished.extend_from_slice(piece);
                take_whole_events(&mut unfinished, &mut events);
            }
            let names: Vec<_> = events.iter().map(Event::to_string).collect();
            assert_eq!(names, ["vm.booted", "vm.paused"], "in pieces of {size}");
        }
    }
}
