//! A registered VM, and what its VMM is doing as seen through the API.

use std::path::Path;

use odorobo_host::api::{Api, ApiError};
use odorobo_host::deadline::Deadline;
use odorobo_host::launch::PreparedVm;
use odorobo_host::registry::{Record, Registry};
use odorobo_host::resources::{Booted, SeedSlot, presence, tap};
use odorobo_host::vmm_lock::VmmLock;
use odorobo_model::config::{VmConfig, VmInfo, VmState};
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::manifest;
use odorobo_model::release::Behaviour;
use odorobo_model::values::Arch;

use crate::guest::agent::Agent;

/// What a VM's VMM is doing.
pub enum Vmm {
    /// No process holds the lease.
    Absent,
    /// A process holds the lease, and the API socket does not answer yet.
    Starting,
    /// The API is up and has no VM, as before an incoming migration.
    Empty,
    /// The VMM is waiting for a migration, or is loading a migration or a snapshot. Its API does
    /// not answer meanwhile.
    Receiving,
    /// The VMM has this VM.
    HasVm(Box<VmInfo>),
}

impl Vmm {
    pub fn info(&self) -> Option<&VmInfo> {
        match self {
            Self::HasVm(info) => Some(info),
            Self::Absent | Self::Starting | Self::Empty | Self::Receiving => None,
        }
    }

    pub fn state(&self) -> Option<&VmState> {
        Some(&self.info()?.state)
    }

    pub fn config(&self) -> Option<&VmConfig> {
        Some(&self.info()?.config)
    }

    /// Whether the VMM has answered.
    pub fn is_up(&self) -> bool {
        matches!(self, Self::Empty | Self::HasVm(_))
    }

    /// Whether a guest has booted and has not shut down. It may be paused.
    pub fn has_guest(&self) -> bool {
        self.state().is_some_and(VmState::has_guest)
    }
}

/// Identifies one boot of a guest, without the VMM's API. It is the id of the first vCPU's thread,
/// which is new at each boot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BootMark(u32);

impl From<BootMark> for u32 {
    fn from(mark: BootMark) -> Self {
        mark.0
    }
}

/// A VM that the registry knows, with its record as it was when it was read.
pub struct Machine {
    pub registry: Registry,
    pub record: Record,
}

impl Machine {
    /// The VM that this launch starts.
    pub fn of_launch(launch: &PreparedVm) -> Self {
        Self {
            registry: launch.registry.clone(),
            record: launch.record.clone(),
        }
    }

    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub fn is_running(&self) -> Result<bool> {
        presence::is_running(&self.registry, &self.record)
    }

    /// The mark of the current boot. Returns `None` if there is no guest, or if the VMM's process
    /// is not visible to this process.
    pub fn boot_mark(&self) -> Option<BootMark> {
        self.vmm_lock()?.first_vcpu_thread().map(BootMark)
    }

    /// The id of the VMM's process, if that is visible to this process. The VMM's lock normally
    /// gives it. A VMM that the first release has started has no such lock, so the id comes from
    /// its API socket.
    pub fn vmm_pid(&self) -> Option<u32> {
        let of_api = || self.api(Deadline::in_seconds(0)).ok()?.pid();
        let pid = self.vmm_lock()?.pid().or_else(of_api)?;
        u32::try_from(pid.as_raw_nonzero().get()).ok()
    }

    /// Fails if the VMM would not find a tap that this process makes.
    pub fn check_network_namespace(&self) -> Result<()> {
        let of_vmm = self.vmm_lock().and_then(|lock| lock.network_namespace());
        let namespace = of_vmm.or(self.record.findings.network_namespace);
        if namespace.is_none() || namespace == tap::network_namespace() {
            return Ok(());
        }
        let message = format!("{} runs in another network namespace", self.name());
        Err(Error::conflict(message).fix("run this command there"))
    }

    pub(super) fn vmm_lock(&self) -> Option<VmmLock> {
        presence::vmm_lock(&self.registry, &self.record).ok()?
    }

    /// Whether the release of the VM's VMM has this behaviour. Returns `None` if the VMM does not
    /// report its release.
    pub fn vmm_has(&self, behaviour: Behaviour) -> Option<bool> {
        if !behaviour.is_possible_on(Arch::HOST) {
            return Some(false);
        }
        let release = self.api(Deadline::in_seconds(10)).ok()?.release()?;
        Some(release.has(behaviour, Arch::HOST))
    }

    /// The error of a command that needs an answer from a VMM that is [`Vmm::Receiving`].
    pub fn still_receiving(&self) -> Error {
        let message = format!(
            "{} is waiting for its guest to arrive, and its VMM answers nothing meanwhile",
            self.name()
        );
        Error::timeout(message)
            .fix("try again when it runs, or give that up with `ch-odorobo stop --force`")
    }

    pub fn seed_slot(&self) -> SeedSlot {
        SeedSlot::of(&self.record.launched.folder)
    }

    pub fn api(&self, deadline: Deadline) -> Result<Api<'_>> {
        let Some(socket) = &self.record.launched.sockets.api else {
            return Err(Error::vmm(format!(
                "the API socket of {} has no path",
                self.name()
            )));
        };
        Ok(Api { socket, deadline })
    }

    pub fn vsock_socket(&self) -> Result<&Path> {
        let Some(socket) = &self.record.launched.sockets.vsock else {
            return Err(Error::guest(format!("{} has no vsock device", self.name()))
                .fix("add `vsock: {}`, and restart it"));
        };
        Ok(socket)
    }

    pub fn agent(&self) -> Result<Agent> {
        let Some(port) = self.agent_port() else {
            return Err(Error::guest(format!("{} has no guest agent", self.name()))
                .fix("add `vsock: {agent: {builtin: true}}` to its manifest, and run `ch-odorobo apply`"));
        };
        let folder = self.record.launched.folder.path();
        Ok(Agent {
            socket: self.vsock_socket()?.to_owned(),
            port,
            turn_lock: (!self.has_builtin_agent()).then(|| folder.to_owned()),
        })
    }

    /// What the manifest that was last started or applied says of the agent.
    pub fn declared_agent(&self) -> Option<manifest::Agent> {
        self.record.desired().vsock.as_ref()?.agent
    }

    pub fn has_builtin_agent(&self) -> bool {
        self.declared_agent().is_some_and(|agent| agent.builtin)
    }

    /// The port that the guest's agent listens on now. If `apply` has staged a seed with a new
    /// port, the earlier port stays in use until the guest has booted with that seed.
    pub fn agent_port(&self) -> Option<u32> {
        let applied = &self.record.applied;
        let port = applied.agent_port?;
        let Some(earlier_port) = applied.agent_port_until_reboot else {
            return Some(port);
        };
        let applied_digest = applied.seed.as_ref().map(|seed| seed.digest);
        match self.seed_slot().booted() {
            Ok(Booted::Image(seed)) if Some(seed.digest) == applied_digest => Some(port),
            Ok(_) | Err(_) => Some(earlier_port),
        }
    }

    /// As [`vmm`](Self::vmm), but waits briefly for a start in progress to create its VM. A VMM
    /// that is still empty after that is either waiting for a migration, or was left by an
    /// interrupted start.
    pub fn settled_vmm(&self, deadline: Deadline) -> Result<Vmm> {
        let grace = deadline.at_most_seconds(2);
        loop {
            let vmm = self.vmm(deadline)?;
            if !matches!(vmm, Vmm::Empty) || self.record.launched.resumed || !grace.pause_ms(20) {
                return Ok(vmm);
            }
        }
    }

    /// Asks what the VMM is doing. Fails if it runs, and its state cannot be read.
    pub fn vmm(&self, deadline: Deadline) -> Result<Vmm> {
        if !self.is_running()? {
            return Ok(Vmm::Absent);
        }
        let error = match self.api(deadline)?.info() {
            Ok(Some(info)) => return Ok(Vmm::HasVm(Box::new(info))),
            Ok(None) => return Ok(Vmm::Empty),
            Err(error @ ApiError::Incomplete) => return Err(self.unreadable(error)),
            Err(error) => error,
        };
        if !self.is_running()? {
            return Ok(Vmm::Absent);
        }
        if matches!(error, ApiError::Down) {
            return self.vmm_without_api(deadline);
        }
        if error.is_timeout() && self.record.launched.resumed && self.boot_mark().is_none() {
            return Ok(Vmm::Receiving);
        }
        // A VMM that is ending answers with errors for a moment, while it still has the lease.
        let grace = deadline.at_most_seconds(3);
        while grace.pause_ms(20) {
            if !self.is_running()? {
                return Ok(Vmm::Absent);
            }
        }
        Err(self.unreadable(error))
    }

    /// The state of a running VMM whose API socket is down. A VMM that is starting has no API yet,
    /// and for a moment no runtime folder either. If the folder does not appear, it has been
    /// deleted.
    fn vmm_without_api(&self, deadline: Deadline) -> Result<Vmm> {
        let folder = self.record.launched.folder.path();
        let grace = deadline.at_most_seconds(3);
        while !folder.exists() {
            if !self.is_running()? {
                return Ok(Vmm::Absent);
            }
            if !grace.pause_ms(20) {
                let message = format!(
                    "{} runs, and cannot be reached: its runtime folder {} is gone",
                    self.name(),
                    folder.display()
                );
                let fix = "shut it down from inside, or use `ch-odorobo stop --force`; \
                    then start it again";
                return Err(Error::vmm(message).fix(fix));
            }
        }
        Ok(Vmm::Starting)
    }

    fn unreadable(&self, cause: ApiError) -> Error {
        Error::vmm(format!("cannot read the state of {}: {cause}", self.name()))
            .fix("try again; `ch-odorobo stop --force` ends a VMM that is stuck")
            .caused_by(cause)
    }
}
