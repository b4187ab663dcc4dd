//! `console`, across reboots and beside other clients. The stand-in greets each client with the
//! number of its boot.

use std::os::unix::net::UnixStream;

use super::set_up::host_with_release;
use crate::rig::terminal::Terminal;
use crate::rig::{Cmd, Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        [SerialPort]
        it_follows_reboots_and_yields_to_a_later_client_on_each_release,
        it_attaches_to_the_console_that_the_guest_writes_to;
        [Root, Native]
        it_follows_a_reboot_of_a_vmm_whose_process_it_cannot_see,
    ]
}

const TAKEN: &str = "Another client has taken the console.";

fn start(release: u32) -> Host {
    let host = host_with_release(release);
    host.manifest("vm", "");
    host.cli("run --detach vm.yaml").ok();
    host
}

fn attach(console: Cmd, greeting: &str) -> Terminal {
    let terminal = Terminal::run(console);
    terminal.await_text(greeting);
    terminal
}

fn it_follows_reboots_and_yields_to_a_later_client_on_each_release() {
    for release in [53, 54] {
        let host = start(release);
        let mut terminal = attach(host.cli("console vm"), "serial, boot 1");
        for boot in [2, 3] {
            host.order("vm", "vm.reboot");
            terminal.await_text(&format!("serial, boot {boot}"));
        }

        let _later = UnixStream::connect(host.socket("vm", "console")).unwrap();
        terminal.await_text(TAKEN);
        assert!(terminal.process.wait().success());
        assert_eq!(terminal.screen().matches("boot 3").count(), 1);
    }
}

fn it_attaches_to_the_console_that_the_guest_writes_to() {
    let host = host_with_release(54);
    for (cmdline, flags, greeting) in [
        ("console=hvc0", "--serial socket=s", "console, boot 1"),
        ("console=ttyS0", "--serial socket=s", "serial, boot 1"),
        ("console=ttyS0", "--serial off", "console, boot 1"),
    ] {
        let boot = format!("boot: {{kernel: tiny.elf, cmdline: {cmdline}}}");
        host.manifest("vm", &boot);
        host.cli("run --detach vm.yaml -- --console socket=c")
            .words(flags)
            .ok();
        attach(host.cli("console vm"), greeting);
        host.cli("stop --force vm").ok();
    }
}

fn it_follows_a_reboot_of_a_vmm_whose_process_it_cannot_see() {
    let host = start(54);
    let in_container = || host.command("unshare --pid --fork --kill-child ch-odorobo console vm");
    let terminal = attach(in_container(), "serial, boot 1");
    host.order("vm", "vm.reboot");
    terminal.await_text("serial, boot 2");

    // The first client may take the console back once, because it cannot tell a later client from a
    // reboot. It must then leave the console to that client.
    let _later = attach(in_container(), "serial, boot 2");
    terminal.await_text(TAKEN);
}
