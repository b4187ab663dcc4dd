//! Keeps the connection to the serial port open when the monitor is killed.
//!
//! If the connection closed with unread data, the VMM would disable the console until the next
//! boot. So the monitor sends a copy of the descriptor over a socket pair, and leaves that message
//! unread. The VMM holds the receiving end too, so the copy outlives the monitor.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, recv, sendmsg};

pub struct Keeper {
    pub sending_end: OwnedFd,
    pub receiving_end: OwnedFd,
}

impl Keeper {
    /// Keeps this connection in place of the previous one. A failure is ignored, because it only
    /// loses this protection.
    pub fn keep(&self, connection: BorrowedFd<'_>) {
        self.release();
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

    /// Releases the kept connection. The message is read with no room for descriptors, so the
    /// kernel closes the one in it.
    pub fn release(&self) {
        let _ = recv(&self.receiving_end, &mut [0; 1], RecvFlags::DONTWAIT);
    }
}
