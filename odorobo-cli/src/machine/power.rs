//! Shuts down, kills, resets and reboots guests.

use odorobo_host::api::{Action, ApiError};
use odorobo_host::deadline::Deadline;
use odorobo_host::registry::Fence;
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Context, Error, ErrorKind, Result};
use odorobo_model::release::Behaviour;
use odorobo_model::values::Arch;

use super::handle::{Machine, Vmm};
use super::process::VmmProcesses;
use super::waiting::Progress;
use crate::guest::protocol::ShutdownMode;

/// A guest that is still booting misses a request to shut down, so it is asked again this often.
const ASK_AGAIN_SECONDS: u64 = 10;

impl Machine {
    /// Shuts the guest down, and waits until its VMM has ended and let go of its disks.
    pub fn stop(&self, deadline: Deadline, progress: Progress<'_>) -> Result<()> {
        let id = self.record.id;
        // A guest that is migrating to this host stays paused until its source has ended. A
        // graceful shutdown would resume it.
        if let Ok(Some(fence @ Fence::Arriving(_))) = self.registry.fence(id) {
            let fix = "let `migrate` finish there, or run it again; `--force` discards this copy";
            return Err(fence.refusal(id).replace_fix(fix.into()));
        }
        self.await_release(deadline, progress)?;
        let processes = VmmProcesses::to_wait_for(self)?;
        if self.record.launched.resumed
            && matches!(self.vmm(Deadline::in_seconds(3)), Ok(Vmm::Receiving))
        {
            return Err(self.still_receiving());
        }
        // Once this VMM has ended, any that answers belongs to a new start, and is left alone.
        let has_ended = || {
            processes
                .as_ref()
                .is_some_and(|processes| processes.wait_for_end(0))
        };
        self.shut_down_guest(has_ended, deadline, progress)
            .map_err(|error| {
                error.fix("allow more with --timeout, or cut its power with --force")
            })?;
        if self.is_running()? && !has_ended() {
            // A VMM that is ending by itself may refuse this.
            let _ = self.send(Action::EndVmm, Deadline::in_seconds(10));
        }
        self.wait_for_end(processes.as_ref())
    }

    /// Ends the VMM at once, even one that is stuck.
    pub fn kill(&self) -> Result<()> {
        // A start takes the lease a moment before its VMM's process can be found, so wait for that.
        let deadline = Deadline::in_seconds(5);
        let mut processes = VmmProcesses::all_of(self)?;
        while processes.is_none() && self.is_running()? && deadline.pause_ms(20) {
            processes = VmmProcesses::all_of(self)?;
        }
        match &processes {
            Some(processes) => processes.terminate(),
            None if self.is_running()? => self.send(Action::EndVmm, Deadline::in_seconds(5))?,
            None => {}
        }
        self.wait_for_end(processes.as_ref())
    }

    /// Ends a VMM that must write nothing more to its disks, since another host may have them.
    pub fn kill_without_flush(&self) -> Result<()> {
        if let Some(processes) = VmmProcesses::all_of(self)? {
            processes.kill();
        }
        self.kill()
    }

    /// Resets the guest without telling it.
    pub fn reset(&self, deadline: Deadline) -> Result<()> {
        self.send(Action::Reset, deadline)
    }

    /// Reboots the guest gracefully. The error says why that is not possible.
    pub fn reboot(&self, deadline: Deadline, progress: Progress<'_>) -> Result<()> {
        if self.vmm(deadline)?.state() == Some(&VmState::Paused) {
            return Err(Error::guest("it is paused"));
        }
        let Err(agent_error) = self.reboot_through_agent(deadline) else {
            return Ok(());
        };
        // Without an agent, the guest can be powered off and booted again. That works only if the
        // VMM outlives the power-off.
        if let Some(obstacle) = self.obstacle_to_power_cycle() {
            let message = format!("{}, and {obstacle}", agent_error.cause());
            return Err(Error::guest(message).caused_by(agent_error));
        }
        self.shut_down_guest(|| false, deadline, progress)?;
        self.send(Action::Boot, Deadline::in_seconds(60))
    }

    /// Whether there is a way to ask the guest to reboot. It may still not answer.
    pub fn can_be_rebooted(&self) -> bool {
        let has_agent =
            self.agent().is_ok() && !Behaviour::GuestRebootEndsVmm.is_possible_on(Arch::HOST);
        has_agent || self.obstacle_to_power_cycle().is_none()
    }

    /// Why a power-off might end the VMM, so that it could not boot the guest again.
    fn obstacle_to_power_cycle(&self) -> Option<&'static str> {
        let has_flag = self.record.stock_flags().unwrap_or_default().no_shutdown;
        match self.vmm_has(Behaviour::PowerOffEndsVmm) {
            Some(false) if has_flag => None,
            Some(false) => Some("without --no-shutdown a power-off would end it"),
            Some(true) | None => Some(
                "before v54 a power-off ends the VMM on this architecture, with or without \
                --no-shutdown",
            ),
        }
    }

    fn reboot_through_agent(&self, deadline: Deadline) -> Result<()> {
        if Behaviour::GuestRebootEndsVmm.is_possible_on(Arch::HOST) {
            return Err(Error::vmm("on riscv64 a guest's own reboot ends the VMM"));
        }
        self.ask_agent(ShutdownMode::Reboot, deadline)
    }

    /// Asks the guest to shut down, again and again, until it has. The VMM may end with the guest,
    /// or may keep running.
    fn shut_down_guest(
        &self,
        has_ended: impl Fn() -> bool,
        deadline: Deadline,
        progress: Progress<'_>,
    ) -> Result<()> {
        let mut next_request = Deadline::in_seconds(0);
        while !deadline.has_passed() {
            // Allow at least a second for the answer, even just before the deadline.
            let vmm = self.vmm(deadline.max(Deadline::in_seconds(1)))?;
            let has_no_guest = !vmm.has_guest() && !matches!(vmm, Vmm::Starting | Vmm::Receiving);
            if has_no_guest || has_ended() {
                return Ok(());
            }
            if vmm.state() == Some(&VmState::Paused) {
                self.send(Action::Resume, deadline)?;
            } else if vmm.has_guest() && next_request.has_passed() {
                if self.ask_agent(ShutdownMode::Powerdown, deadline).is_err() {
                    self.press_power_button()?;
                }
                next_request = Deadline::in_seconds(ASK_AGAIN_SECONDS);
            }
            progress(&format!("waiting for {} to shut down", self.name()));
            deadline.pause_ms(50);
        }
        Err(Error::timeout(format!(
            "{} did not shut down in time, and is still running",
            self.name()
        )))
    }

    fn press_power_button(&self) -> Result<()> {
        if !Behaviour::PowerButtonPanics.is_possible_on(Arch::HOST) {
            // This fails if the guest has just shut down, which the caller's next poll will show.
            let _ = self.send(Action::PressPowerButton, Deadline::in_seconds(3));
            return Ok(());
        }
        // An agent that does not answer yet may do so when it is next asked.
        if self.record.applied.agent_port.is_some() {
            return Ok(());
        }
        let message = format!(
            "{} has no agent, and on riscv64 the power button crashes the VMM",
            self.name()
        );
        Err(Error::guest(message)
            .fix("shut it down from inside, or use --force; `vsock.agent` makes `stop` work"))
    }

    fn wait_for_end(&self, processes: Option<&VmmProcesses>) -> Result<()> {
        let mut deadline = Deadline::in_seconds(30);
        if let Some(processes) = processes {
            // If these processes have ended, the lease is not checked, because a new start may hold
            // it.
            if processes.wait_for_end(30) {
                return Ok(());
            }
            deadline = Deadline::in_seconds(0);
        }
        while self.is_running()? {
            if !deadline.pause_ms(20) {
                let message = format!("the VMM of {} has not ended", self.name());
                return Err(Error::timeout(message).fix("use --force, or kill its process"));
            }
        }
        Ok(())
    }

    fn ask_agent(&self, mode: ShutdownMode, deadline: Deadline) -> Result<()> {
        self.agent()?.shut_down(mode, deadline.at_most_seconds(10))
    }

    fn send(&self, action: Action, deadline: Deadline) -> Result<()> {
        match self.api(deadline)?.send(action) {
            // The VMM has ended before it could answer.
            Err(ApiError::Down) => Ok(()),
            // Another client has resumed or booted the guest since its state was read.
            Err(error)
                if error.is_wrong_state() && matches!(action, Action::Resume | Action::Boot) =>
            {
                Ok(())
            }
            outcome => outcome
                .cannot(format_args!("send {action} to {}", self.name()))
                .map_err(|error| error.with_kind(ErrorKind::Vmm)),
        }
    }
}
