//! `receive`: runs the target's end of a migration. Only `migrate` runs this command, through ssh.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Error, Result};

use crate::ops::migrate;
use crate::output;

pub fn run(env: &Environment) -> Result<ExitCode> {
    if output::is_terminal() {
        return Err(
            Error::usage("only `migrate` runs this command").fix("run that on the VM's host")
        );
    }
    let (input, answers) = output::pipes()?;
    migrate::serve(input, answers, env)?;
    Ok(ExitCode::SUCCESS)
}
