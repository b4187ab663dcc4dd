//! Collects a program's output in the background, so that a test never blocks on reading it.

use std::io::{ErrorKind, Read};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Capture {
    received: Arc<Mutex<Received>>,
    end_of_stream: Arc<Condvar>,
}

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    has_ended: bool,
}

impl Capture {
    pub fn start(stream: impl Read + Send + 'static) -> Self {
        let capture = Self::default();
        let shared = capture.clone();
        std::thread::spawn(move || shared.read_all(stream));
        capture
    }

    /// What has arrived so far.
    pub fn bytes(&self) -> Vec<u8> {
        self.received.lock().unwrap().bytes.clone()
    }

    /// What has arrived so far, as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    pub fn has_ended(&self) -> bool {
        self.received.lock().unwrap().has_ended
    }

    /// Waits until the stream has ended, or for `timeout`.
    pub fn wait_for_end(&self, timeout: Duration) {
        let received = self.received.lock().unwrap();
        let _received = self
            .end_of_stream
            .wait_timeout_while(received, timeout, |received| !received.has_ended)
            .unwrap();
    }

    fn read_all(&self, mut stream: impl Read) {
        let mut buffer = [0; 8192];
        loop {
            match stream.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // A terminal reports its end as an error.
                Ok(0) | Err(_) => break,
                Ok(count) => {
                    let mut received = self.received.lock().unwrap();
                    received.bytes.extend_from_slice(&buffer[..count]);
                }
            }
        }
        self.received.lock().unwrap().has_ended = true;
        self.end_of_stream.notify_all();
    }
}
