//! Relays between standard input and output and a stream. Each direction can end before the other.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};

/// Relays until the guest has closed the stream, or until both directions have ended.
pub fn relay(guest: UnixStream) -> io::Result<()> {
    // The thread closes this pipe when standard input has ended, which `poll` below can wait for.
    let (input_ended, held_while_input_lasts) = io::pipe()?;
    let to_guest = guest.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        let _ = copy(io::stdin(), &to_guest);
        let _ = to_guest.shutdown(Shutdown::Write);
        drop(held_while_input_lasts);
    })?;

    let unbuffered_stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if let Err(error) = copy(&guest, unbuffered_stdout) {
        let other_side_left = matches!(
            error.kind(),
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
        );
        return if other_side_left { Ok(()) } else { Err(error) };
    }

    // The guest has finished sending, but may still be reading. So signal the end of output,
    // whether standard output is a socket or a pipe, and go on relaying the input.
    let _ = rustix::net::shutdown(io::stdout(), rustix::net::Shutdown::Write);
    rustix::stdio::dup2_stdout(File::open("/dev/null")?)?;
    let mut ends = [
        PollFd::new(&guest, PollFlags::HUP),
        PollFd::new(&input_ended, PollFlags::HUP),
    ];
    poll(&mut ends, None)?;
    Ok(())
}

/// Copies until the end of `from`. `io::copy` would use `splice`, which can hold data back.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
