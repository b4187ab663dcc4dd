//! `info`: one VM.

use std::path::PathBuf;
use std::process::ExitCode;

use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::manifest::Status;

use crate::output::{self, cell};
use crate::vmm;
use crate::vmm::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Print the effective manifest, with what is observed
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let registry = vmm::registry()?;
        let id = vmm::resolve(&registry, &self.vm)?;
        let unfinished = || {
            Error::invalid(format!(
                "{id} has no record: its first start, or its removal, has not finished"
            ))
        };
        let report = Report::of(&registry, id).ok_or_else(unfinished)?;
        report.warn_of_error();
        if self.json {
            output::json(&report)
        } else {
            output::table(&rows(&report))
        }?;
        Ok(super::succeeds_if(report.observed.status != Status::Error))
    }
}

fn rows(report: &Report) -> Vec<[String; 2]> {
    let observed = &report.observed;
    let path = |path: &Option<PathBuf>| cell(path.as_ref().map(|path| path.display()));
    let as_recorded = if observed.seed.desired_is_current {
        ""
    } else {
        " (as last started or applied)"
    };
    let rows = [
        ("Name", cell(report.name())),
        ("Id", report.id.to_string()),
        (
            "Status",
            report.status()
                + if observed.reboot_required {
                    ", reboot required"
                } else {
                    ""
                },
        ),
        ("Manifest", path(&observed.manifest)),
        ("CID", cell(observed.vsock_guest_cid)),
        ("Vsock socket", path(&observed.vsock_socket)),
        ("API socket", path(&observed.api_socket)),
        ("Console socket", path(&observed.console_socket)),
        ("Instance-id", cell(observed.instance_id.as_ref())),
        (
            "Desired seed",
            cell(
                observed
                    .seed
                    .desired
                    .map(|digest| format!("{digest}{as_recorded}")),
            ),
        ),
        ("Staged seed", cell(observed.seed.staged)),
        ("Booted seed", cell(observed.seed.booted)),
    ];
    rows.into_iter()
        .map(|(name, value)| [name.to_owned(), value])
        .collect()
}
