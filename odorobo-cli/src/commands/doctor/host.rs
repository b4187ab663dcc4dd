//! What a host needs to run VMs. What only some VMs need is a warning when absent.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use odorobo_host::env::Environment;
use odorobo_host::firmware;
use odorobo_host::registry::Registry;
use odorobo_host::resources::{disk, passt};
use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::Arch;

use super::{Check, Verdict, fault};
use crate::hand_over;

pub(super) fn checks() -> Result<Vec<Check>> {
    let dirs = Environment::read().dirs()?;
    let shown = |path: PathBuf| path.display().to_string();
    let version = vmm_version();
    let mut checks = vec![
        Check::new("vmm", Verdict::Error, version.clone().map(|(_, text)| text)),
        Check::new("front end", Verdict::Warning, front_end()),
        Check::new("kvm", Verdict::Error, kvm()),
        Check::new(
            "firmware",
            Verdict::Warning,
            firmware::find(&dirs, Arch::HOST)
                .map(shown)
                .map_err(|(_, error)| error),
        ),
        Check::new(
            "state folder",
            Verdict::Error,
            folder(&dirs.state, "ODOROBO_STATE_DIR")
                .and_then(|found| Registry::open(&dirs).map(|_| found)),
        ),
        Check::new(
            "runtime folder",
            Verdict::Error,
            runtime_folder(&dirs.runtime),
        ),
        Check::new("qemu-img", Verdict::Warning, disk::qemu_img().map(shown)),
        Check::new("passt", Verdict::Warning, passt::check_version().map(shown)),
    ];
    if matches!(version, Ok((52, _))) {
        let half_close = fault(
            "v52 does not pass a half-close on, so `connect` can lose replies",
            "upgrade to v53",
        );
        checks.push(Check::new("vsock", Verdict::Warning, half_close));
    }
    Ok(checks)
}

fn vmm_version() -> Result<(u32, String)> {
    let vmm = hand_over::find_vmm()?;
    let output = hand_over::command(&vmm)
        .arg("--version")
        .output()
        .map_err(|error| hand_over::cannot_run(&vmm, &error))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.split_whitespace().nth(1).unwrap_or_default();
    let major = version
        .trim_start_matches('v')
        .split(['.', '-'])
        .next()
        .and_then(|major| major.parse().ok());
    match major {
        Some(major @ 52..) => Ok((major, format!("{} is {version}", vmm.display()))),
        Some(_) => fault(
            format!("{} is {version}", vmm.display()),
            "install v52 or later",
        ),
        None => fault(
            format!("{} does not tell its version", vmm.display()),
            "set ODOROBO_VMM to Cloud Hypervisor v52 or later",
        ),
    }
}

fn front_end() -> Result<String> {
    let fix = "put the front end first on PATH, or use `ch-odorobo run`";
    let Some(first) = Environment::read().programs("cloud-hypervisor").next() else {
        return fault("PATH has no cloud-hypervisor", fix);
    };
    let carries_hook = || {
        let help = hand_over::command(&first).arg("--help").output();
        help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--odorobo-manifest"))
    };
    if hand_over::is_front_end(&first) || carries_hook() {
        return Ok(first.display().to_string());
    }
    fault(
        format!(
            "{} is first on PATH, and does not take --odorobo-manifest",
            first.display()
        ),
        fix,
    )
}

fn kvm() -> Result<String> {
    let Err(error) = File::options().read(true).write(true).open("/dev/kvm") else {
        return Ok("/dev/kvm can be opened".into());
    };
    let fix = match error.kind() {
        ErrorKind::PermissionDenied => "add this user to the kvm group, and log in again",
        _ => "enable virtualisation in the machine's firmware, and load the kvm module",
    };
    fault(format!("cannot open /dev/kvm: {error}"), fix)
}

/// A folder that is absent is fine where it can be made.
fn folder(path: &Path, variable: &str) -> Result<String> {
    let existing = path
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(path);
    let writable = rustix::fs::access(existing.join("."), rustix::fs::Access::WRITE_OK)
        .cannot_at("write in", existing);
    writable.map_err(|error| error.fix(format!("set {variable} to a folder of your own")))?;
    Ok(path.display().to_string())
}

fn runtime_folder(path: &Path) -> Result<String> {
    const LONGEST: usize = 96 - "/vms/01J8ZQ4M7T3V9XKD2B6RN5WC0H/vsock.sock".len();
    if path.as_os_str().len() > LONGEST {
        return fault(
            format!("{} is too long for socket paths", path.display()),
            format!("set ODOROBO_RUNTIME_DIR to {LONGEST} bytes or fewer"),
        );
    }
    folder(path, "ODOROBO_RUNTIME_DIR")
}
