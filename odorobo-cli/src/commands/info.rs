//! `info`: shows one VM.

use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::BinaryBytes;
use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest::Status;

use super::json_field;
use super::shared::{AdoptFlag, succeeds_if};
use crate::ops::status::{self, Detail, DiskSummary, NicSummary, Patience, VmReport};
use crate::output::{self, cell};

/// How long to wait for the guest to report its addresses.
const SECONDS_FOR_GUEST: u64 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Print the effective manifest and the VM's observed state as JSON
    #[arg(long)]
    json: bool,
    /// Print one field of that JSON, such as observed.status. A string is printed without quotes,
    /// and null as an empty line
    #[arg(long, value_name = "PATH", conflicts_with = "json")]
    field: Option<String>,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.adopt.naming(&self.vm);
        let detail = Detail::Full(self.patience());
        let report = output::with_warnings(|warnings| status::one(vm, detail, env, warnings))?;
        if let Some(warning) = report.warning() {
            output::diagnostics(&[warning]);
        }
        if let Some(path) = &self.field {
            json_field::print(&report, path)?;
        } else if self.json {
            output::json(&report)?;
        } else {
            output::table(&rows(&report))?;
        }
        Ok(succeeds_if(report.observed.status != Status::Error))
    }

    /// How long to wait for the guest. There is no wait if `--field` selects a field without the
    /// guest's addresses.
    fn patience(&self) -> Patience {
        match self.field.as_deref() {
            Some(path) if path != "observed" && !path.starts_with("observed.addresses") => {
                Patience::None
            }
            _ => Patience::Until(Deadline::in_seconds(SECONDS_FOR_GUEST)),
        }
    }
}

fn rows(report: &VmReport) -> Vec<[String; 2]> {
    let observed = &report.observed;
    let path_cell = |path: &Option<PathBuf>| cell(path.as_ref().map(|path| path.display()));
    let mut status = report.status_text();
    if observed.reboot_required {
        status.push_str(", reboot required");
    }
    if observed.restart_required {
        status.push_str(", restart required");
    }
    let mut desired_seed = cell(observed.seed.desired);
    if observed.seed.desired.is_some() && !observed.seed.desired_is_current {
        desired_seed.push_str(" (as last started or applied)");
    }
    let mut rows = vec![
        ("Name", cell(report.name())),
        ("Id", report.id.to_string()),
        ("Status", status),
        ("Manifest", path_cell(&observed.manifest)),
        ("CID", cell(observed.vsock_guest_cid)),
        ("Vsock socket", path_cell(&observed.vsock_socket)),
        ("API socket", path_cell(&observed.api_socket)),
        ("Console socket", path_cell(&observed.console_socket)),
        ("Instance-id", cell(observed.instance_id.as_ref())),
        ("Desired seed", desired_seed),
        ("Staged seed", cell(observed.seed.staged)),
        ("Booted seed", cell(observed.seed.booted)),
    ];
    rows.extend(rows_of_hardware(report));
    rows.extend(rows_of_history(report));
    for edit in &observed.pending {
        rows.push(("Pending", edit.summary()));
    }
    if observed.may_have_other_edits {
        rows.push(("Pending", status::UNKNOWN_EDITS.to_owned()));
    }
    rows.into_iter()
        .map(|(name, value)| [name.to_owned(), value])
        .collect()
}

fn rows_of_hardware(report: &VmReport) -> Vec<(&'static str, String)> {
    let hardware = &report.observed.hardware;
    let mut rows = vec![
        ("vCPUs", cell(hardware.vcpus)),
        ("Memory", cell(hardware.memory_bytes.map(BinaryBytes))),
    ];
    for disk in &hardware.disks {
        rows.push(("Disk", describe_disk(disk)));
    }
    for nic in &hardware.nics {
        rows.push(("NIC", describe_nic(nic)));
    }
    for address in &report.observed.addresses {
        rows.push(("Address", address.to_string()));
    }
    rows
}

fn describe_disk(disk: &DiskSummary) -> String {
    let path = disk.path.as_ref().map(|path| path.display());
    let mut text = format!("{}: {}", cell(disk.id.as_ref()), cell(path));
    if disk.is_read_only {
        text.push_str(", read-only");
    }
    text
}

fn describe_nic(nic: &NicSummary) -> String {
    let mut text = format!("{}: {}", cell(nic.id.as_ref()), cell(nic.mac));
    if let Some(tap) = &nic.tap {
        text.push_str(&format!(", tap {tap}"));
    }
    let Some(network) = &nic.network else {
        return text;
    };
    if let Some(bridge) = &network.bridge {
        text.push_str(&format!(", bridge {bridge}"));
    }
    if let Some(vlan) = network.vlan {
        text.push_str(&format!(", VLAN {vlan}"));
    }
    if network.user {
        text.push_str(", user networking");
    }
    text
}

fn rows_of_history(report: &VmReport) -> Vec<(&'static str, String)> {
    let observed = &report.observed;
    let started = observed.started_at.map(|at| format!("{at:.0}"));
    let mut rows = vec![
        ("Pid", cell(observed.pid)),
        ("Started", cell(started)),
        ("Last exit", cell(observed.last_exit.as_ref())),
    ];
    for line in observed.console_lines_at_exit() {
        rows.push(("Last console", line));
    }
    rows
}
