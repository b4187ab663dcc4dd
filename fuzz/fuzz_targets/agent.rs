//! Any bytes as what a guest's agent answers, and as the output of the scripts that we run in a guest.
#![no_main]

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use odorobo_cli::{CloudInitStatus, Connection, HostKeys, Interface};
use odorobo_host::deadline::Deadline;
use odorobo_host::stream::Stream;

/// The input must fit into a socket's buffer, because it is written before anything reads it.
const MAX_INPUT_BYTES: usize = 64 << 10;

/// A low limit on a reply's line, so that short inputs reach it.
const LINE_LIMIT: u64 = 1024;

/// A guest's text is cut after 500 characters, and then gets three dots.
const MAX_EXCERPT_CHARACTERS: usize = 503;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.len() <= MAX_INPUT_BYTES {
        check_replies(bytes);
    }
    let text = String::from_utf8_lossy(bytes);

    // A key goes into `known_hosts`, where it must be two words and nothing more.
    for key in HostKeys::parse(&text).keys {
        let words: Vec<&str> = key.split(' ').collect();
        assert_eq!(words.len(), 2);
        assert!(words.concat().bytes().all(|byte| byte.is_ascii_graphic()));
    }

    if let Some(status) = CloudInitStatus::parse(&text) {
        for message in status.errors.iter().chain(&status.warnings) {
            assert!(message.chars().count() <= MAX_EXCERPT_CHARACTERS);
        }
        let is_strict = false;
        assert!(status.errors.is_empty() || !status.has_succeeded(is_strict));
    }

    for interface in serde_json::from_slice::<Vec<Interface>>(bytes).unwrap_or_default() {
        assert!(interface.reachable_addresses().all(|ip| !ip.is_loopback()));
    }
});

/// Plays an agent that answers the first request properly, then sends `replies` and hangs up.
fn check_replies(replies: &[u8]) {
    let (host, mut guest) = UnixStream::pair().unwrap();
    let greeting = format!("{{\"return\": {}}}\n", std::process::id());
    let all = [b"\xff", greeting.as_bytes(), replies].concat();
    guest.write_all(&all).unwrap();
    guest.shutdown(Shutdown::Write).unwrap();

    let stream = Stream::new(host, Deadline::in_seconds(60));
    let Ok(mut connection) = Connection::open(stream, None) else {
        panic!("a proper first answer was refused");
    };
    // Each reply is one line within the limit, and its attachment is the bytes that follow.
    let mut rest = replies;
    while let Ok(reply) = connection.receive::<serde_json::Value>(LINE_LIMIT) {
        let line_length = rest.iter().position(|&byte| byte == b'\n').unwrap() + 1;
        assert!(line_length as u64 <= LINE_LIMIT);
        rest = rest[line_length..]
            .strip_prefix(&*reply.attachment)
            .unwrap();
    }
}
