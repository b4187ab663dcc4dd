//! Runs programs. If one fails or hangs, the test fails with all that the program printed.

use std::ffi::OsStr;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::capture::Capture;
use super::environment::is_in_outer_guest;
use super::process::Process;
use super::process_tree::time_waiting_for_cpu;
use super::watchdog::{Watchdog, note_progress, postpone_backstop};

/// How often the time limit is checked while a program's output is open.
const LIMIT_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// How often to check for a program's exit once it has closed its output. That is short, because
/// such a program is usually about to end.
const EXIT_CHECK_INTERVAL: Duration = Duration::from_millis(1);

pub struct Cmd {
    pub command: Command,
    input: Vec<u8>,
    watchdog: Arc<Watchdog>,
    has_time_limit: bool,
}

pub struct Output {
    /// This is `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    /// The standard output, followed by the standard error.
    pub fn text(&self) -> String {
        format!("{}{}", String::from_utf8_lossy(&self.stdout), self.stderr)
    }

    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            command: Command::new(program),
            input: Vec::new(),
            watchdog: Watchdog::current(),
            has_time_limit: true,
        }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Adds several arguments, split at white space.
    pub fn words(mut self, words: &str) -> Self {
        self.command.args(words.split_whitespace());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets what `run` writes to the program's standard input.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Lets the program run for any length of time.
    pub fn without_time_limit(mut self) -> Self {
        self.has_time_limit = false;
        self
    }

    /// Takes the time limit from this watchdog, instead of from the calling thread's.
    pub(super) fn watched_by(mut self, watchdog: &Arc<Watchdog>) -> Self {
        self.watchdog = Arc::clone(watchdog);
        self
    }

    /// Runs the program to its end. It may exit with any code, but must not panic or hang.
    #[track_caller]
    pub fn run(&mut self) -> Output {
        let output = match self.try_run() {
            Ok(output) => output,
            Err(message) => panic!("{message}"),
        };
        assert!(
            !output.stderr.contains("panicked at"),
            "{}\n{}",
            self.description(),
            output.stderr
        );
        output
    }

    /// Runs a program that must exit with `code`.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> Output {
        let output = self.run();
        assert_eq!(
            output.code,
            Some(code),
            "{}\n{}",
            self.description(),
            output.text()
        );
        output
    }

    /// Runs a program that must succeed, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        String::from_utf8_lossy(&self.exits(0).stdout).into_owned()
    }

    /// Runs a program that must exit with 1, and returns its standard output and error.
    #[track_caller]
    pub fn fails(self) -> String {
        self.exits(1).text()
    }

    /// Runs a program that must succeed, and parses its standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.ok();
        match serde_json::from_str(&stdout) {
            Ok(value) => value,
            Err(error) => panic!("this is not JSON ({error}):\n{stdout}"),
        }
    }

    /// Starts the program in the background, with no input.
    #[track_caller]
    pub fn spawn(self) -> Process {
        self.spawn_with_stdin(Stdio::null())
    }

    #[track_caller]
    pub fn spawn_with_stdin(mut self, stdin: impl Into<Stdio>) -> Process {
        self.command.stdin(stdin);
        match self.start() {
            Ok(process) => process,
            Err(message) => panic!("{message}"),
        }
    }

    /// Like `run`, but returns a message if the program cannot be started or hangs.
    pub(super) fn try_run(&mut self) -> Result<Output, String> {
        let description = self.description();
        if is_in_outer_guest() {
            // The outer guest's console is all that shows how far a test has come.
            eprintln!("+ {description:.200}");
        }
        self.command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = self.start()?;
        let start = Instant::now();
        self.send_input(&mut process);
        let stdout = Capture::start(process.0.stdout.take().unwrap());
        let stderr = Capture::start(process.0.stderr.take().unwrap());

        loop {
            if !stdout.has_ended() {
                stdout.wait_for_end(LIMIT_CHECK_INTERVAL);
            } else if !stderr.has_ended() {
                stderr.wait_for_end(LIMIT_CHECK_INTERVAL);
            } else if let Some(status) = process.0.try_wait().unwrap() {
                note_progress(&format!("the end of {description}"));
                return Ok(Output {
                    code: status.code(),
                    stdout: stdout.bytes(),
                    stderr: stderr.text(),
                });
            } else {
                std::thread::sleep(EXIT_CHECK_INTERVAL);
            }

            postpone_backstop();
            if self.has_time_limit && self.is_overdue(&process, start) {
                let state = if process.has_ended() {
                    "had ended, but another process kept its output open"
                } else {
                    "was still running, and was killed"
                };
                self.watchdog.declare_hung();
                process.kill_with_descendants();
                return Err(format!(
                    "{description} hung: after {} s it {state}.\n--- stdout so far\n{}\n--- stderr so far\n{}",
                    start.elapsed().as_secs(),
                    stdout.text(),
                    stderr.text()
                ));
            }
        }
    }

    fn start(&mut self) -> Result<Process, String> {
        let description = self.description();
        if self.watchdog.has_hung() {
            return Err(format!("{description} was not started: the test has hung"));
        }
        note_progress(&format!("the start of {description}"));
        match self.command.spawn() {
            Ok(child) => Ok(Process(child)),
            Err(error) => Err(format!("{description}: {error}; see scripts/setup")),
        }
    }

    /// Writes the input in the background, and then closes the program's standard input.
    fn send_input(&self, process: &mut Process) {
        let mut stdin = process.0.stdin.take().unwrap();
        if self.input.is_empty() {
            return;
        }
        let input = self.input.clone();
        std::thread::spawn(move || {
            // A program may end without reading all its input.
            let _ = stdin.write_all(&input);
        });
    }

    fn is_overdue(&self, process: &Process, start: Instant) -> bool {
        // On a busy machine, a healthy program may spend most of its time waiting for a CPU.
        let limit = self.watchdog.limits.command + time_waiting_for_cpu(process.pid());
        if start.elapsed() <= limit {
            return false;
        }
        // A command may be slow because many others run beside it.
        self.watchdog.has_hung() || self.watchdog.time_without_progress() > limit
    }

    fn description(&self) -> String {
        let arguments: Vec<_> = self.command.get_args().collect();
        format!("{:?} {arguments:?}", self.command.get_program())
    }
}
