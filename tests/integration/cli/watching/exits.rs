//! `last_exit`, and the commands that show it.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::vm::{print, running, start};
use crate::cli::inspect::vm_id;
use crate::cli::mock;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_supervisor_learns_of_a_failed_vcpu_and_tells_of_a_kill;
        [SerialPort]
        each_way_to_end_has_its_reason,
        info_doctor_and_wait_show_a_failure_with_the_consoles_last_lines,
        without_a_monitor_only_a_stop_is_known,
    ]
}

/// The stand-in takes this signal for a vCPU that has failed.
const FAIL_VCPU: Signal = Signal::USR1;

fn each_way_to_end_has_its_reason() {
    type End = fn(&Host);
    let cases: [(End, &str, &str); 7] = [
        (
            |host| host.order("vm", "vm.power-button"),
            "poweroff",
            "VM guest exit event",
        ),
        (
            |host| drop(host.cli("stop vm").ok()),
            "stopped",
            "shut the guest down",
        ),
        (
            |host| drop(host.cli("stop --force vm").ok()),
            "stopped",
            "by force",
        ),
        (
            |host| host.order("vm", "vmm.shutdown"),
            "stopped",
            "VmmShutdown",
        ),
        (
            |host| host.vmm_of("vm").signal(Signal::KILL),
            "killed",
            "SIGKILL",
        ),
        (
            |host| host.vmm_of("vm").signal(Signal::SYS),
            "failed",
            "crashed with SIGSYS",
        ),
        (
            |host| host.vmm_of("vm").signal(FAIL_VCPU),
            "failed",
            "VCPU generated error",
        ),
    ];
    let host = Host::idle();
    host.manifest("vm", "");
    // No core file is to be left by the crash.
    host.script("vmm", r#"ulimit -c 0; exec bin/cloud-hypervisor "$@""#);
    let mut earlier = Value::Null;
    for (end, reason, words) in cases {
        host.cli("run -d vm.yaml")
            .env("ODOROBO_VMM", "bin/vmm")
            .ok();
        let observed = host.observed("vm");
        assert_eq!(observed["last_exit"], earlier);
        end(&host);
        let exit = host.await_exit("vm");
        assert_eq!(exit["reason"], reason, "{exit}");
        assert_has!(exit["detail"], words);
        // GNU date judges the times.
        let milliseconds = |time: &Value| -> u64 {
            let date = host.command("date +%s%3N -d").arg(time.as_str().unwrap());
            date.ok().trim().parse().unwrap()
        };
        assert!(milliseconds(&observed["started_at"]) <= milliseconds(&exit["at"]));
        assert!(milliseconds(&exit["at"]) <= milliseconds(&json!("now")));
        earlier = exit;
    }

    // The output of `info --json` must still be a valid manifest when it has `last_exit`.
    host.write("report.json", host.cli("info vm --json").ok());
    host.cli("check report.json").ok();
}

fn info_doctor_and_wait_show_a_failure_with_the_consoles_last_lines() {
    let host = running("cloud_init: {}\nvsock: {agent: {}}");
    let no_agent = mock::serve(&host.socket("vm", "vsock"), |_| Ok(()));
    let lines: String = (1..=30)
        .map(|number| format!("line {number}.\r\n"))
        .collect();
    print(&host, &lines);
    let timeout = host.cli("wait vm --timeout 1").fails();
    assert_has!(timeout, "timed out", "console: line 30.");
    assert!(!timeout.contains("last exit"), "{timeout}");

    let mut waiting = Terminal::run(host.cli("wait vm"));
    waiting.await_text("waiting for");
    host.vmm_of("vm").signal(FAIL_VCPU);
    assert_eq!(waiting.process.wait().code(), Some(1));
    waiting.await_text("line 30.");
    let mut outputs = vec![
        waiting.screen(),
        host.cli("wait vm").fails(),
        host.cli("info vm").ok(),
        host.cli("doctor vm").fails(),
    ];
    // A failure is still shown once the VM runs again, as it does under its unit.
    drop(no_agent);
    start(&host);
    outputs.push(host.cli("info vm").ok());
    for output in outputs {
        assert_has!(
            output,
            "failed at 2",
            "VCPU generated error",
            "line 22.",
            "line 30."
        );
        assert!(!output.contains("line 20."), "{output}");
    }
}

fn without_a_monitor_only_a_stop_is_known() {
    let host = running("");
    host.order("vm", "vm.power-button");
    host.await_exit("vm");

    let mut vmm = host.start("vm", "");
    host.order("vm", "vm.power-button");
    vmm.wait();
    let exit = host.await_exit("vm");
    assert_eq!(exit["reason"], "unknown");
    assert_eq!(exit["at"], Value::Null);
    host.cli("stop vm").ok();
    assert_eq!(host.await_exit("vm"), exit);

    let _vmm = host.start("vm", "");
    host.cli("stop vm").ok();
    assert_eq!(host.await_exit("vm")["reason"], "stopped");
}

/// The test plays the systemd unit: it runs the VM in the foreground, and then reports the VMM's
/// exit with `ended`.
fn a_supervisor_learns_of_a_failed_vcpu_and_tells_of_a_kill() {
    let host = Host::idle();
    host.manifest("vm", "");
    for (signal, told, reason) in [
        (FAIL_VCPU, "exited 0", "failed"),
        (Signal::KILL, "killed KILL", "killed"),
    ] {
        let mut unit = Terminal::run(host.cli("run --monitor vm.yaml -- --serial null"));
        host.await_running("vm", &mut unit.process);
        assert_eq!(host.observed("vm")["pid"], unit.process.0.id());
        let ended = || host.cli("ended").arg(vm_id(&host, "vm")).words(told);
        assert_eq!(ended().ok(), "");

        let monitor = host.monitor_of("vm");
        unit.process.signal(signal);
        unit.process.wait();
        assert_has!(ended().ok(), reason);
        assert_eq!(host.await_exit("vm")["reason"], reason);
        monitor.await_end();
        if signal == FAIL_VCPU {
            unit.await_text("VCPU generated error");
            assert!(!unit.screen().contains("Event: "), "{}", unit.screen());
        }
    }
}
