//! `hold`: runs the process that freezes and pauses a guest for a copy, and then releases it. Only
//! `snapshot` and `migrate` run this command.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Error, Result};

use crate::ops::hold::{self, Orders};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The holder's instructions, as JSON
    orders: String,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let orders: Orders = serde_json::from_str(&self.orders).map_err(|error| {
            Error::usage("only `snapshot` and `migrate` run this command").caused_by(error)
        })?;
        let (input, answers) = output::pipes()?;
        hold::serve(&orders, input, answers, env)?;
        Ok(ExitCode::SUCCESS)
    }
}
