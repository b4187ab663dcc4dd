//! What `sync` prints as lines. An unchanged VM with no remarks is not listed.

use odorobo_model::diagnostic::Diagnostic;

use crate::commands::apply;
use crate::ops::sync::{Action, Verdict, VmReport};

pub fn lines(report: &VmReport, dry_run: bool) -> Vec<String> {
    let mut details = Vec::new();
    if let Some(outcome) = &report.outcome {
        details = apply::details_for_sync(outcome);
    }
    for edit in &report.edits_for_next_start {
        details.push(format!("{}, for its next start", edit.summary()));
    }
    details.extend(report.pending.iter().map(|text| format!("pending: {text}")));
    details.extend(report.notes.iter().map(|text| format!("note: {text}")));

    let verdict = report.verdict(dry_run);
    if verdict == Verdict::Unchanged && details.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("{}: {}", report.name, headline(report, verdict))];
    lines.extend(details.iter().map(|line| format!("  {line}")));
    lines
}

fn headline(report: &VmReport, verdict: Verdict) -> String {
    let (planned, done) = match report.action {
        Action::None | Action::Apply => ("would change", "changed"),
        Action::Start => ("would start", "started"),
        Action::Stop => ("would stop", "stopped"),
        Action::Reboot => ("would reboot", "rebooted"),
        Action::Restart => ("would restart", "restarted"),
        Action::Prune => ("would prune", "pruned"),
    };
    match verdict {
        Verdict::Unchanged => "unchanged".to_owned(),
        Verdict::Planned => planned.to_owned(),
        Verdict::Done => done.to_owned(),
        Verdict::Pending if report.changed => format!("{done}, and more is pending"),
        Verdict::Pending => "pending".to_owned(),
        Verdict::Failed => "failed".to_owned(),
    }
}

/// The VM's diagnostics, with the VM's name put before each error.
pub fn errors(report: &VmReport) -> Vec<Diagnostic> {
    let mut errors = report.errors.clone();
    for error in errors.iter_mut().filter(|error| error.is_error()) {
        error.message = format!("{}: {}", report.name, error.message);
    }
    errors
}

/// Such as "12 VMs: 2 changed, 9 unchanged, 1 pending".
pub fn summary(reports: &[VmReport], dry_run: bool) -> String {
    let mut counts = Vec::new();
    for (verdict, words) in [
        (Verdict::Planned, "to change"),
        (Verdict::Done, "changed"),
        (Verdict::Unchanged, "unchanged"),
        (Verdict::Pending, "pending"),
        (Verdict::Failed, "failed"),
    ] {
        let count = reports
            .iter()
            .filter(|report| report.verdict(dry_run) == verdict)
            .count();
        if count > 0 {
            counts.push(format!("{count} {words}"));
        }
    }
    match reports.len() {
        0 => "no VMs".to_owned(),
        1 => format!("1 VM: {}", counts.join(", ")),
        count => format!("{count} VMs: {}", counts.join(", ")),
    }
}
