//! Runs a program in a guest, through its agent.

use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Error, Result};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;
use signal_hook::low_level;

use super::interrupts;
use crate::guest::agent::Agent;
use crate::guest::client::AgentClient;
use crate::guest::program::Program;
use crate::guest::protocol::{CHUNK, LARGEST_REPLY};
use crate::guest::streamed::Streamed;
use crate::machine::Machine;

/// The most input that qemu-guest-agent is given.
const MAX_INPUT: usize = 16 << 20;

/// How long this process waits for the program to end, after passing a signal on. The responder
/// kills the program well within that time.
const GRACE_SECONDS: u64 = 15;

const NO_LIMIT: &str = "`vsock: {agent: {builtin: true}}` and `ch-odorobo ssh` have no such limit";

/// Prints the next pieces of standard output and standard error. Returns whether standard output
/// still has a reader.
pub type Printer<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

pub struct Job<'a> {
    /// The program and its arguments.
    pub command: &'a [String],
    pub pass_stdin: bool,
    /// Whether a signal that would end this process goes to the program. Otherwise the caller
    /// handles it.
    pub pass_signals: bool,
    pub timeout: Duration,
}

/// Returns the program's exit code.
pub fn exec(machine: &Machine, job: &Job<'_>, print: Printer<'_>) -> Result<u8> {
    let agent = machine.agent()?;
    let Some((path, arguments)) = job.command.split_first() else {
        return Err(Error::usage("a command is needed"));
    };
    let program = Program { path, arguments };
    let mut client = AgentClient::new(&agent);
    if !client.has_responder(Deadline::after(job.timeout))? {
        return run_at_once(&agent, &program, job, print);
    }

    let deadline = Deadline::after(job.timeout);
    let mut streamed = Streamed::new(client)?;
    if job.pass_signals {
        pass_signals_on(streamed.share())?;
    }
    streamed.start(&program, deadline)?;
    let outcome = follow(&mut streamed, job.pass_stdin, deadline, print);
    streamed.forget();
    outcome
}

/// Runs the program through qemu-guest-agent, which takes all input first and gives all output at
/// the end. The timeout starts once the input has been read.
fn run_at_once(
    agent: &Agent,
    program: &Program<'_>,
    job: &Job<'_>,
    print: Printer<'_>,
) -> Result<u8> {
    let mut input = Vec::new();
    if job.pass_stdin {
        input = match files::read_bounded(Path::new("/dev/stdin"), MAX_INPUT) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                let message = format!("cannot read standard input: {error}");
                return Err(Error::invalid(message).fix(NO_LIMIT));
            }
            read => read.cannot("read standard input")?,
        };
    }
    let output = agent.run(program, &input, LARGEST_REPLY, Deadline::after(job.timeout))?;
    print(&output.stdout, &output.stderr)?;
    if output.truncated {
        let message = format!(
            "the agent cut the output short at 16 MiB; the command's exit code was {}",
            output.code
        );
        return Err(Error::guest(message).fix(NO_LIMIT));
    }
    Ok(output.code)
}

/// Passes input and output on while the program runs under the responder.
fn follow(
    streamed: &mut Streamed,
    pass_stdin: bool,
    deadline: Deadline,
    print: Printer<'_>,
) -> Result<u8> {
    let (sender, input_errors) = mpsc::channel();
    if pass_stdin {
        let mut feeder = streamed.share();
        in_background(move || {
            if let Err(error) = pass_input_on(&mut feeder, deadline) {
                // The program is stopped, so that it does not mistake part of its input for all of
                // it.
                let _ = sender.send(error);
                let _ = feeder.stop(SIGTERM, deadline);
            }
        })?;
    } else {
        streamed.feed(&[], deadline)?;
    }

    loop {
        let piece = streamed.poll(deadline)?;
        let is_read = print(&piece.stdout, &piece.stderr)?;
        if let Some(code) = piece.code {
            return match input_errors.try_recv() {
                Ok(error) => Err(error),
                Err(_) => Ok(code),
            };
        }
        if !is_read {
            streamed.close_stdout(deadline)?;
        }
    }
}

fn pass_input_on(feeder: &mut Streamed, deadline: Deadline) -> Result<()> {
    let mut buffer = vec![0; CHUNK];
    loop {
        let size = io::stdin()
            .read(&mut buffer)
            .cannot("read standard input")?;
        feeder.feed(&buffer[..size], deadline)?;
        if size == 0 {
            return Ok(());
        }
    }
}

/// Passes the first terminating signal on to the program, whose last output is then still printed.
/// A second signal ends this process at once.
fn pass_signals_on(mut streamed: Streamed) -> Result<()> {
    interrupts::catch_first()?;
    let mut signals = Signals::new(interrupts::signals()).cannot("catch signals")?;
    in_background(move || {
        let Some(signal) = signals.forever().next() else {
            return;
        };
        let grace = Deadline::in_seconds(GRACE_SECONDS);
        // The responder may not know of the program yet.
        while streamed.stop(signal, grace).is_err() && grace.pause_ms(100) {}
        grace.pause_ms(GRACE_SECONDS * 1000);
        let _ = low_level::emulate_default_handler(signal);
    })
}

fn in_background(work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new()
        .spawn(work)
        .cannot("start a thread")?;
    Ok(())
}
