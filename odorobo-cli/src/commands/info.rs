//! `info`: shows one VM.

use std::path::PathBuf;
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest::Status;

use super::json_field;
use super::shared::{AdoptFlag, succeeds_if};
use crate::ops::edits::Edit;
use crate::ops::status::{self, VmReport};
use crate::output::{self, cell};

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Print the effective manifest, with what is observed
    #[arg(long)]
    json: bool,
    /// Print one field of that JSON, such as observed.status. Text has no quotes, and null is empty
    #[arg(long, value_name = "PATH", conflicts_with = "json")]
    field: Option<String>,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.adopt.naming(&self.vm);
        let report = output::with_warnings(|warnings| status::one(vm, env, warnings))?;
        output::diagnostics(report.warning().as_slice());
        if let Some(path) = &self.field {
            json_field::print(&report, path)?;
        } else if self.json {
            output::json(&report)?;
        } else {
            output::table(&rows(&report))?;
        }
        Ok(succeeds_if(report.observed.status != Status::Error))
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
    let rows = [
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
    let mut pending: Vec<_> = observed.pending.iter().map(Edit::summary).collect();
    if observed.may_have_other_edits {
        pending.push(status::UNKNOWN_EDITS.to_owned());
    }
    rows.into_iter()
        .chain(pending.into_iter().map(|text| ("Pending", text)))
        .map(|(name, value)| [name.to_owned(), value])
        .collect()
}
