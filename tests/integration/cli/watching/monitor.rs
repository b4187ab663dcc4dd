//! The monitor, the process beside a VMM that keeps its logs: how it ends, what is lost then, and
//! the console that it serves.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use rustix::process::Signal;

use super::vm::{print, running, start};
use crate::cli::inspect::assert_no_runtime_files;
use crate::rig::terminal::Terminal;
use crate::rig::{Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_monitor_holds_nothing_of_the_vms_or_of_its_callers;
        [SerialPort]
        a_monitor_never_outlives_its_vmm_even_if_it_is_stopped,
        a_vm_outlives_its_monitor_and_keeps_its_console,
        info_gives_a_killed_monitors_socket_back_to_the_vmm,
        console_starts_with_recent_output_and_leaves_with_its_reader,
        another_program_gets_what_no_client_has_seen,
    ]
}

fn a_vm_outlives_its_monitor_and_keeps_its_console() {
    for signal in [Signal::TERM, Signal::KILL] {
        let host = running("");
        let attached = Terminal::run(host.cli("console vm"));
        attached.await_text("boot 1");
        let monitor = host.monitor_of("vm");
        monitor.signal(signal);
        monitor.await_end();

        // `console` reconnects, this time to the VMM itself, which greets it as a new client.
        eventually("the session has reached the VMM", || {
            attached.screen().matches("boot 1").count() == 2
        });
        attached.press("typed");
        attached.await_text("typed");
        drop(attached);
        let mut other = BufReader::new(host.type_at_console("vm", "")).lines();
        assert_eq!(other.next().unwrap().unwrap(), "serial, boot 1");

        host.order("vm", "vm.reboot");
        assert_eq!(host.observed("vm")["status"], "running");
        assert_has!(host.cli("doctor vm").run().text(), "monitor", "not logged");
        assert_has!(
            host.cli("logs vm").exits(0).stderr,
            "monitor of vm has ended"
        );
        host.order("vm", "vm.power-button");
        assert_eq!(host.await_exit("vm")["reason"], "unknown");
        assert_has!(host.cli("logs vm").exits(0).stderr, "stops early");
        assert_has!(host.cli("doctor vm").fails(), "stop early");
        assert!(!host.cli("info vm").ok().contains("Last console"));

        start(&host);
        assert_has!(
            host.cli("logs vm --previous").exits(0).stderr,
            "stops early"
        );
        host.cli("stop vm").ok();
        assert_eq!(host.cli("logs vm").exits(0).stderr, "");
        host.cli("rm vm").ok();
        assert_no_runtime_files(&host);
    }
}

fn a_monitor_never_outlives_its_vmm_even_if_it_is_stopped() {
    let host = running("");
    let monitor = host.monitor_of("vm");
    monitor.freeze();
    for command in ["doctor vm", "logs vm", "console vm"] {
        let fix = format!("`kill -CONT {}`", monitor.0);
        assert_has!(host.cli(command).run().text(), "stopped by a signal", fix);
    }
    for _ in 0..3 {
        host.order("vm", "vm.reboot");
    }
    host.vmm_of("vm").signal(Signal::KILL);
    monitor.await_end();
    assert_eq!(host.await_exit("vm")["reason"], "killed");
    let events = host.cli("logs vm --events").ok();
    assert_eq!(events.matches("vm.booted").count(), 4);
}

fn a_monitor_holds_nothing_of_the_vms_or_of_its_callers() {
    let host = running("cloud_init: {}");
    host.cli("stop --force vm").ok();
    host.command("sh -c")
        .arg("ch-odorobo run -d vm.yaml 9>callers")
        .ok();
    let process = format!("/proc/{}", host.monitor_of("vm").0);
    assert_eq!(
        fs::read_link(format!("{process}/cwd")).unwrap().as_os_str(),
        "/"
    );
    let open = host.command(&format!("ls -l {process}/fd")).ok();
    assert_has!(open, "monitor.lock");
    for name in ["callers", "lease", "sockets.lock", "seed"] {
        assert!(!open.contains(name), "{open}");
    }
}

fn info_gives_a_killed_monitors_socket_back_to_the_vmm() {
    let host = running("");
    let monitor = host.monitor_of("vm");
    monitor.signal(Signal::KILL);
    monitor.await_end();
    // This asks `info` for the socket's path.
    let mut other = BufReader::new(host.type_at_console("vm", "")).lines();
    assert_eq!(other.next().unwrap().unwrap(), "serial, boot 1");
}

fn console_starts_with_recent_output_and_leaves_with_its_reader() {
    let host = running("");
    print(&host, "\x1b[6n\x1b[32mready\x1b[0m\r\nvm login: ");
    for _ in 0..2 {
        let shown = host.cli("console vm").ok();
        assert_eq!(shown, "serial, boot 1\r\nready\r\nvm login: ");
    }
    let pipeline = host
        .command("sh -c")
        .arg("ch-odorobo console vm | grep -m1 ready");
    let mut terminal = Terminal::run(pipeline);
    assert!(terminal.process.wait().success());
    assert!(!terminal.is_raw());
}

fn another_program_gets_what_no_client_has_seen() {
    let host = running("");
    let mut console = host.type_at_console("vm", "\x1b[1mraw\n");
    let mut lines = BufReader::new(console.try_clone().unwrap()).lines();
    let mut next_line = || lines.next().unwrap().unwrap();
    assert_eq!([next_line(), next_line()], ["serial, boot 1", "\x1b[1mraw"]);
    host.order("vm", "vm.reboot");
    assert_eq!(next_line(), "serial, boot 2");
    console.write_all(b"still here\n").unwrap();
    assert_eq!(next_line(), "still here");

    let mut later = BufReader::new(host.type_at_console("vm", "later\n")).lines();
    assert_eq!(later.next().unwrap().unwrap(), "later");
    assert!(lines.next().is_none());
}
