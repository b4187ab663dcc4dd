//! Holds a migration at a chosen step, so that a test can cause a fault at exactly that moment.
//!
//! On the hosts of a `Pair`, `ssh` is a link to this test program. It runs the real ssh, relays the
//! frames that the two hosts exchange, and holds back the frame of the chosen step.
//!
//! The test and this `ssh` talk through files in the host's folder. The test writes the step's name
//! to `tripwire`. `ssh` renames that to `tripped` when it holds the frame. The test then writes
//! `pass` or `cut` to `verdict`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::host::Host;
use super::process::Process;
use super::wait::eventually;

const REAL_SSH: &str = "/usr/bin/ssh";
/// A frame is one byte for its kind, four for its length, and its content. A heartbeat is of the
/// kind 0, and is empty.
const HEARTBEAT: [u8; 5] = [0; 5];
const MESSAGE: u8 = 1;
const DATA: u8 = 2;

/// The numbers of three commands in the VMM's migration stream, each with the name of its step.
const STREAM_COMMANDS: [(u8, &str); 3] = [(4, "Memory"), (3, "State"), (8, "Complete")];

/// The steps of a live migration, in order. Each is named after a message between the hosts, or
/// after a command in the VMM's stream. `Completed` is the VMM's reply to `Complete`.
pub const LIVE_STEPS: [&str; 10] = [
    "Check",
    "Checked",
    "Begin",
    "Ready",
    "Memory",
    "State",
    "Complete",
    "Completed",
    "Commit",
    "Decided",
];
pub const OFFLINE_STEPS: [&str; 8] = [
    "Checked",
    "Begin",
    "Ready",
    "File",
    "EndOfFile",
    "Whole",
    "Commit",
    "Decided",
];

/// A running `migrate` command, for which the frame of the chosen step is being held back.
pub struct HeldMigration<'a> {
    host: &'a Host,
    pub command: Process,
}

impl Host {
    /// Runs `ch-odorobo migrate` with these arguments, as far as `step`.
    #[track_caller]
    pub fn migrate_until(&self, step: &str, words: &str) -> HeldMigration<'_> {
        for name in ["tripped", "verdict"] {
            let _ = fs::remove_file(self.path(name));
        }
        self.write("tripwire", step);
        let output = File::create(self.path("migrate.log")).unwrap();
        let mut migrate = self.cli("migrate").words(words);
        migrate.command.stdout(output.try_clone().unwrap());
        migrate.command.stderr(output);
        let mut command = migrate.spawn();
        eventually(&format!("the migration is at {step}"), || {
            assert!(!command.has_ended(), "{}", self.read("migrate.log"));
            self.path("tripped").exists()
        });
        HeldMigration {
            host: self,
            command,
        }
    }
}

impl HeldMigration<'_> {
    /// Lets the frame arrive, and waits for the command to end. Returns whether it has succeeded,
    /// and all that it has printed.
    pub fn go_on(self) -> (bool, String) {
        self.end_with("pass")
    }

    /// Ends the connection, and loses the frame. Returns as `go_on` does.
    pub fn cut(self) -> (bool, String) {
        self.end_with("cut")
    }

    fn end_with(mut self, verdict: &str) -> (bool, String) {
        self.host.write("verdict", verdict);
        let status = self.command.wait();
        let output = self.host.read("migrate.log");
        assert!(!output.contains("panicked at"), "{output}");
        (status.success(), output)
    }
}

/// Acts as `ssh`.
pub fn main() -> ExitCode {
    let mut ssh = Command::new(REAL_SSH);
    ssh.args(std::env::args_os().skip(1));
    let Ok(step) = fs::read_to_string(in_host("tripwire")) else {
        panic!("cannot run {REAL_SSH}: {}", ssh.exec());
    };
    let mut ssh = Process(
        ssh.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let wire = &*Box::leak(Box::new(Wire {
        step,
        command: parent_id(),
        has_tripped: AtomicBool::new(false),
        is_complete: AtomicBool::new(false),
        is_cut: AtomicBool::new(false),
    }));
    let to_target = ssh.0.stdin.take().unwrap();
    let mut from_target = ssh.0.stdout.take().unwrap();
    let mut to_source = File::from(io::stdout().as_fd().try_clone_to_owned().unwrap());
    thread::spawn(move || wire.relay(io::stdin(), to_target));
    let replies = thread::spawn(move || {
        pass_greeting(&mut from_target, &mut to_source)?;
        wire.relay(from_target, to_source)
    });
    while !replies.is_finished() && !wire.is_cut.load(Ordering::SeqCst) {
        thread::sleep(Duration::from_millis(10));
    }
    ExitCode::SUCCESS
}

fn in_host(name: &str) -> impl AsRef<Path> {
    Path::new("/run/host").join(name)
}

/// Passes on the target's greeting, which comes before the first frame. It is an empty line and one
/// line of text.
fn pass_greeting(input: &mut impl Read, output: &mut impl Write) -> io::Result<()> {
    let mut lines = 0;
    let mut byte = [0];
    while lines < 2 {
        input.read_exact(&mut byte)?;
        output.write_all(&byte)?;
        if byte == *b"\n" {
            lines += 1;
        }
    }
    Ok(())
}

struct Wire {
    step: String,
    /// The process id of the `migrate` command, which is this process's parent.
    command: u32,
    has_tripped: AtomicBool,
    /// Whether the VMM's `Complete` has been seen, so that the next header is the reply to it.
    is_complete: AtomicBool,
    is_cut: AtomicBool,
}

impl Wire {
    fn relay(&self, mut input: impl Read, mut output: impl Write) -> io::Result<()> {
        loop {
            let mut header = [0; 5];
            input.read_exact(&mut header)?;
            let [kind, length @ ..] = header;
            let mut content = vec![0; u32::from_be_bytes(length) as usize];
            input.read_exact(&mut content)?;
            let is_chosen_step = self.step_of(kind, &content) == Some(&self.step);
            // Only the first frame of that step is held, in whichever direction it goes.
            let is_held = is_chosen_step && !self.has_tripped.swap(true, Ordering::SeqCst);
            if is_held && !self.may_pass(&mut output)? {
                self.is_cut.store(true, Ordering::SeqCst);
                return Ok(());
            }
            output.write_all(&header)?;
            output.write_all(&content)?;
        }
    }

    /// The step that a frame belongs to, if any. A message is JSON whose first string is its name.
    /// A request or a reply in the VMM's stream has a header of 16 bytes, which starts with its
    /// number.
    fn step_of<'a>(&self, kind: u8, content: &'a [u8]) -> Option<&'a str> {
        if kind == MESSAGE {
            return str::from_utf8(content).ok()?.split('"').nth(1);
        }
        if kind != DATA || content.len() != 16 || content[1..8] != [0; 7] {
            return None;
        }
        if self.is_complete.load(Ordering::SeqCst) {
            return Some("Completed");
        }
        let (_, name) = STREAM_COMMANDS
            .into_iter()
            .find(|(command, _)| *command == content[0])?;
        self.is_complete.store(name == "Complete", Ordering::SeqCst);
        Some(name)
    }

    /// Waits for the test's verdict, and meanwhile sends heartbeats so that the receiver does not
    /// time out. If the command ends first, the frame is lost.
    fn may_pass(&self, output: &mut impl Write) -> io::Result<bool> {
        // A command may make several connections, and only one of them trips.
        fs::rename(in_host("tripwire"), in_host("tripped"))?;
        while parent_id() == self.command {
            match fs::read_to_string(in_host("verdict")).as_deref() {
                Ok("pass") => return Ok(true),
                Ok("cut") => break,
                _ => {}
            }
            // An error is ignored, because the test gives its verdict even if the receiver has
            // gone.
            let _ = output.write_all(&HEARTBEAT);
            thread::sleep(Duration::from_millis(20));
        }
        Ok(false)
    }
}
