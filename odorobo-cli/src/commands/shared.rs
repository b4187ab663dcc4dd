//! Arguments and exit codes that several commands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_host::identity::Adopt;
use odorobo_host::launch::Request;
use odorobo_model::diagnostic::Result;

use crate::guest::cloud_init::CloudInitStatus;
use crate::machine::{Machine, Named, manifest_of};
use crate::ops::labels::Label;
use crate::output;

/// The exit code that says that a change is pending.
pub const PENDING: u8 = 3;

// A manifest and the flags beside it, as the front end takes them. This is not a doc comment,
// because clap would show a doc comment in place of the command's own description.
#[derive(clap::Args)]
pub struct StartArgs {
    /// The manifest, a registered VM's name, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    adopt: AdoptFlag,
    /// Extra cloud-hypervisor flags, or --odorobo-incoming
    #[arg(last = true)]
    flags: Vec<OsString>,
}

impl StartArgs {
    pub fn into_request(self, env: &Environment) -> Result<Request> {
        let mut manifest = OsString::from("--odorobo-manifest=");
        manifest.push(manifest_of(self.file, env)?);
        let mut arguments = vec![manifest];
        arguments.extend(self.flags);
        let mut request = Request::parse(arguments, env)?;
        if self.adopt.adopt {
            request.adopt = Adopt::Yes;
        }
        Ok(request)
    }
}

#[derive(clap::Args)]
pub struct AdoptFlag {
    /// Accept this manifest for the VM that has its id, even if another file described that VM
    /// before
    #[arg(long)]
    adopt: bool,
}

impl AdoptFlag {
    pub fn value(&self) -> Adopt {
        if self.adopt { Adopt::Yes } else { Adopt::No }
    }

    /// The VM that this name, id or path stands for.
    pub fn naming<'a>(&self, given: &'a str) -> Named<'a> {
        Named {
            given,
            adopt: self.value(),
        }
    }
}

#[derive(clap::Args)]
pub struct LabelFlags {
    /// Select only the VMs with this label. If the flag is repeated, a VM must have every label
    #[arg(short, long = "label", value_name = "LABEL=VALUE")]
    pub labels: Vec<Label>,
}

/// Finds a VM, and prints any warnings about its manifest.
pub fn find(vm: Named<'_>, env: &Environment) -> Result<Machine> {
    output::with_warnings(|warnings| Machine::find(vm, env, warnings))
}

/// Finds a VM that must be running, and prints any warnings about its manifest.
pub fn find_running(vm: Named<'_>, env: &Environment) -> Result<Machine> {
    output::with_warnings(|warnings| Machine::find_running(vm, env, warnings))
}

/// What to say when a VM leaves the registry, and its snapshots stay.
pub fn snapshots_stay(folder: &Path) -> String {
    format!(
        "its snapshots are kept in {}; `ch-odorobo snapshot rm` deletes them",
        folder.display()
    )
}

pub fn succeeds_if(success: bool) -> ExitCode {
    if success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// The lines that say how cloud-init has ended in this VM, with its errors and warnings.
pub fn verdict_lines(vm: &str, status: &CloudInitStatus) -> Vec<String> {
    let mut lines = vec![format!("{vm}: cloud-init: {}", status.status.name())];
    for error in &status.errors {
        lines.push(format!("  error: {error}"));
    }
    for warning in &status.warnings {
        lines.push(format!("  warning: {warning}"));
    }
    lines
}

/// Parses a number of seconds, or a number with `ms`, `s`, `m`, `min` or `h`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let units = [
        ("ms", 0.001),
        ("s", 1.0),
        ("min", 60.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("", 1.0),
    ];
    for (unit, seconds) in units {
        if let Some(number) = text.strip_suffix(unit)
            && let Ok(number) = number.trim().parse::<f64>()
            && let Ok(duration) = Duration::try_from_secs_f64(number * seconds)
            && !duration.is_zero()
        {
            return Ok(duration);
        }
    }
    Err("write a time above zero, such as 90, 90s, 5m or 1h")
}
