//! Opens one of a VM's logs, and reads what has come since the last look.

use std::io::Read;

use odorobo_host::logs::{Log, LogReader, RunLogs};
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::history::{Event, Timestamp};

use crate::machine::Machine;

const START_WITH_MONITOR: &str =
    "start it with `ch-odorobo run --detach` or `run --monitor`, or by its unit";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    /// The run that is in progress, or else the last one.
    Current,
    Previous,
}

/// One run of a VM whose logs still exist.
pub struct KeptRun<'a> {
    machine: &'a Machine,
    run: Run,
    logs: RunLogs,
    started_at: Option<Timestamp>,
}

impl<'a> KeptRun<'a> {
    pub fn find(machine: &'a Machine, run: Run, warnings: &mut Vec<Diagnostic>) -> Result<Self> {
        let name = machine.name();
        let is_running = machine.is_running()?;
        if !is_running {
            machine.monitor().wait_until_free();
        }
        let logs = match run {
            Run::Current => machine.logs().current(),
            Run::Previous => machine.logs().previous(),
        };
        let goes_on = run == Run::Current && is_running;
        if goes_on {
            if let Some(trouble) = machine.monitor_trouble() {
                warnings.push(trouble.warning(name));
            }
        } else if logs.is_unfinished() {
            warnings.push(Diagnostic::warning(format!(
                "the monitor of {name} ended before the VMM did, so this log stops early"
            )));
        }
        if logs.exists() || goes_on {
            return Ok(Self {
                machine,
                run,
                started_at: logs.started_at(),
                logs,
            });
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
        if self.run == Run::Previous || self.has_been_set_aside() {
            return Ok(false);
        }
        Ok(self.machine.is_running()? || self.machine.monitor().is_held())
    }

    /// Whether the next run has begun since this one was found.
    fn has_been_set_aside(&self) -> bool {
        self.run == Run::Current && self.logs.started_at() != self.started_at
    }

    /// Reads one of the run's own logs.
    fn follower(&self, log_of: fn(&RunLogs) -> &Log) -> Follower<'_> {
        let later = log_of(&self.machine.logs().previous()).clone();
        Follower {
            set_aside: Some((self, later)),
            ..Follower::new(log_of(&self.logs).clone())
        }
    }

    pub fn console(&self) -> Result<Follower<'_>> {
        if self.logs.console.exists() {
            return Ok(self.follower(|run| &run.console));
        }
        let written_by_vmm = self.machine.logs().current_console();
        if self.run == Run::Current && written_by_vmm.exists() {
            return Ok(Follower::new(written_by_vmm));
        }
        let name = self.machine.name();
        if let Some(flag) = self.machine.console_flag() {
            let message = format!(
                "the console of {name} is not logged, since {}",
                flag.effect()
            );
            return Err(Error::not_found(message).fix(flag.fix()));
        }
        if self.has_had_monitor() {
            let message = format!("the console of {name} was on a terminal, or off");
            return Err(Error::not_found(message).fix("start it with `ch-odorobo run --detach`"));
        }
        Err(self.had_no_monitor("console"))
    }

    pub fn vmm_output(&self, warnings: &mut Vec<Diagnostic>) -> Result<Follower<'_>> {
        if let Some(path) = self.machine.users_logs().log_file {
            let message = format!("--log-file sends the VMM's log to {}", path.display());
            warnings.push(Diagnostic::note(message));
        }
        if !self.logs.vmm.exists() {
            return Err(self.had_no_monitor("VMM's output"));
        }
        Ok(self.follower(|run| &run.vmm))
    }

    pub fn events(&self, warnings: &mut Vec<Diagnostic>) -> EventFollower<'_> {
        let mut followers = vec![self.follower(RunLogs::events)];
        let users = self.machine.users_logs().events();
        let flags = self.machine.record.stock_flags().unwrap_or_default();
        // Each start empties the user's file.
        if let Some(users) = users.filter(|_| self.run == Run::Current) {
            followers.push(Follower::new(users));
        } else if flags.has_event_monitor() {
            let message = "--event-monitor takes the VMM's own events, and only a regular file of \
                the latest run is read here";
            warnings.push(Diagnostic::note(message));
        } else if !self.has_had_monitor() {
            let message = "this run had no monitor, so the VMM's own events are not among these";
            warnings.push(Diagnostic::note(message).fix(START_WITH_MONITOR));
        }
        EventFollower::new(followers, self.started_at)
    }

    /// The VMM's output alone does not show this: an earlier release kept that too, but did not
    /// note the time of the start.
    fn has_had_monitor(&self) -> bool {
        self.logs.vmm.exists() && self.started_at.is_some()
    }

    fn had_no_monitor(&self, what: &str) -> Error {
        let name = self.machine.name();
        let message = format!("this run of {name} had no monitor, so its {what} was not logged");
        Error::not_found(message).fix(START_WITH_MONITOR)
    }
}

/// Reads a log in rounds.
pub struct Follower<'a> {
    log: Log,
    reader: LogReader,
    /// The run that the log belongs to, and the place that the log is moved to when the next run
    /// begins.
    set_aside: Option<(&'a KeptRun<'a>, Log)>,
}

impl Follower<'_> {
    fn new(log: Log) -> Self {
        Self {
            reader: log.reader(),
            log,
            set_aside: None,
        }
    }

    /// Gives `take` the bytes that are new, and returns false as soon as `take` does. One call
    /// reads no more than the log's present size, so it ends even if the guest never stops
    /// printing.
    pub fn read(&mut self, mut take: impl FnMut(&[u8]) -> Result<bool>) -> Result<bool> {
        if let Some((_, log)) = self.set_aside.take_if(|(run, _)| run.has_been_set_aside()) {
            self.reader.follow_to(log.clone());
            self.log = log;
        }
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

/// Reads the VM's log of events, together with the file of the user's `--event-monitor` if there is
/// one.
pub struct EventFollower<'a> {
    /// Each log, with the bytes of an event whose end has not come yet.
    sources: Vec<(Follower<'a>, Vec<u8>)>,
    started_at: Option<Timestamp>,
}

impl<'a> EventFollower<'a> {
    fn new(followers: Vec<Follower<'a>>, started_at: Option<Timestamp>) -> Self {
        let sources = followers.into_iter().map(|log| (log, Vec::new()));
        Self {
            sources: sources.collect(),
            started_at,
        }
    }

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
