//! What `apply` prints as lines.
//!
//! With `--live`, each edit is listed with its class. Without it, an edit that could be made live
//! is listed as needing a restart.

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::diff::Class;

use super::effects;
use crate::ops::apply::{Action, Outcome, Restart};
use crate::ops::edits::{Edit, KEYS, State};

pub fn lines(outcome: &Outcome) -> Vec<String> {
    let updated = if outcome.dry_run {
        "would update"
    } else {
        "updated"
    };
    let mut lines = Lines(Vec::new());
    if outcome.live {
        lines.add_edits(&outcome.edits);
    } else if !outcome.updated.is_empty() {
        lines.add(updated, &outcome.updated.join(", "));
    }
    lines.add_repairs(outcome);
    lines.add_seed(outcome);
    lines.add_reboot(outcome);
    lines.add_restarts(&outcome.restart_for_faults);
    if !outcome.live {
        lines.add_restarts(&outcome.restart_for_edits);
        lines.add_what_could_be_live(&outcome.edits);
        lines.add_findings("not applied", &outcome.unmet_fields);
    }
    lines.add_findings("not applied", &outcome.not_repaired);
    lines.add_findings("cannot start", &outcome.start_obstacles);
    if !outcome.live {
        lines.add_findings("note", &outcome.without_effect);
    }
    lines.add_findings("note", &outcome.notes);

    let Lines(mut lines) = lines;
    lines.insert(0, headline(outcome, lines.is_empty()));
    lines
}

/// What `sync` prints below a VM's name: each edit with its class, and then the remarks.
pub fn details_for_sync(outcome: &Outcome) -> Vec<String> {
    let mut edits = outcome.edits.clone();
    // The edit of `state` only says that `sync` acts on that field, which is pointless to print
    // here.
    edits.retain(|edit| edit.what != "state");
    let mut lines = Lines(Vec::new());
    lines.add_edits(&edits);
    lines.0.extend(remarks_for_sync(outcome));
    lines.0
}

/// The lines that `sync` prints about a VM after its edits: repairs, the seed, restarts and
/// findings.
pub fn remarks_for_sync(outcome: &Outcome) -> Vec<String> {
    let mut lines = Lines(Vec::new());
    lines.add_repairs(outcome);
    lines.add_seed(outcome);
    lines.add_restarts(&outcome.restart_for_faults);
    lines.add_findings("not applied", &outcome.not_repaired);
    lines.add_findings("cannot start", &outcome.start_obstacles);
    lines.add_findings("note", &outcome.notes);
    lines.0
}

struct Lines(Vec<String>);

impl Lines {
    fn add(&mut self, label: &str, text: &str) {
        self.0.push(format!("{label}: {text}"));
    }

    fn add_edits(&mut self, edits: &[Edit]) {
        for edit in edits {
            self.0.push(edit.summary());
            self.add("  why", edit.reason);
            match (edit.state, &edit.detail) {
                (State::Done, Some(detail)) => self.add("  done", detail),
                (State::Done, None) => self.0.push("  done".to_owned()),
                (_, Some(detail)) => self.add("  pending", detail),
                (_, None) => {}
            }
        }
    }

    fn add_what_could_be_live(&mut self, edits: &[Edit]) {
        let mut parts = Vec::new();
        for edit in edits.iter().filter(|edit| edit.state == State::Pending) {
            if edit.class == Class::Live && !parts.contains(&edit.what) {
                parts.push(edit.what);
            } else if edit.class == Class::Never && edit.what == KEYS {
                self.add("note", &format!("{KEYS}: {}: {}", edit.change, edit.reason));
            }
        }
        if !parts.is_empty() {
            self.add("apply --live can change", &parts.join(", "));
        }
    }

    fn add_repairs(&mut self, outcome: &Outcome) {
        let label = if outcome.dry_run {
            "would repair"
        } else {
            "repaired"
        };
        for fault in &outcome.repaired {
            self.add(label, fault);
        }
    }

    fn add_seed(&mut self, outcome: &Outcome) {
        let Some(edit) = &outcome.seed_edit else {
            return;
        };
        let files = effects::changed_file_names(edit);
        if !files.is_empty() {
            self.add("changed", &files.join(", "));
        }
        for effect in effects::describe(edit) {
            self.0.push(format!("  {effect}"));
        }
    }

    fn add_reboot(&mut self, outcome: &Outcome) {
        if outcome.reboot_required && outcome.action != Action::Reboot {
            let mut flag = "--reboot";
            if let Some(obstacle) = &outcome.reboot_obstacle {
                self.add("not rebooted", obstacle);
                flag = "--reboot=hard to reset it";
            }
            self.add(
                "reboot required",
                &format!("reboot the guest, or apply with {flag}"),
            );
        }
    }

    fn add_restarts(&mut self, restarts: &[Restart]) {
        for Restart { what, change } in restarts {
            self.add("restart required", &format!("{what}: {change}"));
        }
    }

    fn add_findings(&mut self, label: &str, findings: &[Diagnostic]) {
        for finding in findings {
            self.add(label, &finding.placed_message());
            if let Some(fix) = &finding.fix {
                self.add("  fix", fix);
            }
        }
    }
}

fn headline(outcome: &Outcome, has_nothing_to_say: bool) -> String {
    let name = &outcome.name;
    if !outcome.running {
        let next_start = if !outcome.start_obstacles.is_empty() {
            "would be refused"
        } else if outcome.is_pending() {
            "cannot apply all of this manifest"
        } else {
            "uses this manifest"
        };
        return format!("{name} is not running: its next start {next_start}");
    }
    if outcome.live && !outcome.edits.is_empty() && outcome.action != Action::Reboot {
        return format!("{name}: {}", tally(outcome));
    }
    match outcome.action {
        Action::Stage if outcome.dry_run => format!("{name}: would stage the new seed"),
        Action::Stage => format!("{name}: staged the new seed"),
        Action::Reboot if outcome.dry_run => format!("{name}: would reboot on the new seed"),
        Action::Reboot => format!("{name}: rebooted on the new seed"),
        Action::None if outcome.reboot_required => {
            format!("{name}: the new seed is already staged")
        }
        Action::None if has_nothing_to_say => format!("{name} is up to date"),
        Action::None => format!("{name}: no seed to stage"),
    }
}

fn tally(outcome: &Outcome) -> String {
    let count = |state| {
        outcome
            .edits
            .iter()
            .filter(|edit| edit.state == state)
            .count()
    };
    let pending = count(State::Pending);
    if outcome.dry_run {
        return format!(
            "would make {} of the edits, and leave {pending} pending",
            count(State::Planned)
        );
    }
    format!(
        "made {} of the edits, and left {pending} pending",
        count(State::Done)
    )
}
