//! The table for people at a terminal.

use indicatif::{BinaryBytes, HumanDuration};
use odorobo_host::logs::now;
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest::{ExitReason, Status};

use crate::ops::status::VmReport;
use crate::output::{self, cell};

const COLUMNS: [&str; 8] = [
    "NAME", "STATUS", "PENDING", "VCPUS", "MEMORY", "ADDRESS", "CID", "UPTIME",
];

/// The columns whose text may be shortened: the name, the status, what is pending and the address.
const FLEXIBLE: [usize; 4] = [0, 1, 2, 5];
/// In a narrower table, the names would be too short to recognise.
const MIN_WIDTH: usize = 80;
const MAX_WIDTH: usize = 100;

pub fn print(mut rows: Vec<[String; 8]>) -> Result<()> {
    rows.insert(0, COLUMNS.map(String::from));
    let width = output::terminal_width().map_or(MAX_WIDTH, |all| all.clamp(MIN_WIDTH, MAX_WIDTH));
    output::table(&output::narrowed(rows, &FLEXIBLE, width))
}

pub fn row(report: &VmReport) -> [String; 8] {
    let observed = &report.observed;
    let uptime = observed.started_at.map(|at| {
        let uptime = now().duration_since(at).try_into().unwrap_or_default();
        format!("{:#}", HumanDuration(uptime))
    });
    [
        report.name().map_or(report.id.to_string(), str::to_owned),
        status(report),
        pending(report),
        cell(observed.hardware.vcpus),
        cell(observed.hardware.memory_bytes.map(BinaryBytes)),
        cell(observed.addresses.first()),
        cell(observed.vsock_guest_cid),
        cell(uptime),
    ]
}

/// A VM that has ended by itself says how, as in "stopped (failed)".
fn status(report: &VmReport) -> String {
    let observed = &report.observed;
    if observed.status == Status::Stopped
        && let Some(exit) = &observed.last_exit
        && !matches!(exit.reason, ExitReason::Stopped | ExitReason::Unknown)
    {
        return format!("stopped ({})", exit.reason.name());
    }
    report.status_text()
}

/// The classes of the pending edits, as in "live,restart".
fn pending(report: &VmReport) -> String {
    let observed = &report.observed;
    if observed.manifest_is_gone {
        return "no manifest".to_owned();
    }
    let mut words: Vec<_> = observed
        .pending
        .iter()
        .map(|edit| edit.class.to_string())
        .collect();
    words.dedup();
    if observed.may_have_other_edits {
        words.push("unknown".to_owned());
    }
    cell((!words.is_empty()).then(|| words.join(",")))
}
