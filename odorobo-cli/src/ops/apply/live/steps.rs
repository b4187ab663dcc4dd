//! Takes each live change through its steps, and says what has come of it.

use odorobo_host::deadline::Deadline;
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::diff::{Change, Class, DeviceChange, DeviceKind, Drift, Growth};
use odorobo_model::seed::KeyChanges;

use super::vm::{LiveVm, Status};
use super::{compute, disks, keys, nics, unplug};
use crate::machine::Progress;
use crate::ops::edits::{Edit, State};

/// How often a guest is looked at while it has yet to do its part.
const POLL_MILLISECONDS: u64 = 200;

/// A change that can be made live.
enum Step<'a> {
    Keys(&'a KeyChanges),
    Vcpus,
    Memory,
    AddDisk(&'a str),
    Grow(&'a Growth),
    AddNic(&'a str),
    MoveTap(&'a str),
    Unplug(DeviceKind, &'a str),
}

/// Marks each live edit as planned, or else says what would keep it from being made.
pub fn rehearse(vm: &LiveVm<'_, '_>, edits: &mut [(Change, Edit)]) {
    for (step, edit) in steps_of(edits) {
        match step.check(vm) {
            Ok(()) => edit.state = State::Planned,
            Err(error) => edit.detail = Some(cause_and_fix(error)),
        }
    }
}

/// Makes the live edits. One that fails stays pending, and does not hold up the others.
///
/// All are begun before any is waited for, so a guest that answers nothing costs the time only once.
pub fn make(
    vm: &mut LiveVm<'_, '_>,
    edits: &mut [(Change, Edit)],
    deadline: Deadline,
    progress: Progress<'_>,
) -> Result<()> {
    let mut begun = Vec::new();
    for (step, edit) in steps_of(edits) {
        match step.check(vm).and_then(|()| step.begin(vm)) {
            Ok(()) => begun.push((step, edit)),
            Err(error) => edit.detail = Some(cause_and_fix(error)),
        }
        vm.locked.look_again()?;
    }

    loop {
        let mut waiting = Vec::new();
        for (step, edit) in begun {
            match step.finish(vm, deadline) {
                Ok(Status::Done(detail)) => {
                    edit.state = State::Done;
                    edit.detail = Some(detail);
                }
                Ok(Status::Waiting(detail)) => {
                    progress(&detail);
                    // If the deadline has cut this attempt short, the previous one's detail says
                    // more.
                    if edit.detail.is_none() || !deadline.has_passed() {
                        edit.detail = Some(detail);
                    }
                    waiting.push((step, edit));
                }
                Err(error) => edit.detail = Some(cause_and_fix(error)),
            }
        }
        if waiting.is_empty() || !deadline.pause_ms(POLL_MILLISECONDS) {
            return Ok(());
        }
        begun = waiting;
        vm.locked.look_again()?;
    }
}

fn steps_of(edits: &mut [(Change, Edit)]) -> Vec<(Step<'_>, &mut Edit)> {
    let mut steps = Vec::new();
    for (change, edit) in edits {
        if edit.class == Class::Live
            && let Some(step) = Step::of(change)
        {
            steps.push((step, edit));
        }
    }
    steps.sort_by_key(|(step, _)| step.rank());
    steps
}

fn cause_and_fix(error: Error) -> String {
    let cause = error.cause();
    match error.first_fix() {
        Some(fix) => format!("{cause}; {fix}"),
        None => cause.to_owned(),
    }
}

impl<'a> Step<'a> {
    fn of(change: &'a Change) -> Option<Self> {
        use DeviceChange::{Added, Removed};
        Some(match change {
            Change::Keys(keys) => Self::Keys(keys),
            Change::Hardware(Drift::Vcpus(_)) | Change::OfflineVcpus => Self::Vcpus,
            Change::Hardware(Drift::Memory(_)) => Self::Memory,
            Change::Hardware(Drift::Disk(Added(Some(id)))) => Self::AddDisk(id),
            Change::Grow(growth) => Self::Grow(growth),
            Change::Hardware(Drift::Nic(Added(Some(id)))) => Self::AddNic(id),
            Change::MoveTap(key) => Self::MoveTap(key),
            Change::Hardware(Drift::Disk(Removed(Some(id)))) => Self::Unplug(DeviceKind::Disk, id),
            Change::Hardware(Drift::Nic(Removed(Some(id)))) => Self::Unplug(DeviceKind::Nic, id),
            Change::Ejection(kind, id) => Self::Unplug(*kind, id),
            _ => return None,
        })
    }

    /// Steps are taken from the lowest rank up. Those that need the agent come last, since an agent
    /// that does not answer may use up all the time. Of those, revoking a key is the more urgent.
    fn rank(&self) -> u8 {
        match self {
            Self::Keys(_) => 1,
            Self::Vcpus => 2,
            _ => 0,
        }
    }

    /// Finds what would keep the change from being made. This changes nothing.
    fn check(&self, vm: &LiveVm<'_, '_>) -> Result<()> {
        let state = &vm.info()?.state;
        if *state != VmState::Running && !matches!(self, Self::MoveTap(_)) {
            let message = format!("the VM is {}", state.to_string().to_lowercase());
            return Err(Error::guest(message).fix("`apply --live` again once it runs"));
        }
        match self {
            Self::Keys(_) | Self::Memory => Ok(()),
            Self::Vcpus => compute::check_vcpus(vm),
            Self::Grow(growth) => disks::check_growth(vm, growth),
            Self::AddDisk(id) => disks::check_addition(vm, id),
            Self::AddNic(id) => nics::check_addition(vm, id),
            Self::MoveTap(key) => nics::check_move(vm, key),
            Self::Unplug(_, id) => unplug::check(vm, id),
        }
    }

    /// Does the host's part.
    fn begin(&self, vm: &mut LiveVm<'_, '_>) -> Result<()> {
        match self {
            Self::Keys(_) => Ok(()),
            Self::Vcpus => compute::request_vcpus(vm),
            Self::Memory => compute::request_memory(vm),
            Self::AddDisk(id) => disks::add(vm, id),
            Self::Grow(growth) => disks::grow(vm, growth),
            Self::AddNic(id) => nics::add(vm, id),
            Self::MoveTap(key) => nics::move_tap(vm, key),
            Self::Unplug(kind, id) => unplug::request(vm, *kind, id),
        }
    }

    /// Has the guest do its part, or sees whether it has.
    fn finish(&self, vm: &mut LiveVm<'_, '_>, deadline: Deadline) -> Result<Status> {
        match self {
            Self::Keys(changes) => keys::change(vm, changes, deadline),
            Self::Vcpus => compute::confirm_vcpus(vm, deadline),
            Self::Memory => compute::confirm_memory(vm),
            Self::AddDisk(id) => Ok(Status::Done(disks::describe_added(vm, id))),
            Self::Grow(_) => Ok(Status::Done(disks::describe_grown())),
            Self::AddNic(id) => Ok(Status::Done(nics::describe_added(vm, id))),
            Self::MoveTap(key) => Ok(Status::Done(nics::describe_moved(vm, key))),
            Self::Unplug(kind, id) => unplug::confirm(vm, *kind, id),
        }
    }
}
