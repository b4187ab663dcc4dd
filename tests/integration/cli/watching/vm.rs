//! A VM that runs beside its monitor, and a way to make its console print.

use crate::rig::Host;

/// A host on which the VM `vm` runs beside its monitor. `lines` go into its manifest.
pub fn running(lines: &str) -> Host {
    let host = Host::idle();
    host.manifest("vm", lines);
    start(&host);
    host
}

pub fn start(host: &Host) {
    host.cli("run --detach vm.yaml").ok();
    // The greeting comes on the serial port, which a riscv64 guest lacks.
    if !cfg!(target_arch = "riscv64") {
        host.await_logged("vm", "boot 1");
    }
}

/// Has the guest print this, and waits until it is logged. Its last line must be plain text.
pub fn print(host: &Host, text: &str) {
    let _console = host.type_at_console("vm", text);
    host.await_logged("vm", text.lines().last().unwrap());
}
