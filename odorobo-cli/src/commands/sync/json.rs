//! What `sync` prints as JSON. The field names are a stable interface.

use std::path::Path;

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::values::VmId;
use serde::Serialize;

use crate::commands::apply;
use crate::ops::edits::Edit;
use crate::ops::sync::{Action, Verdict, VmReport};

#[derive(Serialize)]
pub struct SyncReport<'a> {
    dry_run: bool,
    /// Whether any VM has been changed, or in a dry run would be.
    changed: bool,
    vms: Vec<Vm<'a>>,
}

#[derive(Serialize)]
struct Vm<'a> {
    id: VmId,
    name: &'a str,
    manifest: Option<&'a Path>,
    action: Action,
    result: Verdict,
    changed: bool,
    edits: &'a [Edit],
    pending: Vec<String>,
    /// The lines that the text output shows below the VM's edits.
    notes: Vec<String>,
    errors: &'a [Diagnostic],
}

impl<'a> SyncReport<'a> {
    pub fn of(reports: &'a [VmReport], dry_run: bool) -> Self {
        let vms: Vec<_> = reports
            .iter()
            .map(|report| Vm::of(report, dry_run))
            .collect();
        Self {
            dry_run,
            changed: vms.iter().any(|vm| vm.changed),
            vms,
        }
    }
}

impl<'a> Vm<'a> {
    fn of(report: &'a VmReport, dry_run: bool) -> Self {
        let result = report.verdict(dry_run);
        let outcome = report.outcome.as_ref();
        let mut notes = outcome.map(apply::remarks_for_sync).unwrap_or_default();
        notes.extend_from_slice(&report.notes);
        Self {
            id: report.id,
            name: &report.name,
            manifest: report.manifest.as_deref(),
            action: report.action,
            result,
            changed: report.changed || result == Verdict::Planned,
            edits: outcome.map_or(&report.edits_for_next_start, |outcome| &outcome.edits),
            pending: report.pending.iter().map(ToString::to_string).collect(),
            notes,
            errors: &report.errors,
        }
    }
}
