//! `check`: validates manifests and their payloads.

use std::path::PathBuf;
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::spec::Checks;
use serde_json::json;

use super::shared::succeeds_if;
use crate::ops::check::{CheckResult, Checker};
use crate::output::{self, Unrepeated};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests, folders of manifests, names of registered VMs, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Skip payload files and credentials that are missing on this machine, as in CI
    #[arg(long)]
    allow_missing: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let checks = if self.allow_missing {
            Checks::AllowMissing
        } else {
            Checks::All
        };
        let mut checker = Checker::new(checks, env);
        let mut all_pass = true;
        let mut reports = Vec::new();
        // A fault in a shared fragment is found once for each manifest.
        let messages = Unrepeated::default();
        for result in self.files.iter().flat_map(|file| checker.check_named(file)) {
            let name = result.file.display().to_string();
            let passes = if self.strict {
                result.findings.is_empty()
            } else {
                !result.findings.iter().any(Diagnostic::is_error)
            };
            all_pass &= passes;
            if self.json {
                reports.push(json!({
                    "file": name,
                    "ok": passes,
                    "findings": result.findings,
                    "notes": result.notes,
                }));
            } else {
                messages.print(&result.findings);
                print(&name, &result, passes)?;
            }
        }
        if self.json {
            output::json(&reports)?;
        }
        Ok(succeeds_if(all_pass))
    }
}

fn print(name: &str, result: &CheckResult, passes: bool) -> Result<()> {
    for note in &result.notes {
        output::line(format!("{name}: note: {note}"))?;
    }
    if passes && result.is_manifest {
        output::line(format!("{name}: ok"))?;
    }
    Ok(())
}
