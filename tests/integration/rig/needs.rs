//! What a test needs beyond the packages that `scripts/setup` installs.

use std::env::consts::ARCH;

use rustix::fs::{Access, access};

use super::environment::{cases, installed_firmware, installed_vmm, is_emulated, samples};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The VMM, on this machine's own KVM.
    Vmm,
    /// The VMM, within a QEMU guest that has KVM. The test runs there, as root.
    Nested,
    /// Kernel features that the machine may lack. The test runs within a QEMU guest, as root.
    OwnKernel,
    /// The Debian guest, which takes long to build and to boot for another architecture.
    Debian,
    /// More time than CI has, so that only `scripts/test --all` runs the test.
    Slow,
    /// The guest `stock-13`. If the test runs within an outer guest, the image is copied there.
    Stock,
    /// UEFI firmware for the VMM.
    Firmware,
    /// The Proxmox samples, which are not part of the repository.
    Samples,
    /// The payloads with known verdicts, which are not part of the repository either.
    Cases,
    Root,
    /// An x86_64 machine, and no qemu-user.
    Native,
    /// A guest with a serial port. On riscv64 guests have none.
    SerialPort,
    /// A power button, which shuts down a guest that has no agent. On riscv64 it crashes the VMM.
    PowerButton,
}

impl Need {
    /// Why the need is not met here, if it is not.
    pub fn obstacle(&self) -> Option<String> {
        match self {
            Self::Vmm => check_vmm().or_else(check_native).or_else(check_kvm),
            Self::Nested => check_vmm().or_else(check_speed),
            Self::OwnKernel | Self::Native => check_native(),
            Self::Debian | Self::Stock => check_speed(),
            Self::Slow => check_all(),
            Self::Firmware => check_firmware(),
            Self::Samples => check_samples(),
            Self::Cases => check_cases(),
            Self::Root => check_root(),
            Self::SerialPort => check_serial_port(),
            Self::PowerButton => check_power_button(),
        }
    }
}

fn check_vmm() -> Option<String> {
    if installed_vmm().is_none() {
        return Some(format!("no VMM is installed for {ARCH}"));
    }
    None
}

fn check_native() -> Option<String> {
    if is_emulated() || ARCH != "x86_64" {
        return Some("it runs natively on x86_64 only".into());
    }
    None
}

fn check_serial_port() -> Option<String> {
    if ARCH == "riscv64" {
        return Some("a guest has no serial port on riscv64".into());
    }
    None
}

fn check_power_button() -> Option<String> {
    if ARCH == "riscv64" {
        return Some("a guest has no power button on riscv64".into());
    }
    None
}

fn check_kvm() -> Option<String> {
    if access("/dev/kvm", Access::WRITE_OK).is_err() {
        return Some("there is no /dev/kvm".into());
    }
    None
}

fn check_speed() -> Option<String> {
    if is_emulated() && check_all().is_some() {
        return Some("it is slow under emulation; scripts/test --all runs it".into());
    }
    None
}

fn check_all() -> Option<String> {
    if std::env::var_os("ODOROBO_TEST_ALL").is_none() {
        return Some("it is slow; scripts/test --all runs it".into());
    }
    None
}

fn check_firmware() -> Option<String> {
    if installed_firmware().is_none() {
        return Some("no firmware is installed".into());
    }
    None
}

fn check_samples() -> Option<String> {
    if !samples().is_dir() {
        return Some("ODOROBO_TEST_SAMPLES names no folder".into());
    }
    None
}

fn check_cases() -> Option<String> {
    if !cases().is_dir() {
        return Some("ODOROBO_TEST_CASES names no folder".into());
    }
    None
}

fn check_root() -> Option<String> {
    if !rustix::process::geteuid().is_root() {
        return Some("it needs root".into());
    }
    None
}
