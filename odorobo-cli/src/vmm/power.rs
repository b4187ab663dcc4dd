//! Shuts guests down and reboots them, gracefully unless force is asked for.

use std::time::Duration;

use odorobo_host::api::ApiError;
use odorobo_host::stream;
use odorobo_host::stream::Deadline;
use odorobo_model::config::Flags;
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::Arch;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{Machine, Vmm};
use crate::guest::agent::Agent;
use crate::output::Progress;

/// A guest that is still booting misses a request to shut down, so it is asked again.
const ASK_EVERY: Duration = Duration::from_secs(10);

/// A VMM's process, which this handle keeps from being mistaken for another.
struct Process(std::os::fd::OwnedFd);

impl Process {
    /// The process that listens on the API socket. It need not be answering.
    fn of(machine: &Machine) -> Option<Self> {
        let stream = stream::connect_now(machine.record.sockets.api.as_ref()?).ok()?;
        let pid = rustix::net::sockopt::socket_peercred(&stream).ok()?.pid;
        // An inherited socket was made by some other process, which is not ours to end.
        let inherited = machine.stock_flags().option("--api-socket", "fd").is_some();
        pidfd_open(pid, PidfdFlags::empty())
            .ok()
            .filter(|_| !inherited)
            .map(Self)
    }

    fn ends_within(&self, seconds: i64) -> bool {
        poll(
            &mut [PollFd::new(&self.0, PollFlags::IN)],
            Some(&Timespec {
                tv_sec: seconds,
                tv_nsec: 0,
            }),
        ) == Ok(1)
    }
}

impl Machine {
    /// Those of the last start, from its manifest and its command line.
    fn stock_flags(&self) -> Flags {
        let vmm_args = self.record.manifest["desired"]["vmm_args"].clone();
        let words = [
            serde_json::from_value(vmm_args).unwrap_or_default(),
            self.record.flags.clone(),
        ]
        .concat();
        Flags::parse(&words, "/".as_ref()).unwrap_or_default()
    }

    fn order(&self, endpoint: &str, deadline: Deadline) -> Result<()> {
        match self.api(deadline)?.put(endpoint, None) {
            // The VMM ended before it could answer.
            Err(ApiError::Down) => Ok(()),
            outcome => outcome.cannot(format_args!("send {endpoint} to {}", self.name())),
        }
    }

    fn ask_agent(&self, mode: &str, deadline: Deadline) -> Result<()> {
        Agent::of(self)?.shut_down(mode, deadline.within(10))
    }

    /// Waits until there is no guest. The VMM may then have ended, or not.
    fn shut_down_guest(&self, deadline: Deadline) -> Result<()> {
        let (mut progress, mut next_request) = (Progress::new(), Deadline::after(Duration::ZERO));
        while !deadline.has_passed() {
            let vmm = self.vmm(deadline.max(Deadline::after(Duration::from_secs(1))))?;
            match vmm.state() {
                _ if matches!(vmm, Vmm::Starting) => {}
                _ if !vmm.has_guest() => return Ok(()),
                Some("Paused") => self.order("vm.resume", deadline)?,
                _ if next_request.has_passed() => {
                    if self.ask_agent("powerdown", deadline).is_err() {
                        self.press_power_button()?;
                    }
                    next_request = Deadline::after(ASK_EVERY);
                }
                _ => {}
            }
            progress.show(&format!("waiting for {} to shut down", self.name()));
            deadline.pause(50);
        }
        Err(Error::invalid(format!(
            "{} did not shut down in time, and is still running",
            self.name()
        )))
    }

    fn press_power_button(&self) -> Result<()> {
        if !Arch::HOST.has_power_button() {
            return match self.record.agent_port {
                Some(_) => Ok(()),
                None => Err(Error::invalid(format!(
                    "{} has no agent, and on riscv64 the power button crashes the VMM",
                    self.name()
                ))
                .fix("shut it down from inside, or use --force; `vsock.agent` makes `stop` work")),
            };
        }
        // It fails when the guest has just gone, which the next look shows.
        let _ = self.order("vm.power-button", Deadline::after(Duration::from_secs(3)));
        Ok(())
    }

    /// Shuts the guest down, and waits until its VMM is gone, disk locks and all.
    pub fn stop(&self, deadline: Deadline) -> Result<()> {
        let process = Process::of(self);
        self.shut_down_guest(deadline).map_err(|error| {
            error.fix("allow more with --timeout, or cut its power with --force")
        })?;
        if self.is_running()? {
            // A VMM that is ending by itself may refuse this.
            let _ = self.order("vmm.shutdown", Deadline::after(Duration::from_secs(10)));
        }
        self.await_end(process.as_ref())
    }

    /// Ends the VMM at once, even one that is stuck.
    pub fn kill(&self) -> Result<()> {
        let (deadline, mut process) = (Deadline::after(Duration::from_secs(5)), Process::of(self));
        // It may be starting.
        while process.is_none() && self.is_running()? && deadline.pause(20) {
            process = Process::of(self);
        }
        match &process {
            // SIGTERM lets it flush what it has cached of its disks.
            Some(process) => {
                let ends = |signal| {
                    pidfd_send_signal(&process.0, signal).is_err() || process.ends_within(3)
                };
                let _ = ends(Signal::TERM) || ends(Signal::KILL);
            }
            None => self.order("vmm.shutdown", Deadline::after(Duration::from_secs(5)))?,
        }
        self.await_end(process.as_ref())
    }

    fn await_end(&self, process: Option<&Process>) -> Result<()> {
        // With its process gone, a held lease is a new start's.
        if process.is_some_and(|process| process.ends_within(30)) {
            return Ok(());
        }
        let deadline = Deadline::after(Duration::from_secs(if process.is_some() { 0 } else { 30 }));
        while self.is_running()? {
            if !deadline.pause(20) {
                return Err(
                    Error::invalid(format!("the VMM of {} has not ended", self.name()))
                        .fix("use --force, or kill its process"),
                );
            }
        }
        Ok(())
    }

    /// Resets the guest without telling it.
    pub fn reset(&self, deadline: Deadline) -> Result<()> {
        self.order("vm.reboot", deadline)
    }

    /// Has the guest reboot itself. The error says why that is not possible.
    pub fn reboot(&self, deadline: Deadline) -> Result<()> {
        if self.vmm(deadline)?.state() == Some("Paused") {
            return Err(Error::invalid("it is paused"));
        }
        // On riscv64 a reboot from inside ends the VMM.
        let by_agent = match Arch::HOST {
            Arch::Riscv64 => Err(Error::invalid(
                "on riscv64 a guest's own reboot ends the VMM",
            )),
            _ => self.ask_agent("reboot", deadline),
        };
        let Err(no_agent) = by_agent else {
            return Ok(());
        };
        if !self.stock_flags().has("--no-shutdown") {
            return Err(Error::invalid(format!(
                "{}, and without --no-shutdown a power-off would end it",
                no_agent.cause()
            )));
        }
        self.shut_down_guest(deadline)?;
        self.order("vm.boot", Deadline::after(Duration::from_secs(60)))
    }
}
