//! `migrate`: moves a VM to another host, over ssh.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::BinaryBytes;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use serde_json::{Value, json};

use super::shared::{AdoptFlag, parse_duration, snapshots_stay};
use crate::ops::migrate::{Downtime, Migrated, Options, migrate};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// The target host, as you would give it to ssh
    #[arg(value_name = "[USER@]HOST")]
    host: String,
    /// Stop the VM, copy its local disks and their base images, and start it on the target
    #[arg(long)]
    offline: bool,
    /// Migrate live. This is the default, and the flag exists because Proxmox has it
    #[arg(long, hide = true, conflicts_with = "offline")]
    online: bool,
    /// Check that the migration would work, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Allow a live migration from a VMM older than v54, which can corrupt the guest's memory
    #[arg(long)]
    allow_old_vmm: bool,
    /// How long the guest may be paused while the last of its memory is sent. A busy guest may need
    /// longer
    #[arg(long, value_name = "TIME", default_value = "300ms", value_parser = parse_duration, conflicts_with = "offline")]
    downtime: Duration,
    /// The manifest's path on the target, if it differs from the path on this host
    #[arg(long, value_name = "PATH")]
    target_manifest: Option<PathBuf>,
    /// With --offline, how long to wait for the guest to shut down. If it takes longer, it is left
    /// running on this host
    #[arg(long, default_value = "2m", value_parser = parse_duration, requires = "offline")]
    timeout: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.adopt.naming(&self.vm);
        let options = Options {
            host: self.host,
            offline: self.offline,
            dry_run: self.dry_run,
            allow_old_vmm: self.allow_old_vmm,
            target_manifest: self.target_manifest,
            timeout: self.timeout,
            downtime: self.downtime,
        };
        let migrated = output::with_warnings(|warnings| {
            output::with_copy_bar(|meter| {
                migrate(vm, &options, &output::diagnostics, meter, env, warnings)
            })
        })?;
        if self.json {
            output::json(&json_of(&migrated, &options))?;
        } else if options.dry_run {
            output::lines(lines_of_dry_run(&migrated, &options))?;
        } else {
            output::lines(lines(&migrated, &options.host))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn json_of(migrated: &Migrated, options: &Options) -> Value {
    let downtime = migrated
        .downtime
        .map(|(Downtime::About(time) | Downtime::AtLeast(time))| time);
    json!({
        "id": migrated.id,
        "name": migrated.name,
        "host": options.host,
        "dry_run": options.dry_run,
        "settled": migrated.was_settled,
        "running": migrated.is_running,
        "downtime_ms": downtime.map(|time| time.as_millis()),
        "bytes_sent": migrated.bytes_sent,
        "copied": migrated.copied,
    })
}

fn lines_of_dry_run(migrated: &Migrated, options: &Options) -> Vec<String> {
    let mut lines = Vec::new();
    for path in &migrated.copied {
        lines.push(format!("would copy {}", path.display()));
    }
    let how = if options.offline { "offline" } else { "live" };
    let state = if migrated.is_running {
        "run"
    } else {
        "stay stopped"
    };
    lines.push(format!(
        "{} can move to {}, {how}, and would {state} there; nothing was changed",
        migrated.name, options.host
    ));
    lines
}

fn lines(migrated: &Migrated, host: &str) -> Vec<String> {
    let state = if migrated.is_running {
        "runs there"
    } else {
        "is stopped there"
    };
    let mut lines = vec![format!(
        "{} has moved to {host}, and {state}",
        migrated.name
    )];
    lines.push(format!("  {}", describe_transfer(migrated)));
    for path in &migrated.copied {
        lines.push(format!("  copied {}, which stays here too", path.display()));
    }
    if let Some(folder) = &migrated.snapshots {
        lines.push(format!("  {}", snapshots_stay(folder)));
    }
    lines
}

fn describe_transfer(migrated: &Migrated) -> String {
    if migrated.was_settled {
        return "that settles an earlier migration, which had no known outcome".to_owned();
    }
    let sent = BinaryBytes(migrated.bytes_sent);
    let downtime = match migrated.downtime {
        Some(Downtime::About(time)) => time.as_millis().to_string(),
        Some(Downtime::AtLeast(time)) => format!("at least {}", time.as_millis()),
        None => return format!("sent {sent}"),
    };
    format!("sent {sent}, with a downtime of {downtime} ms")
}
