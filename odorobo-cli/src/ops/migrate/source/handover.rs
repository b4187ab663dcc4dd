//! Decides a migration: the source gives the VM up or keeps it, and tells the target which.

use std::time::Instant;

use odorobo_host::env::Environment;
use odorobo_host::registry::{Departure, Fence, Registry};
use odorobo_host::removal::{self, Disks};
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::text::shell_quote;
use odorobo_model::values::VmId;

use super::options::Migrated;
use super::ssh::Target;
use crate::machine::Unit;
use crate::ops::migrate::link::Frame;
use crate::ops::migrate::messages::{Decision, Order, Reply};

/// One migration of a VM whose disks this process has locked.
pub struct Handover<'a> {
    pub registry: &'a Registry,
    pub id: VmId,
    pub departure: Departure,
    pub env: &'a Environment,
}

/// The target's answer to the order to run the VM.
pub enum Verdict {
    /// The target has taken the VM. `at` is when its answer arrived.
    Accepted { is_running: bool, at: Instant },
    /// The target could not run the VM, which is stopped and belongs to this host again.
    HandedBack(Error),
}

impl Handover<'_> {
    /// Gives up the VM, which no longer runs here, and tells the target to take it. After an error
    /// it is not known which host has the VM. Without `target`, a new connection is made.
    pub fn commit(
        &self,
        target: Option<&mut Target>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Verdict> {
        let Departure {
            host,
            ticket,
            resumes,
            ..
        } = &self.departure;
        self.set_fence(Fence::HandedOver)
            .map_err(|error| self.unknown_outcome(&error))?;
        let order = Order::Commit {
            id: self.id,
            ticket: *ticket,
            resumes: *resumes,
        };
        match self
            .send_decision(&order, target)
            .map_err(|error| self.unknown_outcome(&error))?
        {
            Decision::Accepted {
                is_running,
                warnings: from_target,
            } => {
                warnings.extend(from_target.on(host).into_diagnostics());
                Ok(Verdict::Accepted {
                    is_running,
                    at: Instant::now(),
                })
            }
            Decision::HandedBack(why) => {
                self.registry.set_fence(self.id, None)?;
                Ok(Verdict::HandedBack(why.on(host).into_error()))
            }
            Decision::Failed(why) => Err(self.unknown_outcome(&why.on(host).into_error())),
            Decision::Discarded => {
                Err(self.unknown_outcome(&Error::host("the target has answered out of turn")))
            }
        }
    }

    /// Keeps the VM, and tells the target to discard what it has received. Returns a warning if the
    /// target does not confirm that. This is no error, because the target was never told to run the
    /// VM.
    pub fn abort(&self, target: Option<&mut Target>) -> Result<Option<Diagnostic>> {
        self.registry.set_fence(self.id, None)?;
        let order = Order::Abort {
            id: self.id,
            ticket: self.departure.ticket,
        };
        if matches!(self.send_decision(&order, target), Ok(Decision::Discarded)) {
            return Ok(None);
        }
        let message = format!(
            "{} may still have a copy of {}, which does not run and will not start",
            self.departure.host, self.departure.name
        );
        let fix = format!(
            "the next `migrate` discards it; a paused one keeps the disks locked until then, or until \
             `ch-odorobo stop --force {}` there",
            self.id
        );
        Ok(Some(Diagnostic::warning(message).fix(fix)))
    }

    /// Releases everything that the VM has on this host, except its disks and snapshots. The
    /// migration has succeeded, so a failure here is only a warning.
    pub fn release(&self, migrated: &mut Migrated, warnings: &mut Vec<Diagnostic>) {
        let mut release = || {
            self.set_fence(Fence::Left)?;
            let stored = self.registry.read(self.id)?;
            let manifest = stored
                .valid()
                .and_then(|record| record.applied.manifest_path.clone());
            if let Some(unit) = manifest.as_deref().and_then(Unit::for_manifest) {
                // Otherwise systemd would restart a VMM that has ended with an error.
                unit.stop()?;
                unit.set_enabled(false)?;
            }
            let removed = removal::remove(self.registry, self.id, Disks::Keep, &self.env.dirs()?)?;
            migrated.snapshots = removed.snapshots;
            Ok::<_, Error>(())
        };
        if let Err(error) = release() {
            let message = format!(
                "the VM will not start here, but is not wholly released: {}",
                error.cause()
            );
            warnings.push(Diagnostic::warning(message).fix(format!("ch-odorobo rm {}", self.id)));
        }
    }

    pub fn set_fence(&self, fence: fn(Departure) -> Fence) -> Result<()> {
        self.registry
            .set_fence(self.id, Some(&fence(self.departure.clone())))
    }

    /// The error for a migration whose outcome is not known. Both hosts keep their fences until
    /// `migrate` is run again.
    pub fn unknown_outcome(&self, cause: &Error) -> Error {
        let Departure { name, host, .. } = &self.departure;
        let message = format!(
            "it is not known whether {name} runs on {host}, and it will not be started here: {}",
            cause.cause()
        );
        Error::host(message).fix(self.how_to_settle())
    }

    pub fn how_to_settle(&self) -> String {
        let host = shell_quote(&self.departure.host);
        format!(
            "`ch-odorobo migrate {} {host}` asks again, and settles it; `ssh {host} ch-odorobo list` only looks",
            self.id
        )
    }

    /// Sends `Commit` or `Abort`, and returns the answer. If the connection is lost, the order is
    /// sent once more over a new one.
    fn send_decision(&self, order: &Order, target: Option<&mut Target>) -> Result<Decision> {
        if let Some(target) = target {
            match final_reply(order, target) {
                Ok(reply) => return Ok(reply),
                Err(_) => target.cut(),
            }
        }
        final_reply(order, &mut Target::connect(&self.departure.host, self.env)?)
    }
}

/// Sends the order, and skips any replies to earlier steps that come before its answer.
fn final_reply(order: &Order, target: &mut Target) -> Result<Decision> {
    target.link.sender.message(order)?;
    loop {
        if let Frame::Message(Reply::Decided(reply)) = target.link.receive()? {
            return Ok(reply);
        }
    }
}

pub fn stopped_here(name: &str) -> Diagnostic {
    Diagnostic::note(format!("{name} has not moved, and is stopped on this host"))
        .fix("`ch-odorobo run` starts it")
}
