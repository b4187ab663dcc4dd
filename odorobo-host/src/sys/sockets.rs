//! What the kernel knows of a connected socket.

use std::os::fd::{AsFd, AsRawFd};

use libc::c_int;

/// Whether the peer of a Unix stream has yet to read some of what has been sent to it.
pub fn has_unread_output(socket: impl AsFd) -> bool {
    let mut queued: c_int = 0;
    // SAFETY: TIOCOUTQ writes one int, which outlives the call. If it fails, it writes nothing.
    unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &raw mut queued) };
    queued > 0
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn output_is_unread_until_its_last_byte_has_been_read() {
        let (mut ours, mut peer) = UnixStream::pair().unwrap();
        ours.write_all(b"ab").unwrap();
        for _ in 0..2 {
            assert!(has_unread_output(&ours));
            peer.read_exact(&mut [0]).unwrap();
        }
        assert!(!has_unread_output(&ours));
    }
}
