//! Finds the real VMM and becomes it. Both programs use this.

use std::convert::Infallible;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use odorobo_host::env::Environment;
use odorobo_host::launch;
use odorobo_host::sys::FRONT_END_NOTE;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::plan::Request;

/// Where our Debian package has dpkg put the distribution's VMM.
const DIVERTED: &str = "/usr/libexec/odorobo/vmm/cloud-hypervisor";

/// Counts hand-overs, to catch a wrapper script that leads back to a front end.
const DEPTH: &str = "ODOROBO_FRONT_END_DEPTH";

pub fn is_front_end(program: &Path) -> bool {
    let mut page = [0; 4096];
    File::open(program)
        .and_then(|file| file.read_at(&mut page, 0))
        .is_ok()
        && FRONT_END_NOTE.is_in(&page)
}

fn depth() -> u32 {
    std::env::var(DEPTH)
        .ok()
        .and_then(|depth| depth.parse().ok())
        .unwrap_or(0)
}

pub fn find_vmm() -> Result<PathBuf> {
    let name_it = "set ODOROBO_VMM to the path of Cloud Hypervisor itself";
    if depth() >= 8 {
        return Err(Error::invalid(
            "the program that was taken for the VMM starts a front end again",
        )
        .fix(name_it));
    }
    let Some(named) = Environment::read().vmm else {
        let diverted =
            Some(PathBuf::from(DIVERTED)).filter(|path| odorobo_host::files::is_executable(path));
        let found = Environment::read()
            .programs("cloud-hypervisor")
            .find(|path| !is_front_end(path))
            .or(diverted);
        return found.ok_or_else(|| {
            Error::invalid("Cloud Hypervisor is not installed: this is only its front end, and PATH has no other").fix(
                "install v52 or later, from your distribution or as a release binary from cloudhypervisor.org, \
                 later on PATH; or set ODOROBO_VMM to its path",
            )
        });
    };
    let named = Path::new(".").join(named);
    match (
        odorobo_host::files::is_executable(&named),
        is_front_end(&named),
    ) {
        (false, _) => Err(Error::invalid(format!(
            "ODOROBO_VMM names {}, which is not a program",
            named.display()
        ))
        .fix(name_it)),
        (_, true) => Err(Error::invalid(format!(
            "ODOROBO_VMM names {}, which is a front end",
            named.display()
        ))
        .fix(name_it)),
        _ => Ok(named),
    }
}

pub fn command(vmm: &Path) -> Command {
    let mut command = Command::new(vmm);
    command
        .arg0("cloud-hypervisor")
        .env(DEPTH, (depth() + 1).to_string());
    command
}

pub fn cannot_run(vmm: &Path, error: &std::io::Error) -> Error {
    Error::invalid(format!("cannot run {}: {error}", vmm.display()))
        .fix("install a Cloud Hypervisor built for this machine")
}

/// Prepares the VM, and replaces this process with its VMM.
pub fn start(request: &Request) -> Result<Infallible> {
    let vmm = find_vmm()?;
    let launch = launch::prepare(request, launch::at_terminal())?.create_vm_later()?;
    let error = command(&vmm).args(&launch.arguments).exec();
    launch.undo();
    Err(cannot_run(&vmm, &error))
}
