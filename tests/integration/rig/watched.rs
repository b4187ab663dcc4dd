//! Finds a VM's VMM and its monitor, and uses its console.

use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::host::Host;
use super::process_tree::children_of_thread;
use super::wait::{eventually, wait_limit};

/// A VMM or a monitor that a test has started through our programs.
#[derive(Clone, Copy)]
pub struct Watched(pub Pid);

impl Watched {
    pub fn signal(self, signal: Signal) {
        kill_process(self.0, signal).unwrap();
    }

    /// The value of a line of `/proc/PID/status`, unless the process is gone.
    pub fn status(self, key: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        let mut lines = status.lines().filter_map(|line| line.split_once(':'));
        Some(lines.find(|(name, _)| *name == key)?.1.trim().to_owned())
    }

    /// Sends SIGSTOP, and waits until the process has stopped.
    pub fn freeze(self) {
        self.signal(Signal::STOP);
        eventually("the process has stopped", || {
            self.status("State").unwrap().starts_with('T')
        });
    }

    /// Whether the process has been sent this signal, and has not yet acted on it.
    pub fn has_pending(self, signal: Signal) -> bool {
        let Some(mask) = self.status("ShdPnd") else {
            return false;
        };
        let bit = 1 << (signal.as_raw() - 1);
        u64::from_str_radix(&mask, 16).unwrap() & bit != 0
    }

    pub fn has_ended(self) -> bool {
        self.status("State")
            .is_none_or(|state| state.starts_with('Z'))
    }

    #[track_caller]
    pub fn await_end(self) {
        eventually("the process has ended", || self.has_ended());
    }
}

impl Host {
    #[track_caller]
    pub fn vmm_of(&self, vm: &str) -> Watched {
        let pid = self.observed(vm)["pid"].as_i64().unwrap();
        Watched(Pid::from_raw(pid.try_into().unwrap()).unwrap())
    }

    /// Finds the VM's monitor, which is either the VMM's parent or its child.
    #[track_caller]
    pub fn monitor_of(&self, vm: &str) -> Watched {
        let vmm = self.vmm_of(vm);
        let mut relatives = children_of_thread(vmm.0, vmm.0);
        let parent = vmm.status("PPid").unwrap().parse().unwrap();
        if let Some(parent) = Pid::from_raw(parent) {
            relatives.push(parent);
        }
        let is_monitor = |process: &Watched| process.status("Name").unwrap() == "odorobo-monitor";
        relatives.into_iter().map(Watched).find(is_monitor).unwrap()
    }

    pub fn vm_folder(&self, vm: &str) -> PathBuf {
        self.socket(vm, "api").parent().unwrap().to_owned()
    }

    /// Connects to `console.sock` as another program would, and types.
    #[track_caller]
    pub fn type_at_console(&self, vm: &str, typed: impl AsRef<[u8]>) -> UnixStream {
        let mut console = UnixStream::connect(self.socket(vm, "console")).unwrap();
        console.set_read_timeout(Some(wait_limit())).unwrap();
        console.write_all(typed.as_ref()).unwrap();
        console
    }

    /// Waits until the console's log has this text.
    #[track_caller]
    pub fn await_logged(&self, vm: &str, text: &str) {
        eventually(&format!("the console's log has {text:?}"), || {
            self.cli("logs").arg(vm).run().text().contains(text)
        });
    }

    /// Waits until the VM has ended, and returns its `last_exit`.
    #[track_caller]
    pub fn await_exit(&self, vm: &str) -> Value {
        eventually("the VM has ended", || {
            self.observed(vm)["status"] == "stopped"
        });
        self.observed(vm)["last_exit"].clone()
    }
}
