//! Runs `ch-odorobo receive` on the target through `ssh`, and talks to it.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::text::shell_quote;

use crate::ops::migrate::link::{Frame, GREETING, Link};
use crate::ops::migrate::messages::{Order, Reply};
use crate::ops::tally::Tally;

/// The user's `~/.ssh/config` may ask for a terminal, a command or forwarded ports for this host.
/// These options turn all that off, and limit the wait for a dead host.
const SSH_OPTIONS: [&str; 7] = [
    "-T",
    "-enone",
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
    "-oConnectTimeout=20",
    "-oServerAliveInterval=10",
    "-oServerAliveCountMax=3",
];

/// A login script may print this much before our greeting.
const MAX_BYTES_BEFORE_GREETING: u64 = 64 << 10;
const MAX_STDERR_BYTES: usize = 2048;

/// The `ssh` process, which is ended when this is dropped.
struct SshProcess {
    child: Arc<Mutex<Child>>,
    /// What `ssh` has written to standard error.
    stderr: File,
}

/// The connection to the target.
pub struct Target {
    /// This field must come before `ssh`: dropping it first ends the program on the target.
    pub link: Link<Order, Reply>,
    pub host: String,
    ssh: SshProcess,
}

impl Target {
    pub fn connect(host: &str, env: &Environment) -> Result<Self> {
        let Some(program) = env.programs("ssh").next() else {
            return Err(Error::host("a migration needs ssh, which is not on PATH")
                .fix("install OpenSSH's client"));
        };
        let stderr = files::in_memory("ssh")?;
        let mut child = Command::new(program)
            .args(SSH_OPTIONS)
            .args(["--", host, "ch-odorobo", "receive"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone().cannot("run ssh")?)
            .spawn()
            .cannot("run ssh")?;
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (input, output) = pipes.ok_or("it has no pipes").cannot("run ssh")?;
        let ssh = SshProcess {
            child: Arc::new(Mutex::new(child)),
            stderr,
        };
        let input = File::from(OwnedFd::from(input));
        await_greeting(&input, host, &ssh)?;

        let child = Arc::clone(&ssh.child);
        let link = Link::new(input, OwnedFd::from(output).into(), move || end(&child, 1))?;
        Ok(Self {
            link,
            host: host.to_owned(),
            ssh,
        })
    }

    /// Sends an order, and waits for the next reply. A refusal is an error.
    pub fn ask(&mut self, order: &Order, tally: &Tally<'_>) -> Result<Reply> {
        self.link.sender.message(order)?;
        self.next_reply(tally)
    }

    pub fn next_reply(&mut self, tally: &Tally<'_>) -> Result<Reply> {
        loop {
            if let Some(Frame::Message(reply)) = self.link.receive_within(50)? {
                return self.fail_if_refused(reply);
            }
            tally.check_signal()?;
        }
    }

    pub fn fail_if_refused(&self, reply: Reply) -> Result<Reply> {
        match reply {
            Reply::Refused(remarks) => Err(remarks.on(&self.host).into_error()),
            reply => Ok(reply),
        }
    }

    pub fn unexpected_reply(&self) -> Error {
        Error::host(format!("{} has answered out of turn", self.host))
            .fix("install the same release of odorobo-ext on both hosts")
    }

    /// Ends the connection, even while another thread is blocked on it.
    pub fn cut(&self) {
        end(&self.ssh.child, 0);
    }
}

/// Reads up to the target's greeting. There is no time limit, since `ssh` may be asking the user
/// for a password.
fn await_greeting(input: &File, host: &str, ssh: &SshProcess) -> Result<()> {
    let (program, _) = GREETING.split_once(' ').unwrap_or_default();
    let mut line = Vec::new();
    let mut input = input.take(MAX_BYTES_BEFORE_GREETING);
    // Frames follow right after the greeting, so this reads one byte at a time.
    let mut byte = [0];
    while input.read_exact(&mut byte).is_ok() {
        if byte != *b"\n" {
            line.extend(byte);
        } else if line == GREETING.as_bytes() {
            return Ok(());
        } else if line.starts_with(program.as_bytes()) {
            return Err(Error::host(format!(
                "{host} has a release of odorobo-ext that migrates in another way"
            ))
            .fix("install the same release on both hosts"));
        } else {
            line.clear();
        }
    }
    Err(Error::host(format!("cannot run ch-odorobo on {host}: {}", ssh.last_words())).fix(format!(
        "`ssh {} ch-odorobo migrate --help` must work: put any port or key in ~/.ssh/config, and install \
         or upgrade ch-odorobo there",
        shell_quote(host)
    )))
}

impl SshProcess {
    /// Ends `ssh`, and returns its standard error as one line.
    fn last_words(&self) -> String {
        end(&self.child, 2);
        let mut bytes = vec![0; MAX_STDERR_BYTES];
        let count = self.stderr.read_at(&mut bytes, 0).unwrap_or(0);
        let text = String::from_utf8_lossy(&bytes[..count]);
        let words: Vec<_> = text.split_whitespace().collect();
        if words.is_empty() {
            return "ssh ended without a word".to_owned();
        }
        words.join(" ")
    }
}

impl Drop for SshProcess {
    fn drop(&mut self) {
        end(&self.child, 5);
    }
}

/// Gives `ssh` this many seconds to end by itself, and then kills it.
fn end(child: &Mutex<Child>, seconds: u64) {
    let lock = || child.lock().unwrap_or_else(PoisonError::into_inner);
    let deadline = Deadline::in_seconds(seconds);
    let is_running = || matches!(lock().try_wait(), Ok(None));
    while is_running() && deadline.pause_ms(5) {}
    let mut child = lock();
    let _ = child.kill();
    let _ = child.wait();
}
