//! Adds and revokes a running guest's SSH keys.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::seed::KeyChanges;

use super::vm::{LiveVm, Status};
use crate::guest::authorized_keys::{self, Answer, Done};
use crate::guest::excerpt::excerpt;

pub fn change(vm: &mut LiveVm<'_, '_>, changes: &KeyChanges, deadline: Deadline) -> Result<Status> {
    vm.info()?;
    let agent = vm.machine().agent()?;
    if let Err(error) = agent.ping(deadline) {
        return Ok(Status::Waiting(format!(
            "the guest cannot be reached: {}",
            error.cause()
        )));
    }
    let lines = vm.planned.spec.desired.authorized_keys();
    vm.locked.note(|record| {
        let mut keys = record.guest_keys();
        keys.doubt_all_but(lines);
        record.findings.guest_keys = Some(keys);
    })?;

    let done = match authorized_keys::change(&agent, changes, deadline) {
        Ok(Answer::Done(done)) => done,
        Ok(Answer::TooEarly) => {
            return Ok(Status::Waiting(
                "cloud-init is still setting the guest up".to_owned(),
            ));
        }
        Ok(Answer::Failed { cause }) => {
            return Err(Error::guest(format!(
                "that failed in the guest: {}",
                excerpt(&cause)
            )));
        }
        Err(error) => return Ok(Status::Waiting(error.cause().to_owned())),
    };
    vm.locked.note(|record| {
        let mut keys = record.guest_keys();
        keys.note_revoked(&changes.revoke);
        keys.note_installed(&changes.add);
        keys.is_owed = false;
        record.findings.guest_keys = Some(keys);
        record.findings.public_keys = Some(record.public_keys().without(&changes.revoke));
    })?;
    Ok(Status::Done(describe(changes, &done)))
}

fn describe(changes: &KeyChanges, done: &Done) -> String {
    let mut parts = Vec::new();
    if done.logins.is_empty() {
        parts.push("but the guest has no default user, and root's login is disabled".to_owned());
    } else {
        parts.push(format!("for {}", excerpt(&done.logins.join(" and "))));
    }
    if !changes.revoke.is_empty() {
        parts.push("whoever is logged in stays so".to_owned());
    }
    if !done.others.is_empty() {
        let others = excerpt(&done.others.join(", "));
        parts.push(format!(
            "a revoked key still logs in as {others}, where we did not put it"
        ));
    }
    parts.join("; ")
}
