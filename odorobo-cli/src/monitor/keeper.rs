//! Keeps the connection to the serial port open when the monitor is killed.
//!
//! A connection that closes with unread data ends the console until the next boot. So a copy of it
//! is sent, and left unread, on a socket that the VMM holds too.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, recv, sendmsg};

pub struct Keeper {
    pub sending_end: OwnedFd,
    pub receiving_end: OwnedFd,
}

impl Keeper {
    /// Keeps this connection in place of the last. If that fails, only this protection is lost.
    pub fn keep(&self, connection: BorrowedFd<'_>) {
        self.let_go();
        let connections = [connection];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&connections));
        let message = [IoSlice::new(b"c")];
        let _ = sendmsg(
            &self.sending_end,
            &message,
            &mut control,
            SendFlags::DONTWAIT,
        );
    }

    /// The kernel closes a descriptor whose message is read without room for it.
    pub fn let_go(&self) {
        let _ = recv(&self.receiving_end, &mut [0; 1], RecvFlags::DONTWAIT);
    }
}
