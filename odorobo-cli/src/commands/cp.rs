//! `cp`: copies files and folders to or from a guest, through its agent.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::HumanBytes;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Error, ErrorKind, Result};

use super::shared::{AdoptFlag, find_running, parse_duration};
use crate::ops::cp::{Copied, Endpoints, Job, copy};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// What to copy: a path on this host, or VM:PATH
    source: OsString,
    /// Where to copy it: VM:PATH, or a path on this host. If this is an existing folder, the source
    /// is copied into it
    target: OsString,
    /// Copy a folder and everything in it
    #[arg(short, long, short_alias = 'R')]
    recursive: bool,
    /// How long to wait for each answer from the guest
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    /// Print what was copied as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let endpoints = Endpoints::parse(&self.source, &self.target)?;
        let machine = find_running(self.adopt.naming(endpoints.vm), env)
            .map_err(|error| explain_user(endpoints.vm, error))?;
        let job = Job {
            endpoints: &endpoints,
            is_recursive: self.recursive,
            timeout: self.timeout,
        };
        let copied = output::with_warnings(|warnings| {
            output::with_copy_bar(|meter| copy(&machine, &job, meter, warnings))
        })?;
        if self.json {
            output::json(&copied)?;
        } else {
            output::line(summary(&copied))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// scp takes `USER@HOST:PATH`, so people write that here too.
fn explain_user(vm: &str, error: Error) -> Error {
    if error.kind() != ErrorKind::NotFound || !vm.contains('@') {
        return error;
    }
    Error::not_found(error.cause())
        .fix("leave the user out, since `cp` works as root; `ch-odorobo ssh-config` sets up scp")
}

fn summary(copied: &Copied) -> String {
    let count = copied.files + copied.links;
    let noun = if count == 1 { "file" } else { "files" };
    let size = HumanBytes(copied.bytes);
    let mut text = format!("copied {count} {noun} ({size}) to {}", copied.target);
    if copied.skipped > 0 {
        text.push_str(&format!(", and skipped {}", copied.skipped));
    }
    text
}
