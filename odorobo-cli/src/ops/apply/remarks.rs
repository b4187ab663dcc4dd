//! Names the edits that take effect at once, and explains those that take none.

use odorobo_host::registry::Record;
use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::diff::{Change, Field, edits_between};
use odorobo_model::spec::Spec;

/// The fields that take effect when the record `before` is replaced with `after`.
pub fn updated_fields(before: &Record, after: &Record) -> Vec<&'static str> {
    let mut names = Vec::new();
    for field in edits_between(before.desired(), after.desired()) {
        names.push(match field {
            Field::Name => "metadata.name",
            Field::Labels => "metadata.labels",
            Field::Annotations => "metadata.annotations",
            Field::ApplyMode => "cloud_init.apply_mode",
            Field::Unchecked => "cloud_init.unchecked",
            Field::AgentPort if after.applied.agent_port_until_reboot.is_none() => "vsock.agent",
            _ => continue,
        });
    }
    names
}

/// A note for each edit since the start that changes nothing about the running VM.
pub fn edits_without_effect(changes: &[Change], spec: &Spec) -> Vec<Diagnostic> {
    let mut notes = Vec::new();
    for change in changes {
        let (field, reason) = match change {
            Change::Edited(Field::Placement) => ("placement", "only Odorobo's scheduler reads it"),
            Change::Edited(Field::Start) => ("boot.start", "it counts only when the VM is started"),
            Change::Overridden(field) => (overridden_name(field), "a stock flag overrides it"),
            _ => continue,
        };
        let note = Diagnostic::note(format!("the edit has no effect: {reason}"));
        notes.push(note.at(spec.origin.place(&format!("desired.{field}"))));
    }
    notes
}

fn overridden_name(field: &Field) -> &'static str {
    match field {
        Field::Vcpus => "compute.vcpus",
        Field::MaxVcpus => "compute.max_vcpus",
        Field::Memory => "compute.memory_bytes",
        Field::Kernel => "boot.kernel",
        Field::Firmware => "boot.firmware",
        Field::Initramfs => "boot.initramfs",
        _ => "boot.cmdline",
    }
}

/// What the guest keeps although the manifest no longer has it. `record` is the one being applied.
pub fn about_the_guest(record: &Record, spec: &Spec) -> Vec<Diagnostic> {
    let mut notes = Vec::new();
    if let (Some(port), Some(_)) = (record.applied.agent_port_until_reboot, spec.agent()) {
        let note = Diagnostic::note(format!(
            "the agent stays on port {port} until the guest reboots"
        ));
        notes.push(note.at(spec.origin.place("desired.vsock.agent.port")));
    }
    notes.extend(record.public_keys().warning_if_removed(&spec.public_keys));
    notes
}
