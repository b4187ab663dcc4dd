//! Runs a program in a guest, through its agent.

use std::path::Path;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Error, Result};

use crate::guest::agent::{LARGEST_REPLY, Output, Program};
use crate::machine::Machine;

const MAX_INPUT: usize = 16 << 20;

/// `command` is the program and its arguments. The timeout starts once the input has been read.
pub fn exec(
    machine: &Machine,
    command: &[String],
    pass_stdin: bool,
    timeout: Duration,
) -> Result<Output> {
    let agent = machine.agent()?;
    let mut input = Vec::new();
    if pass_stdin {
        input = files::read_bounded(Path::new("/dev/stdin"), MAX_INPUT)
            .cannot("read standard input")?;
    }
    let Some((path, arguments)) = command.split_first() else {
        return Err(Error::usage("a command is needed"));
    };
    let program = Program {
        path,
        arguments,
        input: &input,
    };
    agent.run(&program, LARGEST_REPLY, Deadline::after(timeout))
}
