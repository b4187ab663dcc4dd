//! Works out from the host whether a silent guest has not booted, or has booted and only lacks a
//! service.

use odorobo_host::deadline::Deadline;
use odorobo_model::config::VmState;
use odorobo_model::manifest::SSH_PORT;

use super::handle::{Machine, Vmm};
use crate::guest::sshd;
use crate::guest::vsock::{self, Unreachable};

/// The best evidence of how far a guest has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootSign {
    /// The VMM is still waiting for its VM from a migration or a snapshot.
    NotArrived,
    NotStarted,
    Paused,
    SshdAnswers,
    KernelAnswers,
    /// Nothing answers on vsock, and the VMM has counted writes to the disks.
    WroteToDisk,
    /// Nothing answers on vsock, and the disks have only been read, which the firmware also does.
    OnlyReadDisk,
    /// Nothing answers on vsock, and the disks have been neither read nor written.
    DisksUntouched,
    /// Nothing answers on vsock, and the VMM reports no disk counters.
    Silent,
}

impl BootSign {
    /// Whether an operating system runs, for certain.
    pub fn has_booted(self) -> bool {
        matches!(self, Self::SshdAnswers | Self::KernelAnswers)
    }

    /// Whether the only bad sign is that nothing answers on vsock. That means nothing if the VM has
    /// no vsock device.
    pub fn is_only_silence(self) -> bool {
        matches!(self, Self::WroteToDisk | Self::Silent)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::NotArrived => "the VM is waiting for its guest to arrive",
            Self::NotStarted => "the VM is not booted: it was never started, or has powered off",
            Self::Paused => "the VM is paused",
            Self::SshdAnswers => "the guest has booted, and its sshd runs",
            Self::KernelAnswers => "the guest's kernel has booted, and has its vsock driver",
            Self::WroteToDisk => {
                "the guest has written to its disks, and nothing answers on vsock: it has crashed, \
                is still booting, or lacks the vsock driver"
            }
            Self::OnlyReadDisk => "the guest seems not to have booted: it has only read its disks",
            Self::DisksUntouched => "the guest has not booted: it has not read its disks",
            Self::Silent => "the guest shows no sign of having booted: nothing answers on vsock",
        }
    }

    /// What to do about a guest that is not known to have booted.
    pub fn fix(self) -> &'static str {
        match self {
            Self::NotArrived => {
                "let its migration or restore finish, and do not start it anew while it runs \
                elsewhere"
            }
            Self::NotStarted => "boot it with `ch-remote boot`, or stop it and start it again",
            Self::Paused => "resume it with `ch-remote resume`",
            Self::OnlyReadDisk | Self::DisksUntouched | Self::Silent => {
                "give it time if it has just started; otherwise check `boot` and that the first \
                disk is a UEFI image, and look with `ch-odorobo console`"
            }
            Self::SshdAnswers | Self::KernelAnswers | Self::WroteToDisk => {
                "look with `ch-odorobo console`"
            }
        }
    }
}

impl Machine {
    /// Probes the VMM and the guest's vsock. This takes several seconds at most.
    pub fn boot_sign(&self) -> BootSign {
        if let Ok(vmm) = self.vmm(Deadline::in_seconds(3)) {
            if vmm.state() == Some(&VmState::Paused) {
                return BootSign::Paused;
            }
            if self.record.launched.resumed && matches!(vmm, Vmm::Empty | Vmm::Receiving) {
                return BootSign::NotArrived;
            }
            if vmm.is_up() && !vmm.has_guest() {
                return BootSign::NotStarted;
            }
        }
        if let Some(sign) = self.sign_on_vsock() {
            return sign;
        }
        let Ok(api) = self.api(Deadline::in_seconds(3)) else {
            return BootSign::Silent;
        };
        match api.disk_requests() {
            Ok(Some(disks)) if disks.writes > 0 => BootSign::WroteToDisk,
            Ok(Some(disks)) if disks.reads > 0 => BootSign::OnlyReadDisk,
            Ok(Some(_)) => BootSign::DisksUntouched,
            Ok(None) | Err(_) => BootSign::Silent,
        }
    }

    fn sign_on_vsock(&self) -> Option<BootSign> {
        let socket = self.vsock_socket().ok()?;
        match vsock::open(socket, SSH_PORT, Deadline::in_seconds(3)) {
            Ok(stream) => match sshd::await_greeting(stream, Vec::new()) {
                Ok(_) => Some(BootSign::SshdAnswers),
                Err(_) => Some(BootSign::KernelAnswers),
            },
            Err(Unreachable::Refused) => Some(BootSign::KernelAnswers),
            Err(_) => None,
        }
    }

    /// What to do about a guest that has booted, and whose agent does not answer.
    pub fn fix_for_agent(&self) -> &'static str {
        match self.declared_agent() {
            Some(agent) if agent.builtin => {
                "give it time if it is still booting; the builtin agent needs cloud-init with \
                vendor-data on, and Python 3.9, and a guest that ran before `builtin` was set \
                needs a reboot"
            }
            Some(agent) if agent.setup => {
                "give it time if it is still booting; if the image lacks qemu-guest-agent, write \
                `builtin: true` in place of `setup: true`"
            }
            _ => {
                "the image must start an agent on that port by itself; with `vsock.agent.builtin: \
                true` the seed brings one"
            }
        }
    }

    /// What to do about a guest that has booted, and whose sshd does not answer.
    pub fn fix_for_sshd(&self) -> &'static str {
        if self.has_builtin_agent() {
            return "give it time if it is still booting; the image needs an sshd on TCP port 22, \
                and cloud-init to start the builtin agent";
        }
        "give it time if it is still booting; few images put sshd on vsock by themselves, and \
        `vsock.agent.builtin: true` does it for them"
    }
}
