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

use super::json::ApplyReport;
use super::text;
use crate::commands::shared::{AdoptFlag, PENDING, parse_duration};
use crate::machine::manifest_of;
use crate::ops::apply::{self, Live, Options, Reboot};
use crate::output;

const LIVE_TIMEOUT: Duration = Duration::from_secs(30);
const REBOOT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, a registered VM's name, or - for standard input
    file: PathBuf,
    /// Also change a running VM's vCPUs, memory, disks, NICs and SSH keys
    #[arg(long)]
    live: bool,
    /// With --live, also unplug the disks and NICs that are no longer in the manifest
    #[arg(long, requires = "live")]
    unplug: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Reboot the running guest if its cloud-init seed has changed
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "graceful")]
    reboot: Option<RebootFlag>,
    /// How long to wait for the guest [default: 30s for live changes, 2m to shut down for a reboot]
    #[arg(long, value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    /// Stop reporting the SSH keys that were removed from the manifest, once you have deleted them
    /// in the guest
    #[arg(long)]
    forget_removed_keys: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum RebootFlag {
    /// Ask the guest to reboot
    Graceful,
    /// Reset the guest without warning, like a reset button
    Hard,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let file = manifest_of(self.file.clone(), env)?;
        let (spec, sources) = manifest_file::load_with_sources(&file, env)?;
        output::diagnostics(&spec.warnings);
        let reboot = self.wanted_reboot(&spec);
        let options = Options {
            dry_run: self.dry_run,
            adopt: self.adopt.value(),
            forget_removed_keys: self.forget_removed_keys,
            live: self.live.then(|| Live {
                unplug: self.unplug,
                timeout: self.timeout.unwrap_or(LIVE_TIMEOUT),
            }),
            is_part_of_sync: false,
        };

        let (mut outcome, machine) = output::with_warnings(|warnings| {
            output::with_progress(|progress| {
                apply::apply(spec, sources, options, env, progress, warnings)
            })
        })?;
        if outcome.reboot_required
            && let Some(how) = reboot
            && let Some(machine) = &machine
        {
            let deadline = Deadline::after(self.timeout.unwrap_or(REBOOT_TIMEOUT));
            output::with_progress(|progress| {
                apply::reboot(machine, how, deadline, &mut outcome, progress)
            })?;
        }

        let is_pending = outcome.is_pending();
        if self.json {
            output::json(&ApplyReport::of(outcome))?;
        } else {
            output::lines(text::lines(&outcome))?;
        }
        if is_pending {
            return Ok(ExitCode::from(PENDING));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The kind of reboot that is wanted, if any. `--reboot` overrides the manifest's `apply_mode`.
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
