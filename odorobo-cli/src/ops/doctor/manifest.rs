//! Checks a VM's manifest, and whether all of it has been applied.

use std::path::Path;

use odorobo_host::env::Environment;
use odorobo_host::manifest_file;
use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::diff::Class;
use odorobo_model::spec::Checks;
use odorobo_model::values::VmId;

use super::check::{Check, Verdict};
use crate::ops::apply::{self, Options, Outcome, Restart};
use crate::ops::edits::{KEYS, State};

const APPLIED: &str = "applied";

pub fn check_manifest(vm: VmId, path: &Path, env: &Environment) -> Vec<Check> {
    let spec = match manifest_file::load_again(path, Checks::AllowMissing, env) {
        Ok(spec) => spec,
        Err(error) => return as_checks("manifest", error.into_diagnostics()),
    };
    let mut checks = as_checks("manifest", spec.warnings.clone());
    if spec.id != vm {
        let detail = format!("{} now describes another VM", path.display());
        let fix = format!("to keep this one, write the line `id: {vm}`");
        checks.push(Check::error("manifest", detail, &fix));
        return checks;
    }
    if checks.is_empty() {
        checks.push(Check::ok("manifest", path.display().to_string()));
    }
    if let Some(field) = spec.missing.first() {
        let detail = format!("not known, because {field} is not here");
        let fix = "put it back; for a credential, set CREDENTIALS_DIRECTORY";
        checks.push(Check::warning(APPLIED, detail, fix));
        return checks;
    }

    let options = Options {
        dry_run: true,
        ..Options::default()
    };
    let mut warnings = Vec::new();
    let findings = match apply::apply(spec, None, options, env, &mut |_| {}, &mut warnings) {
        Ok((outcome, _)) => what_is_left(outcome),
        Err(error) => error.into_diagnostics(),
    };
    warnings.extend(findings);
    if warnings.is_empty() {
        checks.push(Check::ok(
            APPLIED,
            "all but the seed, which is checked below",
        ));
    }
    checks.extend(as_checks(APPLIED, warnings));
    checks
}

/// What `apply` would do or report, as findings. The seeds and the repairable faults are left out,
/// because other checks cover them.
fn what_is_left(outcome: Outcome) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    if !outcome.updated.is_empty() {
        let message = format!("edited since: {}", outcome.updated.join(", "));
        findings.push(Diagnostic::warning(message).fix("run `ch-odorobo apply`"));
    }
    for Restart { what, change } in outcome.restart_for_faults {
        findings.push(Diagnostic::warning(format!("{what}: {change}")).fix("restart the VM"));
    }
    for edit in outcome
        .edits
        .iter()
        .filter(|edit| edit.state == State::Pending)
    {
        let fix = match edit.class {
            Class::Live => "run `ch-odorobo apply --live`".to_owned(),
            Class::Restart => format!("run `ch-odorobo restart`, because {}", edit.reason),
            Class::Never if edit.what == KEYS => format!("do it by hand, because {}", edit.reason),
            Class::Reboot | Class::Never => continue,
        };
        findings.push(Diagnostic::warning(format!("{}: {}", edit.what, edit.change)).fix(fix));
    }
    findings.extend(outcome.unmet_fields);
    findings.extend(outcome.not_repaired);
    findings.extend(outcome.without_effect);
    findings.extend(outcome.start_obstacles);
    findings.extend(outcome.notes);
    findings
}

fn as_checks(name: &'static str, findings: Vec<Diagnostic>) -> Vec<Check> {
    let mut checks = Vec::new();
    for finding in findings {
        let status = if finding.is_error() {
            Verdict::Error
        } else {
            Verdict::Warning
        };
        checks.push(Check {
            name,
            status,
            detail: finding.placed_message(),
            fix: finding.fix,
            console: Vec::new(),
        });
    }
    checks
}
