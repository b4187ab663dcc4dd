//! The command line, with a module for each command.

mod apply;
mod check;
mod connect;
mod console;
mod doctor;
mod exec;
mod generate;
mod import;
mod info;
mod init;
mod list;
mod plan;
mod rm;
mod run;
mod seed;
mod ssh;
mod stop;
mod wait;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::launch;
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest;
use odorobo_model::plan::Request;

/// Manage Cloud Hypervisor VMs that Odorobo manifests describe
#[derive(clap::Parser)]
#[command(name = "ch-odorobo", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
VM is a name, an id or a manifest's path.

Exit codes: 0 success; 1 failure or invalid input; 2 wrong usage; 3 a change is pending (apply).
exec and ssh return the guest's.

Environment: ODOROBO_VMM, ODOROBO_STATE_DIR, ODOROBO_RUNTIME_DIR.";

#[derive(clap::Subcommand)]
enum Command {
    /// Write a starter manifest
    Init(init::Args),
    /// Validate manifests and their payloads
    Check(check::Args),
    /// Print the manifest's JSON Schema
    Schema,
    /// Show the VMM's command line, and change nothing
    Plan(plan::Args),
    /// Write a manifest's cloud-init seed as an image
    Seed(seed::Args),
    /// Start a VM
    Run(run::Args),
    /// List this host's VMs
    List(list::Args),
    /// Show a VM
    Info(info::Args),
    /// Bring a VM's seed up to date with its manifest
    Apply(apply::Args),
    /// Shut a VM down
    Stop(stop::Args),
    /// Release all that a stopped VM has on this host, but for its disks
    Rm(rm::Args),
    /// Wait until a guest is ready
    Wait(wait::Args),
    /// Run a command in a guest, through its agent
    Exec(exec::Args),
    /// Log in to a guest over vsock
    Ssh(ssh::Args),
    /// Join standard input and output to a guest's vsock port
    Connect(connect::Args),
    /// Attach to a guest's serial console
    Console(console::Args),
    /// Translate another hypervisor's guest into a manifest
    #[command(subcommand)]
    Import(import::Source),
    /// Check this host, or say why a VM's user-data did not apply
    Doctor(doctor::Args),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Generate(generate::Args),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
        match self.command {
            Command::Init(args) => done(args.run()),
            Command::Check(args) => args.run(),
            Command::Schema => done(crate::output::json(&manifest::schema())),
            Command::Plan(args) => done(args.run()),
            Command::Seed(args) => done(args.run()),
            Command::Run(args) => done(args.run()),
            Command::List(args) => done(args.run()),
            Command::Info(args) => args.run(),
            Command::Apply(args) => args.run(),
            Command::Stop(args) => done(args.run()),
            Command::Rm(args) => done(args.run()),
            Command::Wait(args) => args.run(),
            Command::Exec(args) => args.run(),
            Command::Ssh(args) => done(args.run()),
            Command::Connect(args) => done(args.run()),
            Command::Console(args) => done(args.run()),
            Command::Import(source) => source.run(),
            Command::Doctor(args) => args.run(),
            Command::Generate(args) => done(args.run()),
        }
    }
}

/// A manifest and the flags beside it, as the front end takes them.
#[derive(clap::Args)]
struct Start {
    /// The manifest, or - for standard input
    file: PathBuf,
    /// Stock flags of the VMM, or --odorobo-incoming
    #[arg(last = true)]
    flags: Vec<OsString>,
}

impl Start {
    fn request(self) -> Result<Request> {
        let mut manifest = OsString::from("--odorobo-manifest=");
        manifest.push(self.file);
        launch::parse_request(std::iter::once(manifest).chain(self.flags))
    }
}

fn succeeds_if(success: bool) -> ExitCode {
    if success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Seconds, or a number with `ms`, `s`, `m` or `h`.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [
        ("ms", 0.001),
        ("s", 1.0),
        ("min", 60.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("", 1.0),
    ];
    let seconds = units.iter().find_map(|(unit, scale)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
    });
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("write a time above zero, such as 90, 90s, 5m or 1h")
}
