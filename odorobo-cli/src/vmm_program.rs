//! Finds the real VMM's program, and tells it from a front end.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use odorobo_host::env::{Environment, FRONT_END_DEPTH};
use odorobo_host::files;
use odorobo_host::sys::FRONT_END_NOTE;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::release::Release;

/// Where our Debian package has dpkg put the distribution's VMM.
const DIVERTED: &str = "/usr/libexec/odorobo/vmm/cloud-hypervisor";

/// After this many hand-overs, a wrapper script must be leading back to a front end.
const MAX_DEPTH: u32 = 8;

const NAME_THE_VMM: &str = "set ODOROBO_VMM to the path of Cloud Hypervisor itself";

/// A program that is run as `cloud-hypervisor`.
pub struct VmmProgram {
    pub path: PathBuf,
    /// How many front ends have handed over before this process.
    depth: u32,
}

impl VmmProgram {
    pub fn at(path: PathBuf, env: &Environment) -> Self {
        Self {
            path,
            depth: env.front_end_depth,
        }
    }

    /// The VMM that `ODOROBO_VMM` names, or else the first one that is installed.
    pub fn find(env: &Environment) -> Result<Self> {
        if env.front_end_depth >= MAX_DEPTH {
            let message = "the program that was taken for the VMM starts a front end again";
            return Err(Error::host(message).fix(NAME_THE_VMM));
        }
        let path = match &env.vmm {
            Some(named) => check_named(named)?,
            None => find_installed(env)?,
        };
        Ok(Self::at(path, env))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0("cloud-hypervisor");
        command.env(FRONT_END_DEPTH, self.depth.saturating_add(1).to_string());
        command
    }

    /// Runs it with one flag, such as `--version`, and returns what it prints.
    pub fn ask(&self, flag: &str) -> Result<Output> {
        self.command()
            .arg(flag)
            .output()
            .map_err(|error| self.cannot_run(error))
    }

    /// For `--version` it prints something like `cloud-hypervisor v53.0`. This is the second word.
    pub fn version(&self) -> Result<String> {
        let output = self.ask("--version")?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text
            .split_whitespace()
            .nth(1)
            .unwrap_or_default()
            .to_owned())
    }

    pub fn cannot_run(&self, cause: io::Error) -> Error {
        Error::host(format!("cannot run {}: {cause}", self.path.display()))
            .fix("install a Cloud Hypervisor built for this machine")
            .caused_by(cause)
    }
}

pub fn is_front_end(program: &Path) -> bool {
    let mut first_page = [0; 4096];
    let read = File::open(program).and_then(|file| file.read_at(&mut first_page, 0));
    read.is_ok() && FRONT_END_NOTE.is_in(&first_page)
}

fn check_named(named: &Path) -> Result<PathBuf> {
    // A bare name means a file in the current folder, and must not be looked up on PATH.
    let path = Path::new(".").join(named);
    let refusal = |what: &str| {
        Error::host(format!(
            "ODOROBO_VMM names {}, which is {what}",
            path.display()
        ))
        .fix(NAME_THE_VMM)
    };
    if !files::is_executable(&path) {
        return Err(refusal("not a program"));
    }
    if is_front_end(&path) {
        return Err(refusal("a front end"));
    }
    Ok(path)
}

fn find_installed(env: &Environment) -> Result<PathBuf> {
    if let Some(path) = env
        .programs("cloud-hypervisor")
        .find(|path| !is_front_end(path))
    {
        return Ok(path);
    }
    if files::is_executable(Path::new(DIVERTED)) {
        return Ok(DIVERTED.into());
    }
    let message =
        "Cloud Hypervisor is not installed: this is only its front end, and PATH has no other";
    let fix = format!(
        "install {} or later, from your distribution or as a release binary from \
         cloudhypervisor.org, later on PATH; or set ODOROBO_VMM to its path",
        Release::OLDEST_SUPPORTED
    );
    Err(Error::host(message).fix(fix))
}
