//! Boots the tiny guest on the real VMM, with and without our front end.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use crate::setup::Bench;
use crate::timing::milliseconds_since;
use crate::tiny_guest;

/// The stock VMM on PATH. If there is none, this prints that a measure is skipped.
pub fn find_or_report_skip() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    for folder in std::env::split_paths(&path) {
        // Our front end is called cloud-hypervisor too, but has no ch-remote beside it.
        if folder.join("ch-remote").exists() {
            return Some(folder.join("cloud-hypervisor"));
        }
    }
    println!("skipped: no VMM is installed");
    None
}

/// The VMM alone, with the devices that our manifests give it, and the file `image` as a ready-made
/// seed.
pub fn by_hand(bench: &Bench, vmm: &Path) -> Command {
    let vmm = vmm.display();
    let runtime = bench.runtime.path().display();
    bench.command(&format!(
        "{vmm} --cpus boot=1 --memory size=64M --kernel tiny.elf --console off
         --api-socket path={runtime}/api
         --disk path=image,image_type=raw,readonly=on,sparse=off
         --vsock cid=3,socket={runtime}/vsock"
    ))
}

pub fn through_front_end(bench: &Bench, vmm: &Path, manifest: &str) -> Command {
    let mut command = bench.command(&format!("cloud-hypervisor --odorobo-manifest {manifest}"));
    command.env("ODOROBO_VMM", vmm);
    command
}

pub struct RunningVmm {
    pub process: Child,
    /// The milliseconds from the spawn to the guest's first byte.
    pub boot_time: f64,
}

impl RunningVmm {
    /// Starts a VMM, and waits for the guest's first byte.
    pub fn boot(mut command: Command) -> Self {
        let start = Instant::now();
        command.args(["--serial", "tty"]).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let serial = process.stdout.as_mut().unwrap();
        let mut first_byte = [0];
        serial.read_exact(&mut first_byte).unwrap();
        let boot_time = milliseconds_since(start);
        assert_eq!(first_byte, [tiny_guest::GREETING]);
        Self { process, boot_time }
    }

    /// Ends the VMM with SIGTERM, so that it removes its sockets.
    pub fn stop(mut self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        self.process.wait().unwrap();
    }
}
