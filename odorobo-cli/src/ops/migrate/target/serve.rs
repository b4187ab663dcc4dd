//! Carries out the source's orders, one after another, until the connection ends.

use std::fs::File;
use std::io::Write;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::registry::{Arrival, DiskLock, Fence, Registry, TicketState};
use odorobo_host::removal::{self, Disks};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::VmId;

use super::checks::{CheckedOffer, check, check_not_here};
use super::decision::ArrivingVm;
use super::disks::receive_files;
use super::live::receive_guest;
use crate::ops::migrate::link::{Frame, GREETING, Link, SILENCE_SECONDS};
use crate::ops::migrate::messages::{Decision, Offer, Order, Reply};

/// How long to wait for the VM's lock. If an earlier connection was cut, its process holds that
/// lock until it has noticed the silence.
const LOCK_SECONDS: u64 = SILENCE_SECONDS + 15;

pub fn serve(input: File, mut output: File, env: &Environment) -> Result<()> {
    write!(output, "\n{GREETING}\n").cannot("greet the source")?;
    let mut session = Session {
        link: Link::new(input, output, || {})?,
        checked: None,
        lock: None,
        env,
    };
    // A lost connection is the usual end, and each step has cleaned up after itself by then.
    while let Ok(frame) = session.link.receive() {
        if let Frame::Message(order) = frame
            && let Some(reply) = session.obey(order)
        {
            let _ = session.link.sender.message(&reply);
        }
    }
    Ok(())
}

struct Session<'a> {
    link: Link<Reply, Order>,
    checked: Option<CheckedOffer>,
    lock: Option<(VmId, DiskLock)>,
    env: &'a Environment,
}

impl<'a> Session<'a> {
    /// Carries out one order. Orders about files get here only after their transfer has failed, and
    /// they get no reply.
    fn obey(&mut self, order: Order) -> Option<Reply> {
        let refused = |error: Error| Reply::Refused(error.into());
        let failed = |error: Error| Decision::Failed(error.into());
        Some(match order {
            Order::Check(offer) => self.check(*offer).unwrap_or_else(refused),
            Order::Begin => self.receive().unwrap_or_else(refused),
            Order::File { .. } | Order::EndOfFile { .. } => return None,
            Order::Commit {
                id,
                ticket,
                resumes,
            } => {
                let decision = self.lock(id).and_then(|vm| vm.commit(ticket, resumes));
                Reply::Decided(decision.unwrap_or_else(failed))
            }
            Order::Abort { id, ticket } => {
                let decision = self.lock(id).and_then(|vm| vm.abort(ticket));
                Reply::Decided(decision.unwrap_or_else(failed))
            }
        })
    }

    fn check(&mut self, offer: Offer) -> Result<Reply> {
        let mut warnings = Vec::new();
        let checked = check(offer, self.env, &mut warnings)?;
        let files = checked.files.iter().map(|file| file.found).collect();
        self.checked = Some(checked);
        Ok(Reply::Checked {
            files,
            warnings: warnings.into(),
        })
    }

    fn lock(&mut self, id: VmId) -> Result<ArrivingVm<'a>> {
        let registry = Registry::open(&self.env.dirs()?)?;
        if self.lock.as_ref().is_none_or(|(locked, _)| *locked != id) {
            self.lock = Some((
                id,
                registry.lock_disks(id, Deadline::in_seconds(LOCK_SECONDS))?,
            ));
        }
        Ok(ArrivingVm {
            registry,
            id,
            env: self.env,
        })
    }

    /// Receives the whole VM. After a failure, all that has arrived is discarded.
    fn receive(&mut self) -> Result<Reply> {
        let Some(checked) = self.checked.take() else {
            return Err(Error::usage("no VM has been checked"));
        };
        let vm = self.lock(checked.offer.id)?;
        let arrival = self.fence_off(&vm, &checked)?;
        if let Err(error) = self.transfer(&vm, &checked, &arrival) {
            let mut error = error.fix("put that right, and migrate again");
            if let Err(other) = vm.discard(&arrival) {
                error = error.followed_by(other.into_warnings());
            }
            return Err(error);
        }
        Ok(Reply::Whole)
    }

    fn transfer(
        &mut self,
        vm: &ArrivingVm<'_>,
        checked: &CheckedOffer,
        arrival: &Arrival,
    ) -> Result<()> {
        register(vm, checked, arrival)?;
        if arrival.is_live {
            return receive_guest(checked, &mut self.link, self.env);
        }
        receive_files(vm, checked, &mut self.link)?;
        let whole = Fence::Arriving(Arrival {
            has_all_files: true,
            ..arrival.clone()
        });
        vm.registry.set_fence(vm.id, Some(&whole))
    }

    /// Discards any earlier attempt, and sets the fence that keeps the VM from starting here.
    fn fence_off(&self, vm: &ArrivingVm<'_>, checked: &CheckedOffer) -> Result<Arrival> {
        let ArrivingVm { registry, id, .. } = vm;
        check_not_here(registry, *id, self.env)?;
        if let Some(Fence::Arriving(earlier)) = registry.stored_fence(*id)? {
            vm.discard(&earlier)?;
        }
        let offer = &checked.offer;
        let arrival = Arrival {
            name: offer.name.clone(),
            host: offer.host.clone(),
            ticket: offer.ticket,
            manifest: checked.request.manifest.clone(),
            is_live: offer.live.is_some(),
            is_frozen: offer.live.as_ref().is_some_and(|live| live.is_frozen),
            starts_at_boot: offer.starts_at_boot,
            stays_stopped: offer.stays_stopped,
            flags: offer.flags.clone(),
            replacements: checked
                .files
                .iter()
                .filter_map(|file| file.replacement.clone())
                .collect(),
            has_all_files: false,
            earlier: match registry.stored_fence(*id)? {
                Some(Fence::Left(departure)) => Some(departure),
                _ => None,
            },
        };
        registry.set_ticket_state(*id, offer.ticket, TicketState::Begun)?;
        registry.set_fence(*id, Some(&Fence::Arriving(arrival.clone())))?;
        Ok(arrival)
    }
}

/// Replaces this host's record of the VM, which is older than the source's. This also fails if the
/// VM has been started here since the checks.
fn register(vm: &ArrivingVm<'_>, checked: &CheckedOffer, arrival: &Arrival) -> Result<()> {
    let dirs = vm.env.dirs()?;
    removal::remove(&vm.registry, vm.id, Disks::Keep, &dirs)?;
    let mut entry = vm.registry.lock(vm.id)?;
    let folder = dirs.vm_folder(vm.id);
    entry.inherit(
        &checked.offer.heritage,
        &checked.spec,
        folder,
        &arrival.replacements,
        &mut Vec::new(),
    )
}
