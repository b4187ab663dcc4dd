//! Logs, exits, the monitor, `list` and `stats`. The stand-in's console greets each client, and echoes
//! what is typed.

mod addresses;
mod exits;
mod listing;
mod logs;
mod monitor;
pub mod stats;

use crate::rig::Host;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        addresses::tests(),
        exits::tests(),
        listing::tests(),
        logs::tests(),
        monitor::tests(),
        stats::tests(),
    ]
    .concat()
}

/// A host on which the VM `vm` runs beside its monitor. `lines` go into its manifest.
fn running(lines: &str) -> Host {
    let host = Host::idle();
    host.manifest("vm", lines);
    start(&host);
    host
}

fn start(host: &Host) {
    host.cli("run --detach vm.yaml").ok();
    // The greeting comes on the serial port, which a riscv64 guest lacks.
    if !cfg!(target_arch = "riscv64") {
        host.await_logged("vm", "boot 1");
    }
}

/// Has the guest print this, and waits until it is logged. Its last line must be plain text.
fn print(host: &Host, text: &str) {
    let _console = host.type_at_console("vm", text);
    host.await_logged("vm", text.lines().last().unwrap());
}
