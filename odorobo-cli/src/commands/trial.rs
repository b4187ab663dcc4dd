//! `try`: boots a throwaway copy of a VM, and exits with the verdict on it.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::trial::Lifetime;
use odorobo_model::diagnostic::{Diagnostic, ErrorKind, Result};
use odorobo_model::text::shell_quote;
use serde_json::json;

use super::shared::{parse_duration, verdict_lines};
use crate::guest::cloud_init::CloudInitStatus;
use crate::machine::{Machine, manifest_of};
use crate::ops::exec::{Job, exec};
use crate::ops::trial::Trial;
use crate::ops::{start, wait};
use crate::output;

const LATER_BOOT: &str = "cloud-init had booted on these disks with this instance-id before, \
    so this verdict may not cover its first-boot work";
const FIX_LATER_BOOT: &str = "if `meta_data` is your own, give it another instance-id";

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, a registered VM's name, or - for standard input
    file: PathBuf,
    /// Leave the copy running, so that you can inspect it
    #[arg(long)]
    keep: bool,
    /// The time limit for cloud-init, and then again for the command
    #[arg(long, default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    /// Also fail if cloud-init finishes with warnings (degraded)
    #[arg(long)]
    strict: bool,
    /// Print the outcome as JSON, and send the command's output to standard error
    #[arg(long)]
    json: bool,
    /// A program to run in the copy once cloud-init has ended. It runs as root, without a shell
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

impl Args {
    pub fn run(mut self, env: &Environment) -> Result<ExitCode> {
        self.file = manifest_of(self.file, env)?;
        let trial = Trial::new(env, output::diagnostics)?;
        let outcome = self.boot_and_judge(&trial);
        output::with_warnings(|warnings| trial.end(warnings));
        outcome
    }

    fn boot_and_judge(&self, trial: &Trial<'_>) -> Result<ExitCode> {
        let lifetime = if self.keep {
            Lifetime::Kept
        } else {
            Lifetime::Command
        };
        let copy = output::with_warnings(|warnings| trial.start(&self.file, lifetime, warnings))?;
        output::lines_to_stderr([format!("{}: booting", copy.name())]);
        if self.keep {
            output::diagnostics(&[note_on_kept(&copy)]);
        }

        let status = self.follow_cloud_init(&copy)?;
        self.print_verdict(&copy, &status)?;
        let command_code = self.run_command(&copy)?;
        if self.json {
            output::json(&json!({
                "name": copy.name(),
                "id": copy.record.id,
                "kept": self.keep,
                "cloud_init": status,
                "command_exit_code": command_code,
            }))?;
        }
        if !status.has_succeeded(self.strict) {
            return Ok(ExitCode::FAILURE);
        }
        Ok(command_code.unwrap_or(0).into())
    }

    /// Prints a line for each stage, which suits the log of a CI job as well as a terminal.
    fn follow_cloud_init(&self, copy: &Machine) -> Result<CloudInitStatus> {
        let started = Instant::now();
        let mut last_stage = None;
        let mut errors_so_far = Vec::new();
        let watch = |status: &CloudInitStatus| {
            if let Some(stage) = &status.stage
                && last_stage.as_ref() != Some(stage)
            {
                let seconds = started.elapsed().as_secs();
                output::lines_to_stderr([format!(
                    "{}: cloud-init: stage {stage} ({seconds} s)",
                    copy.name()
                )]);
                last_stage = Some(stage.clone());
            }
            errors_so_far.clone_from(&status.errors);
        };
        let ended = wait::for_cloud_init(copy, Deadline::after(self.timeout), &mut |_| {}, watch);

        ended.map_err(|error| {
            let mut more = Vec::new();
            for text in errors_so_far {
                more.push(Diagnostic::error(format!("cloud-init: {text}")));
            }
            if error.kind() == ErrorKind::Vmm {
                more.extend(start::words_of_vmm(copy));
            }
            more.extend(copy.exit_and_console_notes());
            if !self.keep {
                more.push(Diagnostic::note(
                    "the copy is gone; with --keep it stays, to look at",
                ));
            }
            error.followed_by(more)
        })
    }

    /// Prints cloud-init's result. It goes to standard error if standard output is needed for JSON
    /// or for the command's output.
    fn print_verdict(&self, copy: &Machine, status: &CloudInitStatus) -> Result<()> {
        let lines = verdict_lines(copy.name(), status);
        if self.json || !self.command.is_empty() {
            output::lines_to_stderr(lines);
        } else {
            output::lines(lines)?;
        }
        if !status.first_boot {
            output::diagnostics(&[Diagnostic::warning(LATER_BOOT).fix(FIX_LATER_BOOT)]);
        }
        Ok(())
    }

    /// Runs the user's command, if there is one, and returns its exit code. The command runs even
    /// if cloud-init has failed, so that it can show the guest's logs.
    fn run_command(&self, copy: &Machine) -> Result<Option<u8>> {
        if self.command.is_empty() {
            return Ok(None);
        }
        let job = Job {
            command: &self.command,
            pass_stdin: false,
            pass_signals: false,
            timeout: self.timeout,
        };
        let code = exec(copy, &job, &mut |stdout, stderr| {
            let mut is_stdout_open = true;
            if self.json {
                output::to_stderr(stdout);
            } else {
                is_stdout_open = output::bytes_unless_closed(stdout)?;
            }
            output::to_stderr(stderr);
            Ok(is_stdout_open)
        })?;
        Ok(Some(code))
    }
}

fn note_on_kept(copy: &Machine) -> Diagnostic {
    let name = shell_quote(copy.name());
    Diagnostic::note(format!(
        "the copy stays, and `exec`, `ssh` and `console` reach it as {name}. \
         While it runs, nothing can write the real disks, so the real VM may not start"
    ))
    .fix(format!(
        "to remove it: ch-odorobo stop --force {name} && ch-odorobo rm {name}"
    ))
}
