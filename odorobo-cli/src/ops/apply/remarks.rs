//! Names the edits that take effect at once, and explains those that have no effect.

use odorobo_host::registry::Record;
use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::diff::{Change, Class, DISK_DOES_NOT_FIT, Drift, Field};
use odorobo_model::spec::Spec;

use crate::ops::edits::{Classed, Edit, describe_field, fields_in_force_at_once};

/// The fields that take effect when the record `before` is replaced with `after`.
pub fn updated_fields(before: &Record, after: &Record) -> Vec<Field> {
    let mut fields = fields_in_force_at_once(before.desired(), after.desired());
    if after.applied.agent_port_until_reboot.is_some() {
        fields.retain(|field| *field != Field::AgentPort);
    }
    fields
}

/// A note for each edit since the start that changes nothing about the running VM.
pub fn edits_without_effect(changes: &[Classed], spec: &Spec) -> Vec<Diagnostic> {
    let mut notes = Vec::new();
    for Classed { change, verdict } in changes {
        if verdict.class != Class::Never {
            continue;
        }
        let field = match change {
            Change::Edited(Field::Disk(..)) => continue,
            Change::Edited(field) | Change::Overridden(field) => describe_field(field).1,
            Change::Hardware(Drift::Disk(_)) => "storage",
            Change::Hardware(Drift::Nic(_)) => "networks",
            _ => continue,
        };
        let note = Diagnostic::note(format!("the edit has no effect: {}", verdict.reason));
        notes.push(note.at(spec.origin.place(&format!("desired.{field}"))));
    }
    notes
}

/// A `size` or a `base` that its disk does not meet, as an edit.
pub fn unmet_edit(finding: &Diagnostic) -> Edit {
    Edit {
        detail: finding.fix.clone(),
        ..Edit::pending(DISK_DOES_NOT_FIT, "disks", &finding.message)
    }
}

/// Says that the agent keeps its port for now. `record` is the one being applied.
pub fn about_the_agent(record: &Record, spec: &Spec) -> Option<Diagnostic> {
    spec.agent()?;
    let port = record.applied.agent_port_until_reboot?;
    let note = Diagnostic::note(format!(
        "the agent stays on port {port} until the guest reboots"
    ));
    Some(note.at(spec.origin.place("desired.vsock.agent.port")))
}
