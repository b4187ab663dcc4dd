//! Networking without privileges: a passt process that the VMM reaches by vhost-user.
//!
//! passt's standard input is a pipe whose other end only the VMM holds. When that closes, the kernel
//! sends passt SIGIO, which ends it. `--one-off` would end it at the guest's first reboot instead.

use std::fs;
use std::io::PipeWriter;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::{Forward, Protocol};
use odorobo_model::plan::Passt;

use crate::env::Environment;
use crate::stream::Deadline;
use crate::{files, sys};

const INSTALL: &str = "install a passt with vhost-user, from 2025 or later";

pub fn program() -> Result<PathBuf> {
    Environment::read()
        .programs("passt")
        .next()
        .ok_or_else(|| Error::host("`user: true` needs passt, which is not on PATH").fix(INSTALL))
}

/// Checks that the installed passt is recent enough. This runs it, so a launch does not ask.
pub fn check_version() -> Result<PathBuf> {
    let program = program()?;
    let help = Command::new(&program)
        .arg("--help")
        .output()
        .cannot("run passt")?;
    if !String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("--vhost-user") {
        return Err(
            Error::host(format!("{} has no vhost-user mode", program.display())).fix(INSTALL),
        );
    }
    Ok(program)
}

fn arguments(wanted: &Passt) -> Vec<String> {
    // By default passt lets the guest reach the host's loopback through the gateway's address.
    let mut arguments =
        Vec::from(["--vhost-user", "--foreground", "--quiet", "--no-map-gw"].map(String::from));
    arguments.extend(wanted.mtu.map(|mtu| format!("--mtu={mtu}")));
    arguments.extend(wanted.forward.iter().map(
        |Forward {
             host,
             guest,
             protocol,
             address,
         }| {
            format!(
                "--{}-ports={address}/{host}:{guest}",
                if *protocol == Protocol::Tcp {
                    "tcp"
                } else {
                    "udp"
                }
            )
        },
    ));
    arguments
}

/// Starts passt and waits until it listens. It runs as long as the returned pipe is open.
pub fn start(wanted: &Passt) -> Result<PipeWriter> {
    let [log, ready, repair] =
        ["log", "pid", "sock.repair"].map(|end| wanted.socket.with_extension(end));
    [&wanted.socket, &ready, &repair]
        .into_iter()
        .try_for_each(|path| files::remove(path))?;
    let errors = files::private_file()
        .truncate(true)
        .open(&log)
        .cannot_at("create", &log)?;
    let (reader, writer) = std::io::pipe().cannot("create a pipe")?;
    let mut command = Command::new(program()?);
    command
        .args(arguments(wanted))
        .arg("--socket")
        .arg(&wanted.socket)
        .arg("--pid")
        .arg(&ready);
    command
        .stdin(reader.try_clone().cannot("create a pipe")?)
        .stdout(Stdio::null())
        .stderr(errors);
    let mut passt = sys::in_new_session(&mut command)
        .spawn()
        .cannot("run passt")?;
    let tied = sys::signal_on_hangup(&reader, passt.id());

    // passt writes its process id once its ports are bound.
    let deadline = Deadline::after(Duration::from_secs(30));
    while tied.is_ok() && matches!(passt.try_wait(), Ok(None)) && deadline.pause(2) {
        if fs::metadata(&ready).is_ok_and(|file| file.len() > 0) {
            return Ok(writer);
        }
    }
    let _ = passt.kill().and_then(|()| passt.wait());
    tied.cannot("tie passt to the VMM")?;
    check_version()?;
    let log = fs::read_to_string(&log).unwrap_or_default();
    let error = Error::host(format!(
        "passt did not start: {}",
        log.lines().take(5).collect::<Vec<_>>().join("; ")
    ));
    Err(error
        .fix("check that the forwarded ports are free, and above 1023 for users other than root"))
}
