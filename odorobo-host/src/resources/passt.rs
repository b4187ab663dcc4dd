//! Networking without privileges, as a resource: a passt process that the VMM reaches by
//! vhost-user.
//!
//! passt's standard input is a pipe whose other end only the VMM holds. When that end closes, the
//! kernel sends passt SIGIO, which ends it. Its own `--one-off` would end it at the guest's first
//! reboot instead.

use std::fs;
use std::io::PipeWriter;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::{Forward, Protocol};
use odorobo_model::plan::Passt;

use super::resource::{Holdings, Resource, VmContext};
use crate::deadline::Deadline;
use crate::env::Environment;
use crate::{files, sys};

const HOW_TO_INSTALL: &str = "install a passt with vhost-user, from 2025 or later";

/// passt relays DNS queries for these addresses to the host's resolver, and offers them to the guest
/// in the place of a resolver on the host's loopback. No host picks an address in 169.254.0.0/24 for
/// itself, and the second has a unique local prefix of our own.
const DNS_RELAYS: [&str; 2] = ["169.254.0.53", "fd6f:646f:726f::53"];

/// A guest can make passt warn. Its log stops at this size, so that it cannot fill the runtime folder.
const MAX_LOG_BYTES: u64 = 32 << 10;

impl Resource for &Passt {
    fn check(&self, context: &VmContext<'_>, _: &mut Vec<Diagnostic>) -> Result<()> {
        program(context.env).map_err(|error| error.at(self.place.clone()))?;
        Ok(())
    }

    /// This adds no leftover, because passt's files are removed with the VM's runtime folder.
    fn acquire(self, context: &VmContext<'_>, holdings: &mut Holdings) -> Result<()> {
        let (process, lifeline) =
            start(self, context.env).map_err(|error| error.at(self.place.clone()))?;
        holdings.descriptors.push(lifeline.into());
        holdings.helpers.push(process);
        Ok(())
    }
}

/// Finds passt, and checks that it is recent enough. The check has to run passt, so a start makes
/// it only after passt has failed.
pub fn check_version(env: &Environment) -> Result<PathBuf> {
    let program = program(env)?;
    let help = Command::new(&program)
        .arg("--help")
        .output()
        .cannot("run passt")?;
    let help = [help.stdout, help.stderr].concat();
    if !String::from_utf8_lossy(&help).contains("--vhost-user") {
        let message = format!("{} has no vhost-user mode", program.display());
        return Err(Error::host(message).fix(HOW_TO_INSTALL));
    }
    Ok(program)
}

fn program(env: &Environment) -> Result<PathBuf> {
    env.programs("passt").next().ok_or_else(|| {
        Error::host("`user: true` needs passt, which is not on PATH").fix(HOW_TO_INSTALL)
    })
}

fn command(passt: &Passt, pid_file: &Path, env: &Environment) -> Result<Command> {
    let mut command = Command::new(program(env)?);
    command.args(["--vhost-user", "--foreground", "--quiet"]);
    // By default passt lets the guest reach the host's loopback through the gateway's address.
    command.arg("--no-map-gw");
    for address in DNS_RELAYS {
        command.arg(format!("--dns-forward={address}"));
    }
    if let Some(mtu) = passt.mtu {
        command.arg(format!("--mtu={mtu}"));
    }
    for Forward {
        host,
        guest,
        protocol,
        address,
    } in &passt.forward
    {
        let flag = match protocol {
            Protocol::Tcp => "--tcp-ports",
            Protocol::Udp => "--udp-ports",
        };
        command.arg(format!("{flag}={address}/{host}:{guest}"));
    }
    command.arg("--socket").arg(&passt.socket);
    command.arg("--pid").arg(pid_file);
    Ok(command)
}

/// Starts passt, and waits until it listens. It runs for as long as the returned pipe is open.
fn start(passt: &Passt, env: &Environment) -> Result<(Child, PipeWriter)> {
    let log_file = passt.socket.with_extension("log");
    let pid_file = passt.socket.with_extension("pid");
    files::remove(&passt.socket)?;
    files::remove(&pid_file)?;
    files::remove(&passt.socket.with_extension("sock.repair"))?;
    let log = files::private_file()
        .truncate(true)
        .open(&log_file)
        .cannot_at("create", &log_file)?;

    let (reader, writer) = std::io::pipe().cannot("create a pipe")?;
    let mut command = command(passt, &pid_file, env)?;
    command
        .stdin(reader.try_clone().cannot("create a pipe")?)
        .stdout(Stdio::null())
        .stderr(log);
    sys::with_file_size_limit(&mut command, MAX_LOG_BYTES);
    sys::without_callers_descriptors(&mut command, &[]).cannot("run passt")?;
    let mut process = sys::in_new_session(&mut command)
        .spawn()
        .cannot("run passt")?;
    let tied = sys::signal_on_hangup(&reader, process.id());
    if tied.is_ok() && becomes_ready(&mut process, &pid_file) {
        return Ok((process, writer));
    }

    // It may have ended by itself already.
    let _ = process.kill();
    let _ = process.wait();
    tied.cannot("tie passt to the VMM")?;
    check_version(env)?;
    let log = fs::read_to_string(&log_file).unwrap_or_default();
    let first_lines: Vec<_> = log.lines().take(5).collect();
    Err(
        Error::host(format!("passt did not start: {}", first_lines.join("; "))).fix(
            "check that the forwarded ports are free, and above 1023 for users other than root",
        ),
    )
}

/// passt writes its process id once its ports are bound.
fn becomes_ready(process: &mut Child, pid_file: &Path) -> bool {
    let deadline = Deadline::in_seconds(30);
    while matches!(process.try_wait(), Ok(None)) && deadline.pause_ms(2) {
        if fs::metadata(pid_file).is_ok_and(|file| file.len() > 0) {
            return true;
        }
    }
    false
}
