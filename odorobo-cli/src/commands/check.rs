//! `check`: validates manifests and payloads, without needing the host's disks or kernel.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use odorobo_host::env::{Dirs, Environment};
use odorobo_host::report::Report as _;
use odorobo_host::{files, launch, manifest_file};
use odorobo_model::config::Flags;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::lint::CloudConfigKeys;
use odorobo_model::plan::{Plan, Request};
use odorobo_model::spec::Checks;
use serde_json::json;

use crate::output;

const IGNITION_NOTE: &str = "this is an Ignition config, which cloud-init ignores. \
    Images built for the kubevirt (Ignition 2.24 or later), proxmoxve or ibmcloud platforms read it from this seed";

#[derive(clap::Args)]
pub struct Args {
    /// Manifests, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Pass over payload files and credentials that are not here, as in CI
    #[arg(long)]
    allow_missing: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut reports, mut all_pass) = (Vec::new(), true);
        for file in &self.files {
            let mut notes = Vec::new();
            let found = self
                .check(file, &mut notes)
                .unwrap_or_else(Error::into_diagnostics);
            let passes = !found
                .iter()
                .any(|finding| self.strict || finding.is_error());
            all_pass &= passes;
            let name = file.display();
            if self.json {
                reports.push(json!({"file": name.to_string(), "ok": passes, "findings": found, "notes": notes}));
            } else {
                found.iter().for_each(Diagnostic::report);
                output::lines(
                    notes
                        .iter()
                        .map(|note| format!("{name}: note: {note}"))
                        .chain(passes.then(|| format!("{name}: ok"))),
                )?;
            }
        }
        if self.json {
            output::json(&reports)?;
        }
        Ok(super::succeeds_if(all_pass))
    }

    fn check(&self, file: &Path, notes: &mut Vec<String>) -> Result<Vec<Diagnostic>> {
        let vm = manifest_file::load(
            file,
            if self.allow_missing {
                Checks::AllowMissing
            } else {
                Checks::All
            },
            &Environment::read(),
        )?;
        // A server's folders, since the manifest may be meant for another host than this.
        let dirs = Dirs::system();
        let request = Request {
            manifest: file.into(),
            incoming: None,
            flags: Flags::default(),
        };
        let planned = Plan::new(&vm, &request, &launch::gather_facts(&vm, &dirs, false));
        let mut found = [
            vm.warnings,
            planned.map_or_else(Error::into_diagnostics, |plan| plan.warnings),
        ]
        .concat();

        notes.extend(
            vm.missing
                .iter()
                .map(|field| format!("{field} is not here, and was not checked")),
        );
        notes.extend(
            vm.tasks
                .values()
                .any(|work| work.ignition)
                .then(|| IGNITION_NOTE.into()),
        );
        if let Some(cloud_init) = Environment::read().programs("cloud-init").next() {
            for config in vm.tasks.values().flat_map(|work| &work.configs) {
                found.extend(check_schema(&cloud_init, config)?);
            }
        }
        Ok(found)
    }
}

/// Asks the host's cloud-init. Guests run other versions, so its word is a warning; and it quotes values, so it is not passed on.
fn check_schema(cloud_init: &Path, config: &CloudConfigKeys) -> Result<Option<Diagnostic>> {
    let mut input = files::in_memory("payload")?;
    input
        .write_all(&config.bytes)
        .and_then(|()| input.rewind())
        .cannot("pass a payload to cloud-init")?;
    let output = Command::new(cloud_init)
        .args(["schema", "--config-file", "/dev/stdin"])
        .stdin(input)
        .output();
    let output = output.cannot("run `cloud-init schema`")?;
    if output.status.success() {
        return Ok(None);
    }
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_blamed = |key: &&str| {
        [":", "."]
            .iter()
            .any(|end| said.contains(&format!(" {key}{end}")))
    };
    let keys: Vec<_> = config.keys.iter().copied().filter(is_blamed).collect();
    let within = if keys.is_empty() {
        String::new()
    } else {
        format!(", in {}", keys.join(", "))
    };
    let warning = Diagnostic::warning(format!(
        "this host's `cloud-init schema` finds faults{within}"
    ));
    Ok(Some(
        warning
            .fix("run `cloud-init schema --annotate --config-file` on the payload to see them")
            .at(config.place.clone()),
    ))
}
