//! The monitor beside the stock VMM, with a guest that takes orders at its serial port.

use std::io::{Read, Write};

use rustix::process::Signal;

use crate::cli::watching::stats::checked_by_promtool;
use crate::rig::obedient_guest::{self, BURST, BURST_BYTES, FAIL, FLOOD, HALT, POWER_OFF};
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![[Vmm]
        the_console_is_logged_from_its_first_byte_and_across_reboots,
        the_ends_that_share_exit_code_0_are_told_apart,
        a_boot_that_fails_in_the_foreground_is_a_failure,
        a_guest_never_waits_for_a_stopped_monitor_and_loses_nothing,
        catching_up_with_a_guest_types_nothing_at_it,
        a_killed_monitor_with_unread_output_leaves_the_console_alive,
        console_detaches_any_number_of_times_from_a_busy_guest,
        console_shows_all_that_a_vmm_without_a_monitor_has_kept,
        a_flood_of_warnings_stays_within_its_limit,
        a_monitor_sleeps_while_its_guest_is_quiet,
        stats_has_the_vmms_own_counters,
    ]
}

fn host_with(lines: &str) -> Host {
    let host = Host::stock();
    host.write("tiny.elf", obedient_guest::elf());
    host.manifest("vm", lines);
    host
}

fn start(host: &Host, flags: &str) {
    host.cli("run --detach vm.yaml --").words(flags).ok();
    host.await_logged("vm", "@");
}

fn burst() -> String {
    ".".repeat(BURST_BYTES) + "!"
}

/// Waits until the guest has carried out its orders up to `HALT`, which shows in that it uses no
/// more CPU.
fn await_halt(host: &Host) {
    let cpu_seconds = || host.cli("stats --json").json()[0]["cpu_seconds"].clone();
    eventually("the guest has halted", || {
        let before = cpu_seconds();
        std::thread::sleep(std::time::Duration::from_millis(300));
        cpu_seconds() == before
    });
}

fn the_console_is_logged_from_its_first_byte_and_across_reboots() {
    let host = host_with("");
    for flags in ["", "--landlock"] {
        start(&host, flags);
        let mut console = host.type_at_console("vm", "a");
        let mut expected = "@a".to_owned();
        for _ in 0..3 {
            host.await_logged("vm", &expected);
            host.order("vm", "vm.reboot");
            expected.push('@');
            host.await_logged("vm", &expected);
            console.write_all(b"b").unwrap();
            expected.push('b');
        }
        let mut seen = vec![0; expected.len()];
        console.read_exact(&mut seen).unwrap();
        assert_eq!(seen, expected.as_bytes());
        assert_eq!(host.cli("logs vm --raw").ok(), expected);

        // A snapshot and a migration carry this path, so it must be the one that any release uses.
        let socket = host.socket("vm", "console");
        assert_eq!(
            host.vm_info("vm")["config"]["serial"]["socket"].as_str(),
            socket.to_str()
        );
        assert_has!(
            host.cli("logs vm --events").ok(),
            "vm.booted",
            "vm.rebooted"
        );
        host.cli("stop --force vm").ok();
    }
}

fn the_ends_that_share_exit_code_0_are_told_apart() {
    type End = fn(&Host);
    let power_off: End = |host| drop(host.type_at_console("vm", [POWER_OFF]));
    let fail: End = |host| drop(host.type_at_console("vm", [FAIL]));
    let terminate: End = |host| host.vmm_of("vm").signal(Signal::TERM);
    let request: End = |host| drop(host.remote("vm", "shutdown-vmm").run());
    let host = host_with("");
    for (flags, end, reason, words) in [
        ("", power_off, "poweroff", "VM guest exit event"),
        ("", fail, "failed", "Unexpected exit reason on vcpu run"),
        ("", terminate, "killed", "SIGTERM"),
        ("", request, "stopped", "VmmShutdown"),
        ("-v", power_off, "poweroff", "VM guest exit event"),
        ("--log-file own.log", fail, "failed", "VCPU generated error"),
        (
            "--log-file own.log",
            power_off,
            "unknown",
            "does not say why",
        ),
    ] {
        start(&host, flags);
        let monitor = host.monitor_of("vm");
        end(&host);
        let exit = host.await_exit("vm");
        assert_eq!(exit["reason"], reason, "{flags}: {exit}");
        assert_has!(exit["detail"], words);
        monitor.await_end();
    }
}

fn a_boot_that_fails_in_the_foreground_is_a_failure() {
    let host = host_with("");
    host.write("tiny.elf", &obedient_guest::elf()[..70]);
    host.cli("run --monitor vm.yaml").exits(1);
    let exit = host.await_exit("vm");
    assert_eq!(exit["reason"], "failed", "{exit}");
    assert_has!(exit["detail"], "Error booting VM");

    let refusal = host.cli("run --detach vm.yaml").fails();
    assert_has!(refusal, "Error booting VM");
    assert!(!refusal.contains("INFO"), "{refusal}");
}

fn a_guest_never_waits_for_a_stopped_monitor_and_loses_nothing() {
    let host = host_with("");
    start(&host, "--no-shutdown");
    let monitor = host.monitor_of("vm");
    let _console = host.type_at_console("vm", [BURST, BURST, HALT]);
    host.await_logged("vm", ".");
    monitor.freeze();
    await_halt(&host);
    monitor.signal(Signal::CONT);
    eventually("all is logged", || {
        host.cli("logs vm --raw").ok() == format!("@{}{}", burst(), burst())
    });
}

/// The guest echoes any byte that it is given. A boot loader would take one for a key.
fn catching_up_with_a_guest_types_nothing_at_it() {
    let host = host_with("");
    start(&host, "");
    let monitor = host.monitor_of("vm");
    let mut console = host.type_at_console("vm", [BURST; 2]);
    host.await_logged("vm", ".");
    monitor.freeze();
    // The guest gets this long to finish its bursts, so that the VMM has to buffer what the monitor
    // does not read.
    std::thread::sleep(std::time::Duration::from_secs(3));
    monitor.signal(Signal::CONT);
    let log = || host.cli("logs vm --raw").ok();
    eventually("all is logged", || log().matches('!').count() == 2);
    console.write_all(b"end").unwrap();
    host.await_logged("vm", "end");
    assert_eq!(log().replace(&burst(), "<burst>"), "@<burst><burst>end");
}

fn a_killed_monitor_with_unread_output_leaves_the_console_alive() {
    let host = host_with("");
    start(&host, "");
    let monitor = host.monitor_of("vm");
    let _console = host.type_at_console("vm", [FLOOD]);
    eventually("the guest floods", || {
        host.cli("logs vm --raw").ok().len() > 1
    });
    monitor.freeze();
    host.remote("vm", "pause").ok();
    host.remote("vm", "resume").ok();
    monitor.signal(Signal::KILL);
    monitor.await_end();

    let terminal = Terminal::run(host.cli("console vm"));
    terminal.await_text(&char::from(FLOOD).to_string().repeat(2000));
    drop(terminal);
    host.order("vm", "vm.reboot");
    Terminal::run(host.cli("console vm")).await_text("@");
}

fn console_detaches_any_number_of_times_from_a_busy_guest() {
    let flood = char::from(FLOOD).to_string();
    let host = host_with("");
    for has_monitor in [true, false] {
        let mut _vmm = None;
        if has_monitor {
            start(&host, "");
        } else {
            _vmm = Some(host.start("vm", "--log-file /dev/null"));
        }
        for round in 0..12 {
            let mut terminal = Terminal::run(host.cli("console vm"));
            if round == 0 {
                terminal.await_text("@");
                terminal.press(&flood);
            }
            terminal.await_text(&flood.repeat(100));
            terminal.press("\x1d");
            assert!(terminal.process.wait().success());
        }
        host.cli("stop --force vm").ok();
    }
}

fn console_shows_all_that_a_vmm_without_a_monitor_has_kept() {
    let host = host_with("");
    let _vmm = host.start("vm", "");
    let orders = [BURST, BURST, BURST, BURST, BURST, HALT];
    let typed = host.cli("console vm").input(orders).ok();
    // The guest must be quiet, since any new output makes the VMM send what it has kept.
    await_halt(&host);
    let terminal = Terminal::run(host.cli("console vm"));
    eventually("all five bursts are shown", || {
        (typed.clone() + &terminal.screen()).matches('!').count() == 5
    });
}

fn a_flood_of_warnings_stays_within_its_limit() {
    let host = host_with("");
    start(&host, "");
    let _console = host.type_at_console("vm", [FLOOD]);
    // Each byte on the console comes with a warning of over 100 bytes.
    eventually("the VMM has printed 4 MB", || {
        host.cli("logs vm --raw").ok().len() > 40_000
    });
    host.cli("stop --force vm").ok();
    let output = host.cli("logs vm --vmm").ok();
    assert_has!(output, "Debug I/O port");
    assert!(
        (256 << 10..=512 << 10).contains(&output.len()),
        "{}",
        output.len()
    );
}

fn a_monitor_sleeps_while_its_guest_is_quiet() {
    let host = host_with("");
    start(&host, "");
    let _console = host.type_at_console("vm", [BURST, HALT]);
    host.await_logged("vm", &burst());
    let monitor = host.monitor_of("vm");
    // If the monitor had any timer running, that would wake it at least once a second.
    eventually("the monitor has slept for two seconds", || {
        let wakeups = || monitor.status("voluntary_ctxt_switches");
        let before = wakeups();
        std::thread::sleep(std::time::Duration::from_secs(2));
        wakeups() == before && monitor.status("State").unwrap().starts_with('S')
    });
}

fn stats_has_the_vmms_own_counters() {
    let host = host_with("storage: [{id: root, uri: disk, size: 1MiB}]");
    start(&host, "");
    let sample = || host.cli("stats --json vm").json()[0].clone();
    let first = sample();
    assert_eq!(first["disks"][0]["id"], "root");
    assert_eq!(first["disks"][0]["read_bytes"], 0);
    eventually("the busy guest has used more CPU", || {
        sample()["cpu_seconds"].as_f64() > first["cpu_seconds"].as_f64()
    });
    assert_has!(
        checked_by_promtool(&host),
        "odorobo_vm_cpu_seconds_total{",
        "device=\"root\"} 0"
    );
}
