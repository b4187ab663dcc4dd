//! The arguments of `snapshot`'s four commands.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use odorobo_model::values::SnapshotName;
use serde_json::json;

use super::text;
use crate::commands::shared::{AdoptFlag, find, parse_duration};
use crate::ops::snapshot::{self, CreateOptions, RestoreOptions, StorageCommand};
use crate::output;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Save all of a VM's writable disks as they are at one instant
    Create(CreateArgs),
    /// List a VM's snapshots
    List(VmArgs),
    /// Roll a stopped VM's disks back to a snapshot, and discard their current contents
    #[command(alias = "rollback")]
    Restore(RestoreArgs),
    /// Delete a snapshot
    #[command(alias = "delete")]
    Rm(RmArgs),
}

#[derive(clap::Args)]
pub struct VmArgs {
    /// A name, an id or a manifest's path
    vm: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

#[derive(clap::Args)]
pub struct CreateArgs {
    #[command(flatten)]
    vm: VmArgs,
    /// The snapshot's name. The default is the current time, in UTC
    name: Option<SnapshotName>,
    /// Also save the running guest's memory
    #[arg(long)]
    memory: bool,
    /// Write a self-contained backup to this new folder. Restoring it needs no base image
    #[arg(long, value_name = "FOLDER")]
    to: Option<PathBuf>,
    /// A shell command that snapshots the VM's block devices on their storage. It runs while the
    /// guest is frozen
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    #[command(flatten)]
    timeout: TimeoutFlag,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    vm: VmArgs,
    /// A snapshot's name, or a backup's folder
    #[arg(value_name = "NAME|FOLDER")]
    source: PathBuf,
    /// Restore only the disks and not the saved memory, so that the VM stays stopped
    #[arg(long)]
    disks_only: bool,
    /// A shell command that rolls the VM's block devices back on their storage
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    #[command(flatten)]
    timeout: TimeoutFlag,
}

#[derive(clap::Args)]
struct TimeoutFlag {
    /// How long the --exec command may take
    #[arg(long, default_value = "5m", value_parser = parse_duration, requires = "exec")]
    timeout: Duration,
}

#[derive(clap::Args)]
pub struct RmArgs {
    #[command(flatten)]
    vm: VmArgs,
    /// The snapshot's name
    name: SnapshotName,
}

impl Command {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        match self {
            Self::Create(args) => create(args, env)?,
            Self::List(args) => list(&args, env)?,
            Self::Restore(args) => restore(args, env)?,
            Self::Rm(args) => remove(&args, env)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl TimeoutFlag {
    /// The command of `--exec`, if there is one, with this timeout.
    fn storage_command(&self, line: Option<String>) -> Option<StorageCommand> {
        Some(StorageCommand {
            line: line?,
            timeout: self.timeout,
        })
    }
}

fn create(args: CreateArgs, env: &Environment) -> Result<()> {
    let vm = args.vm.adopt.naming(&args.vm.vm);
    let machine = find(vm, env)?;
    let options = CreateOptions {
        name: args.name,
        with_memory: args.memory,
        to: args.to,
        exec: args.timeout.storage_command(args.exec),
    };
    let created = output::with_copy_bar(|meter| {
        snapshot::create(&machine, &options, &output::diagnostics, meter, env)
    })?;
    if !args.vm.json {
        return output::lines(text::created(&created));
    }
    let mut json = json!(created.summary);
    json["held_ms"] = json!(created.held_for.as_millis());
    json["reflinks"] = json!(created.has_only_reflinks);
    output::json(&json)
}

fn list(args: &VmArgs, env: &Environment) -> Result<()> {
    let vm = args.adopt.naming(&args.vm);
    let summaries = output::with_warnings(|warnings| snapshot::list(vm, env, warnings))?;
    if args.json {
        return output::json(&summaries);
    }
    output::table(&text::rows(&summaries))
}

fn restore(args: RestoreArgs, env: &Environment) -> Result<()> {
    let vm = args.vm.adopt.naming(&args.vm.vm);
    let options = RestoreOptions {
        source: args.source,
        disks_only: args.disks_only,
        exec: args.timeout.storage_command(args.exec),
    };
    let restored = output::with_warnings(|warnings| {
        output::with_copy_bar(|meter| snapshot::restore(vm, &options, meter, env, warnings))
    })?;
    if !args.vm.json {
        return output::lines(text::restored(&restored));
    }
    let mut json = json!(restored.summary);
    json["restored"] = json!(restored.disks);
    json["running"] = json!(restored.is_running);
    output::json(&json)
}

fn remove(args: &RmArgs, env: &Environment) -> Result<()> {
    let vm = args.vm.adopt.naming(&args.vm.vm);
    let folder = output::with_warnings(|warnings| snapshot::remove(vm, &args.name, env, warnings))?;
    if args.vm.json {
        return output::json(&json!({"name": args.name, "folder": folder}));
    }
    output::line(format!("removed the snapshot {}", args.name))
}
