//! Runs programs, and fails a test with all that they printed.

use std::ffi::OsStr;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub struct Cmd {
    pub command: Command,
    input: Vec<u8>,
}

pub struct Output {
    /// None for a program that a signal ended.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    /// Both streams.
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
        }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Several arguments, split at spaces.
    pub fn words(self, words: &str) -> Self {
        words.split_whitespace().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    #[track_caller]
    pub fn run(&mut self) -> Output {
        if super::outer::is_inside() {
            // The outer guest's console is all that shows how far a test has come.
            eprintln!("+ {:.200}", self.shown());
        }
        let spawned = self
            .command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.unwrap_or_else(|error| {
            panic!(
                "{:?}: {error}; see scripts/setup",
                self.command.get_program()
            )
        });
        let (mut stdin, input) = (child.stdin.take().unwrap(), &self.input);
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(
            !stderr.contains("panicked at"),
            "{}\n{stderr}",
            self.shown()
        );
        Output {
            code: output.status.code(),
            stdout: output.stdout,
            stderr,
        }
    }

    fn shown(&self) -> String {
        format!(
            "{:?} {:?}",
            self.command.get_program(),
            self.command.get_args().collect::<Vec<_>>()
        )
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) -> Output {
        let output = self.run();
        assert_eq!(
            output.code,
            Some(code),
            "{}\n{}",
            self.shown(),
            output.text()
        );
        output
    }

    /// Standard output, of a program that must succeed.
    #[track_caller]
    pub fn ok(self) -> String {
        String::from_utf8_lossy(&self.exits(0).stdout).into_owned()
    }

    /// Both streams, of a program that must exit with 1.
    #[track_caller]
    pub fn fails(self) -> String {
        self.exits(1).text()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    pub fn spawn(mut self) -> Process {
        Process(self.command.stdin(Stdio::null()).spawn().unwrap())
    }
}

/// A child that is killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
