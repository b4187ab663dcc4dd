//! Moves a VM that has passed its checks, live or offline, and keeps it here if that fails.

use std::sync::atomic::Ordering;
use std::time::Instant;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::migration::reported_downtime;

use super::disks::send_files;
use super::handover::{Handover, Verdict, stopped_here};
use super::live::{Aftermath, Stream, aftermath};
use super::offer::Agreed;
use super::options::{Downtime, Migrated, Options};
use super::ssh::Target;
use crate::machine::{Machine, Named};
use crate::ops::hold::{Hold, Task};
use crate::ops::migrate::link::Frame;
use crate::ops::migrate::messages::{FileRole, Order, Reply};
use crate::ops::restart::{self, Starter};
use crate::ops::start;
use crate::ops::stop::{How, stop};
use crate::ops::tally::Tally;

const LOG_TAIL_BYTES: usize = 64 << 10;

/// A migration that has passed its checks.
pub struct Migration<'a, 'meter> {
    pub machine: &'a Machine,
    pub handover: Handover<'a>,
    pub target: Target,
    pub tally: Tally<'meter>,
    pub migrated: Migrated,
    pub warnings: &'a mut Vec<Diagnostic>,
}

impl Migration<'_, '_> {
    fn begin(&mut self) -> Result<()> {
        match self.target.ask(&Order::Begin, &self.tally)? {
            Reply::Ready => Ok(()),
            _ => Err(self.target.unexpected_reply()),
        }
    }

    /// Aborts the migration because of `error`, and adds to it any trouble with the abort.
    fn abort(&mut self, error: Error) -> Error {
        match self.handover.abort(Some(&mut self.target)) {
            Ok(warning) => error.followed_by(warning),
            Err(other) => error.followed_by(other.into_warnings()),
        }
    }

    /// Adds a note to the error that says whether the VM still runs on this host.
    fn with_state(&self, error: Error) -> Error {
        let name = self.machine.name();
        if self.machine.is_running().unwrap_or(false) {
            return error.followed_by([Diagnostic::note(format!(
                "{name} has not moved, and runs on this host"
            ))]);
        }
        error.followed_by([stopped_here(name)])
    }

    pub fn run_live(&mut self, agreed: &Agreed, options: &Options) -> Result<()> {
        let machine = self.machine;
        let begun = self.begin().and_then(|()| {
            if agreed.needs_freeze {
                freeze(machine).map(Some)
            } else {
                Ok(None)
            }
        });
        let mut hold = match begun {
            Ok(hold) => hold,
            Err(error) => {
                let error = self.abort(error);
                return Err(self.with_state(error));
            }
        };
        let stream = Stream::new(agreed.memory_bytes, options.downtime);
        self.tally.expect(agreed.memory_bytes);
        let relayed = stream.relay(
            machine,
            &self.handover.departure,
            &mut self.target,
            &mut self.tally,
        );
        self.migrated.bytes_sent = stream.bytes_sent.load(Ordering::Relaxed);

        let resumes = match (aftermath(machine)?, stream.completion.get()) {
            (Aftermath::Ended, Some(resumes)) => *resumes,
            (Aftermath::Unknown, Some(_)) => {
                let cause = Error::vmm("its VMM here has neither ended nor taken the guest back");
                return Err(self.handover.unknown_outcome(&cause));
            }
            (aftermath, _) => {
                let error = relayed.err().unwrap_or_else(|| self.why_vmm_gave_up());
                let mut error = error.followed_by(note_after_failure(machine, &aftermath, &stream));
                if let Some(hold) = &mut hold
                    && let Err(still_frozen) = hold.release()
                {
                    error = error.followed_by(still_frozen.into_diagnostics());
                }
                let error = self.abort(error);
                return Err(self.with_state(error));
            }
        };
        self.handover.departure.resumes = resumes;
        match self
            .handover
            .commit(Some(&mut self.target), self.warnings)?
        {
            Verdict::Accepted { is_running, at } => {
                self.migrated.is_running = is_running;
                self.migrated.downtime = downtime(machine, &stream, at).filter(|_| resumes);
                Ok(())
            }
            Verdict::HandedBack(why) => Err(self.with_state(why)),
        }
    }

    /// Finds the error to report when the VMM has closed the stream by itself. The target may be
    /// about to send the reason, so this waits a moment for it.
    fn why_vmm_gave_up(&mut self) -> Error {
        let patience = Deadline::in_seconds(2);
        while !patience.has_passed() {
            match self.target.link.receive_within(50) {
                Ok(Some(Frame::Message(Reply::Refused(why)))) => {
                    return why.on(&self.target.host).into_error();
                }
                Ok(_) => {}
                Err(lost) => return lost,
            }
        }
        Error::vmm("the VMM has given the migration up").fix(format!(
            "`ch-odorobo logs --vmm {}` may say why",
            self.handover.id
        ))
    }

    pub fn run_offline(&mut self, agreed: &Agreed, vm: Named<'_>, options: &Options) -> Result<()> {
        let machine = self.machine;
        let env = self.handover.env;
        let was_running = machine.is_running()?;
        let starter = restart::choose_starter(machine, vm, env);
        let error = match self.stop_and_send(agreed, options) {
            Err(error) => self.abort(error),
            Ok(stopped_at) => match self.commit_copies(agreed)? {
                Verdict::Accepted { is_running, at } => {
                    self.migrated.is_running = is_running;
                    self.migrated.downtime = was_running.then(|| Downtime::About(at - stopped_at));
                    return Ok(());
                }
                Verdict::HandedBack(why) => why,
            },
        };

        // The VM stays here, and is started again if the migration has stopped it.
        if !was_running || machine.is_running()? {
            return Err(self.with_state(error));
        }
        let outcome = match starter.and_then(|starter| start_again(starter, env)) {
            Ok(()) => vec![Diagnostic::note(
                "its guest was shut down, and is booting again",
            )],
            Err(failure) => failure.into_diagnostics(),
        };
        Err(self.with_state(error.followed_by(outcome)))
    }

    /// Shuts the guest down, and sends its files. Returns when it had stopped.
    fn stop_and_send(&mut self, agreed: &Agreed, options: &Options) -> Result<Instant> {
        self.begin()?;
        let how = How::Gracefully(Deadline::after(options.timeout));
        stop(self.machine, how, &mut |_| {}).map_err(|error| {
            error.replace_fix("allow more with --timeout, or `stop --force` it first".to_owned())
        })?;
        let stopped_at = Instant::now();
        self.migrated.bytes_sent = send_files(&agreed.to_copy, &mut self.target, &mut self.tally)?;
        Ok(stopped_at)
    }

    /// Hands the VM over, and records which of this host's disks are then out of date.
    fn commit_copies(&mut self, agreed: &Agreed) -> Result<Verdict> {
        let copied = agreed.to_copy.iter();
        let writable = copied.filter(|file| file.role == FileRole::WritableDisk);
        self.handover.departure.left_behind = writable.map(|file| file.path.clone()).collect();
        self.handover.commit(Some(&mut self.target), self.warnings)
    }
}

fn freeze(machine: &Machine) -> Result<Hold<'_>> {
    let hold = Hold::begin(machine, Task::Freeze)?;
    match &hold.why_not_frozen {
        Some(cause) => {
            let message = format!(
                "{} must be frozen to lose no write, and cannot be: {cause}",
                machine.name()
            );
            Err(Error::guest(message).fix("use --offline"))
        }
        None => Ok(hold),
    }
}

fn note_after_failure(
    machine: &Machine,
    aftermath: &Aftermath,
    stream: &Stream,
) -> Option<Diagnostic> {
    if *aftermath == Aftermath::Ended {
        let message = format!(
            "its VMM has ended, as it does if the guest reboots or powers off during a migration; last exit: {}",
            machine.exit()
        );
        return Some(Diagnostic::note(message));
    }
    stream.paused_by.get()?;
    let message = "after so late a failure the VMM no longer locks its disks";
    Some(Diagnostic::warning(message).fix("migrate again, or reboot the guest when it suits"))
}

/// How long the guest was paused: the time that the VMM has logged, plus the time from the end of
/// the stream until the target had resumed the guest.
fn downtime(machine: &Machine, stream: &Stream, resumed_at: Instant) -> Option<Downtime> {
    machine.monitor().wait_until_free();
    let log = machine
        .logs()
        .current()
        .vmm
        .tail(LOG_TAIL_BYTES)
        .unwrap_or_default();
    Some(match reported_downtime(&String::from_utf8_lossy(&log)) {
        Some(in_vmm) => Downtime::About(in_vmm + (resumed_at - *stream.ended_at.get()?)),
        None => Downtime::AtLeast(resumed_at - *stream.paused_by.get()?),
    })
}

/// Starts the VM here again after a failed migration. The start's warnings are dropped: the user
/// has seen them at its last start, and they would bury the migration's error.
fn start_again(starter: Starter, env: &Environment) -> Result<()> {
    match starter {
        Starter::Unit(unit) => unit.restart(),
        Starter::Detached(request) => {
            start::in_background(&request, || {}, env, &mut Vec::new())?;
            Ok(())
        }
    }
}
