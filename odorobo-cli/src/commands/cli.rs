//! The command line of `ch-odorobo`, and which module each command goes to.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest;

use super::{
    apply, check, connect, console, cp, doctor, ended, exec, generate, hold, import, info, init,
    inventory, list, logs, migrate, monitor, plan, receive, reclaim, restart, rm, run, seed,
    snapshot, ssh, ssh_config, ssh_proxy, stats, stop, sync, trial, wait,
};
use crate::output;

/// Manage Cloud Hypervisor VMs that Odorobo manifests describe
#[derive(Parser)]
#[command(name = "ch-odorobo", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
VM is a name, an id or a manifest's path.

Exit codes: 0 success; 1 failure or invalid input; 2 wrong usage; 3 a change is pending (apply, sync).
exec and ssh return the exit code of the command in the guest.

Environment: ODOROBO_VMM, ODOROBO_STATE_DIR, ODOROBO_RUNTIME_DIR, ODOROBO_LOG_DIR.";

// With `defer`, clap builds the arguments of only the command that is run.
#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Write a starter manifest
    Init(init::Args),
    /// Validate manifests and their cloud-init payloads
    Check(check::Args),
    /// Print the manifest's JSON Schema
    Schema,
    /// Show the VMM's command line, and change nothing
    Plan(plan::Args),
    /// Write a manifest's cloud-init seed as an image
    Seed(seed::Args),
    /// Test a manifest by booting a throwaway copy of its VM, and optionally run a command in it
    Try(trial::Args),
    /// Start a VM
    Run(run::Args),
    /// List this host's VMs
    List(list::Args),
    /// Show a VM's status and details
    Info(info::Args),
    /// Show a guest's console, its VMM's output or its events
    Logs(logs::Args),
    /// Show the VMs' use of CPU, memory, disks and networks
    Stats(stats::Args),
    /// Bring a VM up to date with its manifest, and say what is still pending
    Apply(apply::Args),
    /// Make this host match a folder of manifests
    Sync(sync::Args),
    /// Shut a VM down
    Stop(stop::Args),
    /// Shut a VM down, and start it from its manifest
    Restart(restart::Args),
    /// Remove a stopped VM from this host, and keep its disks
    Rm(rm::Args),
    /// Create, list, restore and delete snapshots of a VM
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Move a VM to another host, over ssh
    Migrate(migrate::Args),
    /// Let a VM that has migrated away start on this host again
    Reclaim(reclaim::Args),
    /// Wait until a guest is ready
    Wait(wait::Args),
    /// Run a command in a guest, through its agent
    Exec(exec::Args),
    /// Log in to a guest over vsock
    Ssh(ssh::Args),
    /// Copy files to or from a guest, through its agent
    Cp(cp::Args),
    /// Print an OpenSSH configuration that lets ssh, scp and rsync reach guests
    SshConfig(ssh_config::Args),
    /// Print an Ansible inventory of this host's VMs
    Inventory(inventory::Args),
    /// Connect to a guest's sshd, as the ProxyCommand that ssh-config prints
    #[command(hide = true)]
    SshProxy(ssh_proxy::Args),
    /// Connect standard input and output to a guest's vsock port
    Connect(connect::Args),
    /// Attach to a guest's serial console
    Console(console::Args),
    /// Translate another hypervisor's guest into a manifest
    #[command(subcommand)]
    Import(import::Source),
    /// Check this host, or say why a VM has ended or its user-data did not apply
    Doctor(doctor::Args),
    /// Run the monitor that keeps a VM's logs
    #[command(hide = true)]
    Monitor(monitor::Args),
    /// Freeze or pause a guest for a copy, and release it afterwards
    #[command(hide = true)]
    Hold(hold::Args),
    /// Run the target's end of a migration
    #[command(hide = true)]
    Receive,
    /// Record how the VMM of a systemd unit has ended
    #[command(hide = true)]
    Ended(ended::Args),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Generate(generate::Args),
}

/// The `main` of `ch-odorobo`.
#[expect(clippy::disallowed_methods, reason = "this is the top of the program")]
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    output::exit_code(run(command, &Environment::read()))
}

fn run(command: Command, env: &Environment) -> Result<ExitCode> {
    match command {
        Command::Init(args) => args.run(env),
        Command::Check(args) => args.run(env),
        Command::Plan(args) => args.run(env),
        Command::Seed(args) => args.run(env),
        Command::Try(args) => args.run(env),
        Command::Run(args) => args.run(env),
        Command::List(args) => args.run(env),
        Command::Info(args) => args.run(env),
        Command::Logs(args) => args.run(env),
        Command::Stats(args) => args.run(env),
        Command::Apply(args) => args.run(env),
        Command::Sync(args) => args.run(env),
        Command::Stop(args) => args.run(env),
        Command::Restart(args) => args.run(env),
        Command::Rm(args) => args.run(env),
        Command::Snapshot(command) => command.run(env),
        Command::Migrate(args) => args.run(env),
        Command::Reclaim(args) => args.run(env),
        Command::Hold(args) => args.run(env),
        Command::Receive => receive::run(env),
        Command::Wait(args) => args.run(env),
        Command::Exec(args) => args.run(env),
        Command::Ssh(args) => args.run(env),
        Command::Cp(args) => args.run(env),
        Command::SshConfig(args) => args.run(env),
        Command::Inventory(args) => args.run(env),
        Command::SshProxy(args) => args.run(env),
        Command::Connect(args) => args.run(env),
        Command::Console(args) => args.run(env),
        Command::Doctor(args) => args.run(env),
        Command::Import(import::Source::Proxmox(args)) => args.run(env),
        Command::Monitor(args) => args.run(),
        Command::Ended(args) => args.run(env),
        Command::Generate(args) => args.run(Cli::command),
        Command::Schema => {
            output::json(&manifest::schema())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
