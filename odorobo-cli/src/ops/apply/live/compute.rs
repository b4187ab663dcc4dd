//! Changes a running VM's vCPUs and memory, and finds out what the guest has really taken.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::diff::OfflineVcpus;

use super::vm::{LiveVm, Status};
use crate::guest::hotplug;

/// How long an agent that is part of the guest's image may take to prepare the guest for more
/// memory.
const PREPARE_SECONDS: u64 = 10;

fn wanted_vcpus(vm: &LiveVm<'_, '_>) -> u32 {
    vm.planned.spec.desired.compute.vcpus.get()
}

fn wanted_memory(vm: &LiveVm<'_, '_>) -> u64 {
    vm.planned.spec.desired.compute.memory_bytes.bytes()
}

fn removal_is_unfinished() -> Error {
    Error::guest("the guest has not given up the vCPUs that were removed earlier")
        .fix("`apply --live` again once it has, or after a reboot")
}

pub fn check_vcpus(vm: &LiveVm<'_, '_>) -> Result<()> {
    let wanted = Some(wanted_vcpus(vm));
    let requested = vm.info()?.config.cpus.boot;
    let present = vm.machine().actual_vcpus();
    if present > requested && wanted != present && wanted != requested {
        return Err(removal_is_unfinished());
    }
    Ok(())
}

pub fn request_vcpus(vm: &mut LiveVm<'_, '_>) -> Result<()> {
    let wanted = wanted_vcpus(vm);
    let requested = vm.info()?.config.cpus.boot.unwrap_or(wanted);
    let present = vm.machine().actual_vcpus().unwrap_or(requested);

    let earlier = vm.record().findings.live.offline_vcpus;
    let first_new = earlier.map_or(present, |offline| offline.first.min(present));
    let mut offline = None;
    if first_new < wanted && vm.planned.spec.agent().is_some() {
        offline = Some(OfflineVcpus {
            first: first_new,
            boot: vm.machine().boot_mark().map(u32::from),
        });
    }
    vm.locked.note(|record| {
        record.findings.live.has_resized_vcpus = true;
        record.findings.live.offline_vcpus = offline;
    })?;

    // The VMM refuses to ask again for vCPUs that the guest has yet to give up.
    if requested == wanted && present >= wanted {
        return Ok(());
    }
    match vm.api()?.resize_vcpus(wanted) {
        Err(error) if error.awaits_vcpu_removal() => Err(removal_is_unfinished()),
        outcome => outcome.cannot("change the number of vCPUs"),
    }
}

pub fn confirm_vcpus(vm: &mut LiveVm<'_, '_>, deadline: Deadline) -> Result<Status> {
    vm.info()?;
    let wanted = wanted_vcpus(vm);
    let present = vm.machine().actual_vcpus();
    if let Some(present) = present
        && present != wanted
    {
        return Ok(Status::Waiting(format!(
            "the guest still has {present} vCPUs; it gives them up at a reboot at the latest"
        )));
    }
    let Some(offline) = vm.machine().live_changes().offline_vcpus else {
        let detail = match (present, vm.planned.spec.agent()) {
            (None, _) => {
                "the guest has been asked; its VMM's process cannot be seen from here".to_owned()
            }
            (Some(_), Some(_)) => format!("the guest has {wanted}"),
            (Some(_), None) => format!(
                "the VMM runs {wanted}; without an agent we cannot see which are online, \
                and Linux leaves a new one offline"
            ),
        };
        return Ok(Status::Done(detail));
    };

    let agent = vm.machine().agent()?;
    let online = match hotplug::bring_vcpus_online(&agent, offline.first, wanted, deadline) {
        Ok(online) => online,
        Err(error) => {
            let cause = error.cause();
            return Ok(Status::Waiting(format!(
                "the guest has been given {wanted} vCPUs, and cannot be asked to use them: {cause}"
            )));
        }
    };
    if offline.first.saturating_add(online.of_new) < wanted {
        return Ok(Status::Waiting(format!(
            "the guest has only {} of {wanted} vCPUs online",
            online.in_all
        )));
    }
    vm.locked
        .note(|record| record.findings.live.offline_vcpus = None)?;
    Ok(Status::Done(format!(
        "the guest has {} online",
        online.in_all
    )))
}

pub fn request_memory(vm: &mut LiveVm<'_, '_>) -> Result<()> {
    // If the seed starts the agent, the guest has been prepared for more memory at its boot.
    if vm
        .planned
        .spec
        .agent()
        .is_some_and(|agent| agent.started_by().is_none())
    {
        let agent = vm.machine().agent()?;
        // Most guests need no such help, so one that cannot be reached is still given the memory.
        let _ = hotplug::use_added_memory(&agent, Deadline::in_seconds(PREPARE_SECONDS));
    }
    let wanted = wanted_memory(vm);
    if vm.info()?.config.memory.requested() == Some(wanted) {
        return Ok(());
    }
    vm.api()?.resize_memory(wanted).cannot("change the memory")
}

pub fn confirm_memory(vm: &LiveVm<'_, '_>) -> Result<Status> {
    let wanted = wanted_memory(vm);
    let Some(actual) = vm.info()?.actual_memory else {
        let detail = "the guest has been asked; beside an inflated balloon, the VMM does not tell what it took";
        return Ok(Status::Done(detail.to_owned()));
    };
    let mebibytes = actual >> 20;
    if actual == wanted {
        return Ok(Status::Done(format!("the guest has {mebibytes} MiB")));
    }
    Ok(Status::Waiting(if actual < wanted {
        format!("the guest has taken only {mebibytes} MiB; it needs the driver virtio_mem")
    } else {
        format!(
            "the guest still has {mebibytes} MiB; it gives up the rest at a reboot at the latest"
        )
    }))
}
