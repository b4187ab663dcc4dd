//! Acts on the source's decision: runs a VM that has arrived, or discards it.
//!
//! An order may be repeated, over another connection and at any later time, and must then get the
//! same answer. So the answer is worked out from the registry alone: from the VM's fence and the
//! state of its ticket.

use std::path::Path;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::identity::Adopt;
use odorobo_host::launch::Request;
use odorobo_host::registry::{Arrival, Departure, Fence, Registry, Ticket, TicketState};
use odorobo_host::removal::{self, Disks};
use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::plan::StartOptions;
use odorobo_model::values::VmId;

use crate::machine::{Machine, Undo, Unit};
use crate::ops::hold::{Hold, Task};
use crate::ops::migrate::messages::Decision;
use crate::ops::start;

const API_SECONDS: u64 = 60;

/// A VM that is coming to this host, and whose disks this process has locked.
pub struct ArrivingVm<'a> {
    pub registry: Registry,
    pub id: VmId,
    pub env: &'a Environment,
}

impl ArrivingVm<'_> {
    /// Runs the VM that has arrived with this ticket, or hands it back to the source.
    pub fn commit(&self, ticket: Ticket, resumes: bool) -> Result<Decision> {
        let Some(state) = self.registry.ticket_state(self.id, ticket)? else {
            return Err(Error::not_found(
                "this host was not the target of that migration",
            ));
        };
        let mut warnings = Vec::new();
        let handed_back = match self.arrival(ticket)? {
            Some(arrival) if arrival.is_live => self.resume(&arrival, resumes, &mut warnings)?,
            Some(arrival) => self.start(&arrival, &mut warnings)?,
            // A VM that has been started here by hand must not be started on the source too.
            None if state == TicketState::Accepted || self.registry.is_leased(self.id)? => None,
            None => Some(Error::conflict(
                "what had arrived of the VM has been discarded",
            )),
        };
        if let Some(why) = handed_back {
            return Ok(Decision::HandedBack(why.into()));
        }
        Ok(Decision::Accepted {
            is_running: self.registry.is_leased(self.id)?,
            warnings: warnings.into(),
        })
    }

    pub fn abort(&self, ticket: Ticket) -> Result<Decision> {
        if let Some(arrival) = self.arrival(ticket)? {
            self.discard(&arrival)?;
        }
        Ok(Decision::Discarded)
    }

    /// The VM's unfinished arrival, if it belongs to this ticket.
    fn arrival(&self, ticket: Ticket) -> Result<Option<Arrival>> {
        Ok(match self.registry.stored_fence(self.id)? {
            Some(Fence::Arriving(arrival)) if arrival.ticket == ticket => Some(arrival),
            _ => None,
        })
    }

    /// Leaves this host as it was before the VM began to arrive.
    pub fn discard(&self, arrival: &Arrival) -> Result<()> {
        self.drop_received(arrival)?;
        self.forget(arrival, arrival.earlier.clone())
    }

    /// Takes the VM although the source has not committed, and leaves it stopped. A source that
    /// commits later is told that the VM was accepted.
    pub fn take_over(&self, arrival: &Arrival, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        self.registry
            .set_ticket_state(self.id, arrival.ticket, TicketState::Accepted)?;
        if arrival.has_all_files {
            return self.put_files_in_place(arrival, warnings);
        }
        if self.registry.is_leased(self.id)? {
            let message = "the guest's memory is discarded, since it may no longer fit the disks";
            warnings.push(Diagnostic::warning(message));
        }
        self.drop_received(arrival)?;
        for replacement in &arrival.replacements {
            if !replacement.path.exists() || replacement.set_aside.is_some() {
                let path = replacement.path.display();
                let message = format!("{path} was still to come from {}", arrival.host);
                warnings
                    .push(Diagnostic::warning(message).fix("copy it before you start the VM here"));
            }
        }
        self.registry.set_fence(self.id, None)
    }

    fn drop_received(&self, arrival: &Arrival) -> Result<()> {
        if let Ok(machine) = Machine::with_id(&self.registry, self.id)
            && machine.record.launched.resumed
            && machine.is_running()?
        {
            machine.kill_without_flush()?;
        }
        if arrival.is_live
            && let Some(unit) = Unit::for_manifest(&arrival.manifest)
        {
            // Otherwise systemd would boot the VM a few seconds later, when the fence is gone.
            unit.stop()?;
        }
        for replacement in &arrival.replacements {
            replacement.discard()?;
        }
        Ok(())
    }

    /// Gives the received files their final names, and removes the fence.
    fn put_files_in_place(&self, arrival: &Arrival, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        let _entry = self.registry.lock(self.id)?;
        for replacement in &arrival.replacements {
            replacement.put_in_place(&self.registry, self.id)?;
            if let Some(aside) = &replacement.set_aside {
                let message = format!(
                    "the disk that this host had kept is now {}",
                    aside.display()
                );
                warnings
                    .push(Diagnostic::note(message).fix("delete it when you no longer want it"));
            }
        }
        self.registry.set_fence(self.id, None)
    }

    /// Removes the VM from the registry, and marks the ticket as not accepted. With a `departure`,
    /// the VM stays fenced as one that has left this host.
    fn forget(&self, arrival: &Arrival, departure: Option<Departure>) -> Result<()> {
        removal::remove(&self.registry, self.id, Disks::Keep, &self.env.dirs()?)?;
        self.registry
            .set_ticket_state(self.id, arrival.ticket, TicketState::Begun)?;
        self.registry
            .set_fence(self.id, departure.map(Fence::Left).as_ref())
    }

    /// The VM, if it is registered here and its VMM has a guest.
    fn machine_with_guest(&self) -> Result<Option<Machine>> {
        let Ok(machine) = Machine::with_id(&self.registry, self.id) else {
            return Ok(None);
        };
        let vmm = machine.vmm(Deadline::in_seconds(API_SECONDS))?;
        Ok(vmm.has_guest().then_some(machine))
    }

    /// Lets the paused guest run. Returns why the VM is handed back, if it is.
    fn resume(
        &self,
        arrival: &Arrival,
        resumes: bool,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Option<Error>> {
        let Some(machine) = self.machine_with_guest()? else {
            // Both hosts have the same disks, so only the guest's memory is lost.
            self.discard(arrival)?;
            return Ok(Some(Error::vmm(
                "the VMM that was to take the guest has ended",
            )));
        };
        self.registry
            .set_ticket_state(self.id, arrival.ticket, TicketState::Accepted)?;
        if arrival.is_frozen {
            let undo = Undo {
                resume: resumes,
                thaw: true,
            };
            let released =
                Hold::begin(&machine, Task::Release(undo)).and_then(|mut hold| hold.release());
            if let Err(error) = released {
                warnings.extend(error.into_warnings());
            }
        }
        machine.release(Undo {
            resume: resumes,
            thaw: false,
        })?;
        self.registry.set_fence(self.id, None)?;
        self.enable_unit(arrival, warnings);
        Ok(None)
    }

    /// Puts the disks in place, and starts the VM. Returns why it is handed back, if it is.
    fn start(&self, arrival: &Arrival, warnings: &mut Vec<Diagnostic>) -> Result<Option<Error>> {
        self.registry
            .set_ticket_state(self.id, arrival.ticket, TicketState::Accepted)?;
        self.put_files_in_place(arrival, warnings)?;
        if arrival.stays_stopped {
            return Ok(None);
        }

        let unit = Unit::for_manifest(&arrival.manifest);
        let started = match &unit {
            Some(unit) => unit.start(),
            None => self.start_detached(arrival, warnings),
        };
        let Err(why) = started else {
            self.enable_unit(arrival, warnings);
            return Ok(None);
        };
        if let Some(unit) = &unit {
            // Otherwise systemd would try again every few seconds.
            unit.stop()?;
        }
        let departure = Departure {
            name: arrival.name.clone(),
            host: arrival.host.clone(),
            ticket: arrival.ticket,
            resumes: true,
            left_behind: arrival
                .replacements
                .iter()
                .map(|file| file.path.clone())
                .collect(),
        };
        self.registry
            .set_fence(self.id, Some(&Fence::Left(departure.clone())))?;
        if self.registry.is_leased(self.id)? {
            // Something else has started the VM before the fence was set, so it runs here after
            // all.
            self.registry.set_fence(self.id, None)?;
            return Ok(None);
        }
        self.forget(arrival, Some(departure))?;
        Ok(Some(why))
    }

    fn start_detached(&self, arrival: &Arrival, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        let options = StartOptions {
            stock_flags: VmConfig::from_arguments(&arrival.flags, Path::new("/"))?,
            incoming: None,
        };
        let request = Request {
            manifest: arrival.manifest.clone(),
            options,
            adopt: Adopt::No,
        };
        start::in_background(&request, || {}, self.env, warnings)?;
        Ok(())
    }

    fn enable_unit(&self, arrival: &Arrival, warnings: &mut Vec<Diagnostic>) {
        if !arrival.starts_at_boot {
            return;
        }
        let Some(unit) = Unit::for_manifest(&arrival.manifest) else {
            let message = format!(
                "{} has no unit, and will not start when this host boots",
                arrival.name
            );
            let fix = "link its manifest into /etc/odorobo/vms, and enable its unit";
            warnings.push(Diagnostic::warning(message).fix(fix));
            return;
        };
        if let Err(error) = unit.set_enabled(true) {
            warnings.extend(error.into_warnings());
        }
    }
}
