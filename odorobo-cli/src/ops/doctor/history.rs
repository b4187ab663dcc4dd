//! Reports what has happened to a VM: its last exit, its last event, and the end of its monitor.

use odorobo_model::history::Trouble;
use odorobo_model::manifest::{ExitReason, Status};

use super::check::Check;
use crate::machine::Machine;
use crate::ops::status::VmReport;

pub fn check_exit(report: &VmReport) -> Option<Check> {
    let name = "last exit";
    let observed = &report.observed;
    let exit = observed.last_exit.as_ref()?;
    let logs = if observed.status == Status::Stopped {
        "ch-odorobo logs"
    } else {
        "ch-odorobo logs --previous"
    };
    let mut check = match exit.reason {
        ExitReason::Failed => {
            let fix = format!("`{logs} --vmm` has the VMM's output, and `{logs}` the console");
            Check::warning(name, exit.to_string(), &fix)
        }
        ExitReason::Killed => {
            let fix = "if nobody has sent that signal, look for the OOM killer in `dmesg`";
            Check::warning(name, exit.to_string(), fix)
        }
        _ => Check::ok(name, exit.to_string()),
    };
    check.console = observed.console_lines_at_exit();
    Some(check)
}

pub fn check_monitor(machine: &Machine, report: &VmReport) -> Option<Check> {
    if report.observed.status == Status::Stopped {
        let detail = "it ended before the VMM did, so the logs of the last run stop early";
        let fix = "the next start has a new one; leave `odorobo-monitor` running";
        let is_cut_off = machine.logs().current().is_unfinished();
        return is_cut_off.then(|| Check::warning("monitor", detail, fix));
    }
    let trouble = machine.monitor_trouble()?;
    let detail = format!("it {}", trouble.describe());
    Some(Check::warning("monitor", detail, &trouble.fix()))
}

pub fn check_events(machine: &Machine) -> Option<Check> {
    let name = "last event";
    let event = machine.last_event()?;
    let (meaning, fix) = match event.trouble() {
        None => return Some(Check::ok(name, event.to_string())),
        Some(Trouble::GuestPanicked) => (
            "the guest's kernel has panicked",
            "look with `ch-odorobo logs`, and restart the VM",
        ),
        Some(Trouble::MigrationAbandoned) => (
            "the guest has stayed here, and its VMM may no longer lock its disks",
            "`stop --force` and `rm` the VM on the target; a reboot takes the locks again",
        ),
        Some(Trouble::ArrivalFailed) => (
            "the guest has not arrived",
            "check that it still runs on the source; `stop --force` and `rm` the VM here",
        ),
    };
    Some(Check::warning(name, format!("{event}: {meaning}"), fix))
}
