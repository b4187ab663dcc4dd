//! `doctor`: checks the host, or says why a VM has ended or its user-data did not apply.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::shared::{AdoptFlag, succeeds_if};
use crate::ops::doctor::{Check, Verdict, check_host, check_vm};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path. Without one, the host is checked
    vm: Option<String>,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let checks = match &self.vm {
            Some(vm) => {
                output::with_warnings(|warnings| check_vm(self.adopt.naming(vm), env, warnings))?
            }
            None => check_host(env)?,
        };
        if self.json {
            output::json(&checks)?;
        } else {
            output::table(&rows(&checks))?;
        }
        let has_error = checks.iter().any(|check| check.status == Verdict::Error);
        Ok(succeeds_if(!has_error))
    }
}

fn rows(checks: &[Check]) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    for check in checks {
        let status = match check.status {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Error => "error",
        };
        rows.push([
            status.to_owned(),
            check.name.to_owned(),
            check.detail.clone(),
        ]);
        for line in &check.console {
            rows.push([String::new(), String::new(), format!("console: {line}")]);
        }
        if let Some(fix) = &check.fix {
            rows.push([String::new(), String::new(), format!("fix: {fix}")]);
        }
    }
    rows
}
