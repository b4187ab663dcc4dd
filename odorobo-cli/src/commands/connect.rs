//! `connect`: joins standard input and output to a guest's vsock port. Each direction ends by itself.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::time::Duration;

use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};

use crate::guest::vsock;
use crate::vmm::Machine;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// The guest's vsock port
    port: u32,
    /// How long the guest may take to accept
    #[arg(long, default_value = "30s", value_parser = super::duration)]
    timeout: Duration,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let machine = Machine::find_running(&self.vm)?;
        let stream = vsock::connect(
            vsock::socket_of(&machine)?,
            self.port,
            Deadline::after(self.timeout),
        )?;
        stream
            .into_inner()
            .and_then(relay)
            .cannot(format_args!("relay vsock port {}", self.port))
    }
}

/// Copies until the end, or until either side has gone. `io::copy` would splice, which can hold data back.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from
            .read(&mut buffer)
            .and_then(|count| to.write_all(&buffer[..count]).map(|()| count))
        {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

fn relay(guest: std::os::unix::net::UnixStream) -> io::Result<()> {
    let (input_ended, while_input_lasts) = io::pipe()?;
    let to_guest = guest.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        let _ = pump(io::stdin(), &to_guest);
        let _ = to_guest.shutdown(Shutdown::Write);
        drop(while_input_lasts);
    })?;
    match pump(
        &guest,
        File::from(io::stdout().as_fd().try_clone_to_owned()?),
    ) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
            ) =>
        {
            return Ok(());
        }
        outcome => outcome?,
    }
    // The guest has said all that it will, and may still be listening.
    let _ = rustix::net::shutdown(io::stdout(), rustix::net::Shutdown::Write);
    rustix::stdio::dup2_stdout(File::open("/dev/null")?)?;
    poll(
        &mut [
            PollFd::new(&guest, PollFlags::HUP),
            PollFd::new(&input_ended, PollFlags::HUP),
        ],
        None,
    )?;
    Ok(())
}
