//! What each release of Cloud Hypervisor can do, and what it gets wrong.
//!
//! Everything that depends on the VMM's release is decided by the table in this file. A launch does
//! not know the release, because finding it out would take a second process, so a launch uses flags
//! that work on every release. A running VMM reports its release through its API.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::values::Arch;

/// A release of the VMM, by its major number. It displays as `v53`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release(u32);

impl Release {
    /// The oldest release that understands the flags of a launch.
    pub const OLDEST_THAT_STARTS: Self = Self(52);
    /// The oldest release that is safe with our defaults.
    pub const OLDEST_SUPPORTED: Self = Self(53);
    /// The newest release in the table. Later releases are assumed to behave as it does.
    pub const NEWEST_KNOWN: Self = Self(54);

    /// Reads a version such as `v53.0`, `54.0.0` or `v53.0-246-gae44c2971`. A build from between two
    /// releases counts as the one that it names.
    pub fn from_version(version: &str) -> Option<Self> {
        let number = version.strip_prefix('v').unwrap_or(version);
        let major = number.split(['.', '-']).next()?;
        major.parse().ok().map(Self)
    }

    /// Its major number.
    pub fn number(self) -> u32 {
        self.0
    }

    /// Whether this release has `behaviour` on this architecture.
    pub fn has(self, behaviour: Behaviour, arch: Arch) -> bool {
        self.rows(arch).any(|row| row.behaviour == behaviour)
    }

    /// Describes each behaviour of this kind that the release has on this architecture.
    pub fn describe(self, kind: Kind, arch: Arch) -> Vec<&'static str> {
        self.rows(arch)
            .filter(|row| row.kind == kind)
            .map(|row| row.description)
            .collect()
    }

    /// Describes each ability that only later releases have.
    pub fn describe_lacking(self, arch: Arch) -> Vec<&'static str> {
        let mut abilities = Self::NEWEST_KNOWN.describe(Kind::Ability, arch);
        let own = self.describe(Kind::Ability, arch);
        abilities.retain(|ability| !own.contains(ability));
        abilities
    }

    fn rows(self, arch: Arch) -> impl Iterator<Item = &'static Row> {
        TABLE
            .iter()
            .filter(move |row| row.releases.contains(&self.0) && row.archs.contains(&arch))
    }
}

impl Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// What a behaviour means to an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Something that the release can do, and earlier ones cannot.
    Ability,
    /// A fault or a difference that we work around.
    Avoided,
    /// A fault that can lose data, and that we cannot prevent.
    Risk,
    /// A fault that makes the release unsafe with our defaults.
    Unsafe,
}

/// Something that some releases do and others do not. The table describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table describes each variant")]
pub enum Behaviour {
    VsockHalfClose,
    SystemUuid,
    SerialSocketOutlastsReboot,
    VirtioConsoleSocket,
    IommuKinds,
    FlatVmdk,
    CancelMigration,
    HotplugWithoutFirmware,

    NeedsImageType,
    OffloadsOffByDefault,
    NestedOffByDefault,
    OverwritesInternalSnapshots,
    PowerOffEndsVmm,
    GuestRebootEndsVmm,
    PowerButtonPanics,
    SerialPortHangs,
    CannotSaveMemory,

    PauseLeavesQcow2Unflushed,
    MigrationCorruptsMemory,
    FailedWriteDamagesQcow2,
    RestorePanicsOnUnusedQueue,

    ZeroingExposesBase,
    BackingPathStartsAtWorkingFolder,
    PrivateMemoryAllocatedTwice,
}

impl Behaviour {
    /// Whether any release has this behaviour on this architecture. Use this where the release is
    /// not known, as it is not during a launch.
    pub fn is_possible_on(self, arch: Arch) -> bool {
        TABLE
            .iter()
            .any(|row| row.behaviour == self && row.archs.contains(&arch))
    }
}

struct Row {
    behaviour: Behaviour,
    kind: Kind,
    releases: RangeInclusive<u32>,
    archs: &'static [Arch],
    description: &'static str,
}

/// Ends the range of a behaviour that the newest known release still has.
const ONWARDS: u32 = u32::MAX;

const EVERY_ARCH: &[Arch] = &[Arch::X86_64, Arch::Aarch64, Arch::Riscv64];

/// Which releases have each behaviour. `docs/support.md` says which of these were observed, and
/// which come from upstream's history.
const TABLE: &[Row] = &[
    Row {
        behaviour: Behaviour::VsockHalfClose,
        kind: Kind::Ability,
        releases: 53..=ONWARDS,
        archs: EVERY_ARCH,
        description: "half-close on vsock",
    },
    Row {
        behaviour: Behaviour::SystemUuid,
        kind: Kind::Ability,
        releases: 53..=ONWARDS,
        archs: EVERY_ARCH,
        description: "--platform system_uuid=",
    },
    Row {
        behaviour: Behaviour::SerialSocketOutlastsReboot,
        kind: Kind::Ability,
        releases: 54..=ONWARDS,
        archs: EVERY_ARCH,
        description: "a serial socket that outlasts a reboot",
    },
    Row {
        behaviour: Behaviour::VirtioConsoleSocket,
        kind: Kind::Ability,
        releases: 54..=ONWARDS,
        archs: EVERY_ARCH,
        description: "--console socket=",
    },
    Row {
        behaviour: Behaviour::IommuKinds,
        kind: Kind::Ability,
        releases: 54..=ONWARDS,
        archs: EVERY_ARCH,
        description: "iommu=virtio",
    },
    Row {
        behaviour: Behaviour::FlatVmdk,
        kind: Kind::Ability,
        releases: 54..=ONWARDS,
        archs: EVERY_ARCH,
        description: "image_type=vmdk",
    },
    Row {
        behaviour: Behaviour::CancelMigration,
        kind: Kind::Ability,
        releases: 54..=ONWARDS,
        archs: EVERY_ARCH,
        description: "cancelling a migration",
    },
    Row {
        behaviour: Behaviour::HotplugWithoutFirmware,
        kind: Kind::Ability,
        releases: 54..=ONWARDS,
        archs: &[Arch::Aarch64],
        description: "hotplug without firmware",
    },
    Row {
        behaviour: Behaviour::NeedsImageType,
        kind: Kind::Avoided,
        releases: 54..=ONWARDS,
        archs: EVERY_ARCH,
        description: "a disk without image_type is refused",
    },
    Row {
        behaviour: Behaviour::OffloadsOffByDefault,
        kind: Kind::Avoided,
        releases: 54..=ONWARDS,
        archs: EVERY_ARCH,
        description: "a NIC's offloads are off by default",
    },
    // On the other architectures, earlier releases accept the option but provide no nesting.
    Row {
        behaviour: Behaviour::NestedOffByDefault,
        kind: Kind::Avoided,
        releases: 54..=ONWARDS,
        archs: &[Arch::X86_64],
        description: "nested virtualisation is off by default",
    },
    Row {
        behaviour: Behaviour::OverwritesInternalSnapshots,
        kind: Kind::Avoided,
        releases: 0..=ONWARDS,
        archs: EVERY_ARCH,
        description: "writes go through a qcow2 disk's internal snapshots",
    },
    Row {
        behaviour: Behaviour::PowerOffEndsVmm,
        kind: Kind::Avoided,
        releases: 0..=53,
        archs: &[Arch::Aarch64, Arch::Riscv64],
        description: "a power-off ends the VMM in spite of --no-shutdown",
    },
    Row {
        behaviour: Behaviour::GuestRebootEndsVmm,
        kind: Kind::Avoided,
        releases: 0..=ONWARDS,
        archs: &[Arch::Riscv64],
        description: "a guest's own reboot ends the VMM",
    },
    Row {
        behaviour: Behaviour::PowerButtonPanics,
        kind: Kind::Avoided,
        releases: 0..=ONWARDS,
        archs: &[Arch::Riscv64],
        description: "the power button crashes the VMM",
    },
    Row {
        behaviour: Behaviour::SerialPortHangs,
        kind: Kind::Avoided,
        releases: 0..=ONWARDS,
        archs: &[Arch::Riscv64],
        description: "the serial port hangs the guest, and --console tty dies under seccomp",
    },
    Row {
        behaviour: Behaviour::CannotSaveMemory,
        kind: Kind::Avoided,
        releases: 0..=ONWARDS,
        archs: &[Arch::Riscv64],
        description: "a guest's memory can be neither saved nor migrated",
    },
    Row {
        behaviour: Behaviour::PauseLeavesQcow2Unflushed,
        kind: Kind::Risk,
        releases: 0..=53,
        archs: EVERY_ARCH,
        description: "a qcow2 disk that is copied or migrated while its VM is paused lacks writes",
    },
    Row {
        behaviour: Behaviour::MigrationCorruptsMemory,
        kind: Kind::Risk,
        releases: 0..=53,
        archs: EVERY_ARCH,
        description: "a live migration can corrupt the guest's memory",
    },
    Row {
        behaviour: Behaviour::FailedWriteDamagesQcow2,
        kind: Kind::Risk,
        releases: 0..=53,
        archs: EVERY_ARCH,
        description: "a qcow2 disk can lose data after a failed write",
    },
    Row {
        behaviour: Behaviour::RestorePanicsOnUnusedQueue,
        kind: Kind::Risk,
        releases: 0..=53,
        archs: &[Arch::Aarch64],
        description: "a snapshot of a VM with an unused virtio queue cannot be restored",
    },
    Row {
        behaviour: Behaviour::ZeroingExposesBase,
        kind: Kind::Unsafe,
        releases: 0..=52,
        archs: EVERY_ARCH,
        description: "zeroing an overlay's clusters exposes the old data of its base",
    },
    Row {
        behaviour: Behaviour::BackingPathStartsAtWorkingFolder,
        kind: Kind::Unsafe,
        releases: 0..=52,
        archs: EVERY_ARCH,
        description: "a relative backing path opens a file that was not checked",
    },
    Row {
        behaviour: Behaviour::PrivateMemoryAllocatedTwice,
        kind: Kind::Unsafe,
        releases: 0..=52,
        archs: EVERY_ARCH,
        description: "private guest memory is allocated twice",
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_versions_that_builds_report() {
        for (version, expected) in [
            ("v53.0", Some(53)),
            ("v54.0.0", Some(54)),
            ("54.0.0", Some(54)),
            ("v53.0-246-gae44c2971-dirty", Some(53)),
            ("ae44c2971", None),
            ("", None),
        ] {
            assert_eq!(Release::from_version(version), expected.map(Release));
        }
    }

    #[test]
    fn the_floor_is_the_first_release_that_is_not_unsafe() {
        for &arch in EVERY_ARCH {
            let is_unsafe = |number| !Release(number).describe(Kind::Unsafe, arch).is_empty();
            assert!(is_unsafe(Release::OLDEST_SUPPORTED.0 - 1));
            assert!(!is_unsafe(Release::OLDEST_SUPPORTED.0));
        }
    }

    #[test]
    fn a_power_off_is_survived_on_x86_64_and_from_v54() {
        let ends_vmm = |number, arch| Release(number).has(Behaviour::PowerOffEndsVmm, arch);
        assert!(!ends_vmm(53, Arch::X86_64));
        for arch in [Arch::Aarch64, Arch::Riscv64] {
            assert!(ends_vmm(52, arch) && ends_vmm(53, arch));
            assert!(!ends_vmm(54, arch) && !ends_vmm(55, arch));
        }
    }

    #[test]
    fn a_later_release_is_like_the_newest_that_is_known() {
        let behaviours = |release: Release, arch| -> Vec<_> {
            release.rows(arch).map(|row| row.behaviour).collect()
        };
        for &arch in EVERY_ARCH {
            assert_eq!(
                behaviours(Release(99), arch),
                behaviours(Release::NEWEST_KNOWN, arch)
            );
        }
    }
}
