//! Starts a VMM that waits for a guest, and passes the source's stream to it. The guest arrives paused.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::history::{Level, VmmLine};

use super::checks::CheckedOffer;
use crate::machine::Machine;
use crate::ops::migrate::link::{Frame, Link, Sender};
use crate::ops::migrate::messages::{Order, Reply};
use crate::ops::start_resumed::start_resumed;

/// The time limit of the API request that receives the guest. A migration that stalls is ended long
/// before.
const RECEIVE_SECONDS: u64 = 7 * 86_400;
const LISTEN_SECONDS: u64 = 60;
/// How long the VMM may refuse more of the stream, and how long it may take to answer after the
/// stream has ended.
const STALL_SECONDS: u64 = 120;
const LOG_TAIL_BYTES: usize = 16 << 10;

pub fn receive_guest(
    checked: &CheckedOffer,
    link: &mut Link<Reply, Order>,
    env: &Environment,
) -> Result<()> {
    // The source has shown these warnings already, after the checks.
    let repeated = &mut Vec::new();
    let machine = start_resumed(&checked.request, checked.offer.id, || {}, env, repeated)?;

    let path = machine.record.launched.folder.migration_socket();
    files::remove(&path)?;
    let api = machine.api(Deadline::in_seconds(RECEIVE_SECONDS))?;
    thread::scope(|scope| {
        let receive = || api.receive_migration(&path);
        let receiving = thread::Builder::new()
            .spawn_scoped(scope, receive)
            .cannot("start a thread")?;
        let relayed = relay(&machine, link, || receiving.is_finished());
        let patience = Deadline::in_seconds(if relayed.is_ok() { STALL_SECONDS } else { 2 });
        while !receiving.is_finished() {
            if !patience.pause_ms(1) {
                // The source may run the guest on the same disks again, so nothing may be flushed.
                machine.kill_without_flush()?;
                break;
            }
        }
        let _ = files::remove(&path);
        // Only the VMM's own answer says whether it has the whole guest.
        match receiving
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        {
            Ok(()) => Ok(()),
            Err(refusal) => {
                let error = Error::vmm(format!("the VMM did not take the guest: {refusal}"));
                Err(error.followed_by(complaints_of(&machine)))
            }
        }
    })
}

/// Relays the stream until the VMM closes it, the source sends an order, or the connection is lost.
/// None of those is an error here; it is an error only if the relay cannot begin.
fn relay(
    machine: &Machine,
    link: &mut Link<Reply, Order>,
    has_answered: impl Fn() -> bool,
) -> Result<()> {
    let path = machine.record.launched.folder.migration_socket();
    let deadline = Deadline::in_seconds(LISTEN_SECONDS);
    let socket = loop {
        match UnixStream::connect(&path) {
            Err(_) if !has_answered() && deadline.pause_ms(2) => {}
            connected => break connected.cannot_at("connect to", &path)?,
        }
    };
    socket
        .set_write_timeout(Some(Duration::from_secs(STALL_SECONDS)))
        .cannot_at("connect to", &path)?;

    let sender = link.sender.clone();
    thread::scope(|scope| {
        let forward = || forward_replies(&socket, &sender);
        let forwarding = thread::Builder::new()
            .spawn_scoped(scope, forward)
            .cannot("start a thread")?;
        let _ = sender.message(&Reply::Ready);
        while !forwarding.is_finished() {
            match link.receive_within(2) {
                Ok(Some(Frame::Data(bytes))) => {
                    if (&socket).write_all(&bytes).is_err() {
                        break;
                    }
                }
                Ok(None) => {}
                Ok(Some(Frame::Message(order))) => {
                    link.put_back(order);
                    break;
                }
                Err(_) => break,
            }
        }
        let _ = socket.shutdown(Shutdown::Both);
        Ok(())
    })
}

fn forward_replies(mut socket: &UnixStream, sender: &Sender<Reply>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = socket.read(&mut buffer) {
        if sender.data(&[&buffer[..count]]).is_err() {
            return;
        }
    }
}

/// The warnings and errors in the VMM's log. Its answer does not say why it has given up, and the
/// log is about to be removed.
fn complaints_of(machine: &Machine) -> Vec<Diagnostic> {
    // The monitor writes to the log a moment after the VMM has printed.
    thread::sleep(Duration::from_millis(200));
    let log = machine
        .logs()
        .current()
        .vmm
        .tail(LOG_TAIL_BYTES)
        .unwrap_or_default();
    let mut complaints = Vec::new();
    for line in String::from_utf8_lossy(&log).lines().map(VmmLine::parse) {
        if line.level.is_some_and(|level| level != Level::Verbose) {
            complaints.push(Diagnostic::note(format!("VMM: {}", line.message)));
        }
    }
    complaints
}
