//! Every field of a manifest that can be edited, and what an edit of each takes.

use super::class::{Class, Verdict};
use crate::manifest::SeedFile;

/// The verdict on a `base` or a `size` that an existing disk does not have, unless it is to grow.
pub const DISK_DOES_NOT_FIT: Verdict =
    Class::Never.because("the disk exists, and we do not change it in that way");
pub(super) const READ_AT_BOOT: Verdict =
    Class::Reboot.because("the guest reads its seed only when it boots");
pub(super) const READ_AT_START: Verdict =
    Class::Restart.because("the VMM reads it only when it starts");

/// A field of a manifest's `desired` that has been edited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    /// `state`.
    State,
    /// `metadata.name`.
    Name,
    /// `metadata.labels`.
    Labels,
    /// `metadata.annotations`.
    Annotations,
    /// `compute.vcpus`.
    Vcpus,
    /// `compute.max_vcpus`.
    MaxVcpus,
    /// `compute.memory_bytes`.
    Memory,
    /// `compute.max_memory_bytes`.
    MaxMemory,
    /// Which disks `storage` has, or their order.
    Disks,
    /// A field of the disk with this id.
    Disk(String, DiskField),
    /// Which NICs `networks` has, or their order.
    Nics,
    /// A field of the NIC with this key.
    Nic(String, NicField),
    /// Anything in `placement`.
    Placement,
    /// `boot.start`.
    Start,
    /// `boot.firmware`.
    Firmware,
    /// `boot.kernel`.
    Kernel,
    /// `boot.initramfs`.
    Initramfs,
    /// `boot.cmdline`.
    Cmdline,
    /// `cloud_init` is new.
    CloudInitAdded,
    /// `cloud_init` is gone.
    CloudInitRemoved,
    /// One of the four files of `cloud_init`.
    Payload(SeedFile),
    /// `cloud_init.ssh_authorized_keys`.
    SshKeys,
    /// `cloud_init.merge`.
    Merge,
    /// `cloud_init.instance_id`.
    InstanceId,
    /// `cloud_init.on_change`.
    OnChange,
    /// `cloud_init.apply_mode`.
    ApplyMode,
    /// `cloud_init.filesystem`.
    Filesystem,
    /// `cloud_init.unchecked`.
    Unchecked,
    /// Whether there is a `vsock`.
    Vsock,
    /// `vsock.guest_cid`.
    GuestCid,
    /// `vsock.socket`.
    VsockSocket,
    /// `vsock.agent.port`, or whether there is an agent.
    AgentPort,
    /// `vsock.agent.setup`.
    AgentSetup,
    /// `vsock.agent.builtin`.
    AgentBuiltin,
    /// `vmm_args`.
    VmmArgs,
}

/// A field of an item of `storage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskField {
    /// `uri`.
    Uri,
    /// `read_only`.
    ReadOnly,
    /// `format`.
    Format,
    /// `base`.
    Base,
    /// `size`.
    Size,
}

/// A field of an item of `networks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NicField {
    /// `id`, if it names the same network as before: `net://lan` for `lan`.
    Id,
    /// `mac_address`.
    MacAddress,
    /// `bridge`.
    Bridge,
    /// `vlan`.
    Vlan,
    /// `mtu`.
    Mtu,
    /// `tap`.
    Tap,
    /// `user`.
    User,
    /// `forward`.
    Forward,
    /// Anything in `ip`.
    Ip,
}

impl Field {
    /// What it takes to apply an edit of this field. For a field that is compared with the running
    /// VM, [`classify`](super::classify()) may find that the edit can be made live after all.
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Name
            | Self::Labels
            | Self::Annotations
            | Self::ApplyMode
            | Self::Unchecked
            | Self::AgentPort => Class::Live.because("the host reads it whenever it is applied"),

            Self::Payload(_)
            | Self::SshKeys
            | Self::Merge
            | Self::Nic(_, NicField::Ip)
            | Self::InstanceId
            | Self::OnChange
            | Self::Filesystem
            | Self::AgentSetup
            | Self::AgentBuiltin => READ_AT_BOOT,

            Self::Vcpus
            | Self::MaxVcpus
            | Self::Memory
            | Self::MaxMemory
            | Self::Disks
            | Self::Disk(_, DiskField::Uri | DiskField::ReadOnly | DiskField::Format)
            | Self::Nics
            | Self::Nic(
                _,
                NicField::Id
                | NicField::MacAddress
                | NicField::Bridge
                | NicField::Vlan
                | NicField::Tap
                | NicField::User,
            )
            | Self::Firmware
            | Self::Kernel
            | Self::Initramfs
            | Self::Cmdline
            | Self::CloudInitAdded
            | Self::CloudInitRemoved
            | Self::Vsock
            | Self::GuestCid
            | Self::VsockSocket
            | Self::VmmArgs => READ_AT_START,
            Self::Nic(_, NicField::Mtu) => {
                Class::Restart.because("the guest is told its MTU only when it finds the NIC")
            }
            Self::Nic(_, NicField::Forward) => {
                Class::Restart.because("passt binds its ports only when it starts")
            }

            Self::Disk(_, DiskField::Base | DiskField::Size) => DISK_DOES_NOT_FIT,
            Self::State => Class::Never.because("only `sync` acts on it"),
            Self::Placement => Class::Never.because("only Odorobo's scheduler reads it"),
            Self::Start => Class::Never.because("it counts only when the VM is started"),
        }
    }

    /// Whether `diff` finds an edit of this field by looking at the VM: at its hardware, its taps or
    /// its seeds. For any other field it compares the manifest with that of the launch.
    pub(super) fn is_compared_in_vm(&self) -> bool {
        let is_hardware = matches!(
            self,
            Self::Vcpus
                | Self::MaxVcpus
                | Self::Memory
                | Self::MaxMemory
                | Self::Disks
                | Self::Disk(_, DiskField::Uri | DiskField::ReadOnly | DiskField::Format)
                | Self::Nics
                | Self::Nic(..)
                | Self::Firmware
                | Self::Kernel
                | Self::Initramfs
                | Self::Cmdline
                | Self::Vsock
                | Self::GuestCid
                | Self::VsockSocket
        );
        let shapes_seed = self.verdict().class == Class::Reboot;
        is_hardware || shapes_seed
    }
}
