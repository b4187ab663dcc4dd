//! `plan`: shows what a start would run.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_host::identity;
use odorobo_host::launch::PlannedLaunch;
use odorobo_model::config::{ConfigJson, VmConfig};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::plan::Mode;
use odorobo_model::spec::Spec;
use odorobo_model::text::shell_quote;
use serde_json::{Value, json};

use super::shared::StartArgs;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    start: StartArgs,
    /// Print the VMM's configuration (VmConfig) as JSON instead
    #[arg(long)]
    json: bool,
    /// Print the manifest as JSON instead, merged with its fragments and with digests in place of
    /// its payloads
    #[arg(long)]
    manifest: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let request = self.start.into_request(env)?;
        let planned = output::with_warnings(|warnings| {
            PlannedLaunch::new(&request, env.at_terminal, env, warnings)
        })?;
        output::with_warnings(|warnings| {
            identity::check_registered(&planned.spec, request.adopt, &planned.registry, warnings)
        })?;
        if self.manifest {
            output::json(&merged_manifest(&planned.spec))?;
            return Ok(ExitCode::SUCCESS);
        }
        let cid = planned.predict_cid()?;
        if self.json {
            print_json(&planned.plan.config_with(cid))?;
            return Ok(ExitCode::SUCCESS);
        }
        if planned.plan.mode == Mode::Create {
            output::line(
                "# The VM itself is then created through the API, from what --json shows.",
            )?;
        }
        output::lines(shell_command(&planned.plan.arguments(cid)))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The effective manifest. A base image that is given by URL is shown by its URL, and not by its
/// local path.
fn merged_manifest(spec: &Spec) -> Value {
    let mut manifest = json!(spec.effective());
    for (index, disk) in spec.desired.storage.iter().enumerate() {
        if let Some(download) = spec.downloads.get(&*disk.id) {
            manifest["desired"]["storage"][index]["base"] = json!(download);
        }
    }
    manifest
}

fn print_json(config: &VmConfig) -> Result<()> {
    let ConfigJson { json, left_out } = config.to_json();
    if !left_out.is_empty() {
        let message = format!(
            "passed to the VMM, and not shown here: {}",
            left_out.join(", ")
        );
        output::diagnostics(&[Diagnostic::warning(message)]);
    }
    output::json(&json)
}

/// The VMM's command as lines for a shell, with each flag on a line of its own.
fn shell_command(arguments: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = "cloud-hypervisor".to_owned();
    for argument in arguments {
        if argument.starts_with('-') {
            lines.push(format!("{line} \\"));
            line = format!("  {}", shell_quote(argument));
        } else {
            line.push(' ');
            line.push_str(&shell_quote(argument));
        }
    }
    lines.push(line);
    lines
}
