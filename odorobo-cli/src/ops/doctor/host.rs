//! Checks what a host needs to run VMs.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use odorobo_host::env::{Dirs, Environment};
use odorobo_host::firmware;
use odorobo_host::registry::Registry;
use odorobo_host::resources::{passt, qemu_img};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::{Firmware, MAX_VSOCK_PATH};
use odorobo_model::values::Arch;
use rustix::fs::Access;

use super::check::Check;
use super::release::check_vmm;
use crate::vmm_program::{VmmProgram, is_front_end};

/// The longest runtime folder in which a VM's vsock socket still fits.
const MAX_RUNTIME_PATH: usize = MAX_VSOCK_PATH - "/vms/01J8ZQ4M7T3V9XKD2B6RN5WC0H/vsock.sock".len();

pub fn check_host(env: &Environment) -> Result<Vec<Check>> {
    let dirs = env.dirs()?;
    let shown = |path: PathBuf| path.display().to_string();
    let mut checks = check_vmm(env);
    checks.extend([
        Check::optional("front end", front_end(env).map(shown)),
        kvm(),
        Check::optional("firmware", find_firmware(&dirs).map(shown)),
        Check::required("state folder", state_folder(&dirs).map(shown)),
        Check::required("runtime folder", runtime_folder(&dirs).map(shown)),
        Check::optional("qemu-img", qemu_img::program(env).map(shown)),
        Check::optional("passt", passt::check_version(env).map(shown)),
    ]);
    Ok(checks)
}

/// The first `cloud-hypervisor` on PATH must be a front end, or a VMM that carries the hook.
fn front_end(env: &Environment) -> Result<PathBuf> {
    let fix = "put the front end first on PATH, or use `ch-odorobo run`";
    let Some(first) = env.programs("cloud-hypervisor").next() else {
        return Err(Error::host("PATH has no cloud-hypervisor").fix(fix));
    };
    if is_front_end(&first) {
        return Ok(first);
    }
    if let Ok(help) = VmmProgram::at(first.clone(), env).ask("--help")
        && String::from_utf8_lossy(&help.stdout).contains("--odorobo-manifest")
    {
        return Ok(first);
    }
    let message = format!(
        "{} is first on PATH, and does not take --odorobo-manifest",
        first.display()
    );
    Err(Error::host(message).fix(fix))
}

fn kvm() -> Check {
    let Err(error) = File::options().read(true).write(true).open("/dev/kvm") else {
        return Check::ok("kvm", "/dev/kvm can be opened");
    };
    let fix = match error.kind() {
        ErrorKind::PermissionDenied => "add this user to the kvm group, and log in again",
        _ => "enable virtualisation in the machine's firmware, and load the kvm module",
    };
    Check::error("kvm", format!("cannot open /dev/kvm: {error}"), fix)
}

fn find_firmware(dirs: &Dirs) -> Result<PathBuf> {
    match firmware::find(dirs, Arch::HOST) {
        Firmware::Found(path) => Ok(path),
        Firmware::Missing { error, .. } => Err(error),
    }
}

fn state_folder(dirs: &Dirs) -> Result<PathBuf> {
    check_writable(&dirs.state, "ODOROBO_STATE_DIR")?;
    Registry::open(dirs)?;
    Ok(dirs.state.clone())
}

fn runtime_folder(dirs: &Dirs) -> Result<PathBuf> {
    if dirs.runtime.as_os_str().len() > MAX_RUNTIME_PATH {
        return Err(Error::host(format!(
            "{} is too long for socket paths",
            dirs.runtime.display()
        ))
        .fix(format!(
            "set ODOROBO_RUNTIME_DIR to {MAX_RUNTIME_PATH} bytes or fewer"
        )));
    }
    check_writable(&dirs.runtime, "ODOROBO_RUNTIME_DIR")?;
    Ok(dirs.runtime.clone())
}

/// A folder that is absent is fine if it can be made.
fn check_writable(path: &Path, variable: &str) -> Result<()> {
    let existing = path
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(path);
    // The `.` makes this fail for a file.
    rustix::fs::access(existing.join("."), Access::WRITE_OK)
        .cannot_at("write in", existing)
        .map_err(|error| error.fix(format!("set {variable} to a folder of your own")))
}
