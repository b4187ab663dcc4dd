//! The arguments of `sync`, and the order of its steps.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::json::SyncReport;
use super::text;
use crate::commands::shared::{LabelFlags, PENDING, parse_duration};
use crate::ops::sync::{self, Listener, Options, Plan, Verdict, VmReport};
use crate::output::{self, Unrepeated};

#[derive(clap::Args)]
pub struct Args {
    /// Folders of manifests, or single manifests
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Say what would happen to each VM, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Reboot or restart the VMs that need it, one at a time. Stop if a guest does not come back
    /// healthy
    #[arg(long)]
    restart: bool,
    /// Stop and remove the VMs whose manifest has been deleted from one of the folders. Their disks
    /// are kept
    #[arg(long)]
    prune: bool,
    /// Unplug from running VMs the disks and NICs that are no longer in their manifests
    #[arg(long)]
    unplug: bool,
    #[command(flatten)]
    labels: LabelFlags,
    /// How many VMs to work on at once
    #[arg(long, value_name = "N", default_value = "8", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// How long to wait for a guest [default: 30s for live changes, 2m to shut down, 10m to become
    /// healthy]
    #[arg(long, value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let options = Options {
            dry_run: self.dry_run,
            restart: self.restart,
            prune: self.prune,
            unplug: self.unplug,
            labels: self.labels.labels.clone(),
            jobs: self.jobs.into(),
            timeout: self.timeout,
        };
        let on_wait =
            || output::diagnostics(&[Diagnostic::note("waiting for another sync to end")]);
        // A fault in a shared fragment is found once for each VM.
        let messages = Unrepeated::default();
        let mut warnings = Vec::new();
        let planned = sync::plan(&self.paths, options, env, on_wait, &mut warnings);
        messages.print(&warnings);
        let plan = match planned {
            Ok(plan) => plan,
            Err(error) => {
                messages.print(&error.into_diagnostics());
                return Ok(ExitCode::FAILURE);
            }
        };

        let reports = if self.dry_run {
            let reports = plan.into_dry_run();
            for report in &reports {
                self.print(report);
            }
            reports
        } else {
            self.execute(plan, &messages)
        };
        if self.json {
            output::json(&SyncReport::of(&reports, self.dry_run))?;
        } else {
            output::line(text::summary(&reports, self.dry_run))?;
        }
        Ok(self.exit_code(&reports))
    }

    fn execute(&self, plan: Plan<'_>, messages: &Unrepeated) -> Vec<VmReport> {
        let (mut reports, mut roll) = plan.make_changes(Listener {
            on_report: &|report| self.print(report),
            on_warnings: &|warnings| messages.print(warnings),
        });
        loop {
            if let Some(name) = roll.upcoming() {
                output::diagnostics(&[Diagnostic::note(format!("the roll has come to {name}"))]);
            }
            let mut warnings = Vec::new();
            let next = output::with_progress(|progress| roll.next(progress, &mut warnings));
            messages.print(&warnings);
            let Some(report) = next else {
                break;
            };
            self.print(&report);
            reports.push(report);
        }
        reports.sort_by(|one, other| one.name.cmp(&other.name));
        reports
    }

    fn print(&self, report: &VmReport) {
        if !self.json {
            // A failed write must not abort the sync and leave the host half changed. Printing the
            // summary will report the failure.
            let _ = output::lines(text::lines(report, self.dry_run));
        }
        output::diagnostics(&text::errors(report));
    }

    fn exit_code(&self, reports: &[VmReport]) -> ExitCode {
        let has = |verdict| {
            reports
                .iter()
                .any(|report| report.verdict(self.dry_run) == verdict)
        };
        if has(Verdict::Failed) {
            return ExitCode::FAILURE;
        }
        if has(Verdict::Pending) || has(Verdict::Planned) {
            return ExitCode::from(PENDING);
        }
        ExitCode::SUCCESS
    }
}
