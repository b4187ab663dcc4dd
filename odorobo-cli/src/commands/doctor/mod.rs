//! `doctor`: checks the host, or follows a VM's user-data from its manifest to its guest.

mod host;
mod vm;

use std::process::ExitCode;

use odorobo_model::diagnostic::{Error, Result};
use serde::Serialize;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path. Without one, the host is checked
    vm: Option<String>,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Verdict,
    detail: String,
    fix: Option<String>,
}

impl Check {
    /// `if_failed` says how much a failure matters.
    fn new(name: &'static str, if_failed: Verdict, outcome: Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self {
                name,
                status: Verdict::Ok,
                detail,
                fix: None,
            },
            Err(error) => {
                let detail = error.cause().to_owned();
                let fix = error
                    .into_diagnostics()
                    .into_iter()
                    .find(|diagnostic| diagnostic.is_error())
                    .and_then(|error| error.fix);
                Self {
                    name,
                    status: if_failed,
                    detail,
                    fix,
                }
            }
        }
    }
}

fn fault<T>(cause: impl Into<String>, fix: impl Into<String>) -> Result<T> {
    Err(Error::invalid(cause).fix(fix))
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let checks = match &self.vm {
            Some(vm) => vm::checks(vm)?,
            None => host::checks()?,
        };
        let rows = |check: &Check| {
            let status = match check.status {
                Verdict::Ok => "ok",
                Verdict::Warning => "warning",
                Verdict::Error => "error",
            };
            let fix = check
                .fix
                .as_ref()
                .map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
            std::iter::once([
                status.to_owned(),
                check.name.to_owned(),
                check.detail.clone(),
            ])
            .chain(fix)
        };
        if self.json {
            output::json(&checks)
        } else {
            output::table(&Vec::from_iter(checks.iter().flat_map(rows)))
        }?;
        Ok(super::succeeds_if(
            checks.iter().all(|check| check.status != Verdict::Error),
        ))
    }
}
