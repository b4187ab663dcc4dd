//! The console's socket of a VM that has no guest. As in the VMM, a new client disconnects the
//! previous one.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use super::error::Result;

pub struct ConsoleSocket {
    /// `serial` or `console`.
    device: &'static str,
    path: String,
    listener: UnixListener,
    client: Option<UnixStream>,
}

impl ConsoleSocket {
    pub fn bind_all(config: &Value) -> Result<Vec<Self>> {
        let mut sockets = Vec::new();
        for device in ["serial", "console"] {
            if let Some(path) = config[device]["socket"].as_str() {
                // Binding fails on a stale socket, as it does in the VMM.
                let listener = UnixListener::bind(path)?;
                listener.set_nonblocking(true)?;
                sockets.push(Self {
                    device,
                    path: path.to_owned(),
                    listener,
                    client: None,
                });
            }
        }
        Ok(sockets)
    }

    /// The descriptors to poll before the next call of [`serve`](Self::serve).
    pub fn to_poll(&self) -> Vec<PollFd<'_>> {
        let mut descriptors = vec![PollFd::new(&self.listener, PollFlags::IN)];
        if let Some(client) = &self.client {
            descriptors.push(PollFd::new(client, PollFlags::IN));
        }
        descriptors
    }

    /// Greets a client that is waiting with a line such as `serial, boot 2`, and echoes what it
    /// types.
    pub fn serve(&mut self, boot_count: u32) {
        self.echo();
        if let Ok((mut client, _)) = self.listener.accept() {
            // The client may have left already.
            let _ = writeln!(client, "{}, boot {boot_count}", self.device);
            self.client = Some(client);
        }
    }

    fn echo(&mut self) {
        let Some(client) = &mut self.client else {
            return;
        };
        let at_once = Timespec::default();
        if poll(&mut [PollFd::new(client, PollFlags::IN)], Some(&at_once)) != Ok(1) {
            return;
        }
        let mut typed = [0; 16 << 10];
        match client.read(&mut typed) {
            Ok(count @ 1..) => drop(client.write_all(&typed[..count])),
            Ok(_) | Err(_) => self.client = None,
        }
    }

    pub fn close_client(&mut self) {
        self.client = None;
    }
}

impl Drop for ConsoleSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
