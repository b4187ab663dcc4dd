//! The arguments of `apply`, and the order of its steps.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::manifest_file;
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest::ApplyMode;
use odorobo_model::spec::Spec;

use super::render::ApplyReport;
use crate::commands::shared::{AdoptFlag, parse_duration};
use crate::ops::apply::{self, Options, Reboot};
use crate::output;

/// The exit code that says that a change is pending.
const PENDING: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, or - for standard input
    file: PathBuf,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Reboot a running guest whose seed has changed
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "graceful")]
    reboot: Option<RebootFlag>,
    /// How long the guest may take to shut down for its reboot
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    /// The SSH keys that were removed from the manifest have been deleted in the guest too
    #[arg(long)]
    forget_removed_keys: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum RebootFlag {
    /// Ask the guest
    Graceful,
    /// Reset it, as by its reset button
    Hard,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let (spec, sources) = manifest_file::load_with_sources(&self.file, env)?;
        output::diagnostics(&spec.warnings);
        let reboot = self.wanted_reboot(&spec);
        let options = Options {
            dry_run: self.dry_run,
            adopt: self.adopt.value(),
            forget_removed_keys: self.forget_removed_keys,
        };

        let (mut outcome, machine) =
            output::with_warnings(|warnings| apply::apply(spec, sources, options, env, warnings))?;
        if outcome.reboot_required
            && let Some(how) = reboot
            && let Some(machine) = &machine
        {
            let deadline = Deadline::after(self.timeout);
            output::with_progress(|progress| {
                apply::reboot(machine, how, deadline, &mut outcome, progress)
            })?;
        }

        let is_pending = outcome.is_pending();
        let report = ApplyReport::of(outcome);
        if self.json {
            output::json(&report)?;
        } else {
            output::lines(report.lines())?;
        }
        if is_pending {
            return Ok(ExitCode::from(PENDING));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The flag comes before the manifest's `apply_mode`.
    fn wanted_reboot(&self, spec: &Spec) -> Option<Reboot> {
        match self.reboot {
            Some(RebootFlag::Graceful) => Some(Reboot::Graceful),
            Some(RebootFlag::Hard) => Some(Reboot::Hard),
            None => match spec.desired.cloud_init.as_ref()?.apply_mode {
                ApplyMode::Reboot => Some(Reboot::Graceful),
                ApplyMode::Manual => None,
            },
        }
    }
}
