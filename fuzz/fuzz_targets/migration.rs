//! Any bytes as the VMM's migration stream, and as what the other host of a migration sends.
#![no_main]

use std::io::Read;
use std::sync::mpsc::sync_channel;

use odorobo_cli::{Frame, Order, Reply, read_frames};
use odorobo_fuzz::{InPieces, assert_json_is_stable};
use odorobo_model::migration::{Command, Header, bytes_in_ranges, differing_sections};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The size of a range in the VMM's table of memory.
const RANGE_BYTES: usize = 16;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_vmm_stream(bytes);
    check_messages::<Order>(bytes);
    check_messages::<Reply>(bytes);
    if let Ok(Order::Check(offer)) = serde_json::from_slice(bytes) {
        let manifest = &offer.portable_manifest;
        assert!(differing_sections(manifest, manifest).is_empty());
    }
});

fn check_vmm_stream(bytes: &[u8]) {
    if let Some(start) = bytes.first_chunk()
        && let Ok(header) = Header::parse(*start)
    {
        // The target is never told to run the guest, and gets every other request as it is.
        let runs_guest = Command::Complete { was_running: true };
        let passed_on = Header::parse(header.for_target).unwrap();
        assert_ne!(passed_on.command, runs_guest);
        assert_eq!(passed_on.length, header.length);
        assert_eq!(header.for_target == *start, header.command != runs_guest);
    }

    // A table may be read in parts.
    if let Ok(total) = bytes_in_ranges(bytes) {
        let ranges = bytes.chunks(RANGE_BYTES);
        let sum: u64 = ranges.map(|range| bytes_in_ranges(range).unwrap()).sum();
        assert_eq!(sum, total);
    }
}

fn check_messages<Message: Serialize + DeserializeOwned>(bytes: &[u8]) {
    // A mutation seldom keeps a frame's length right, so the input is also tried without a frame.
    if let Ok(message) = serde_json::from_slice::<Message>(bytes) {
        assert_json_is_stable(&message);
    }
    assert_eq!(
        frames_in::<Message>(InPieces(bytes), bytes.len()),
        frames_in::<Message>(bytes, bytes.len())
    );
}

/// The content of each frame, up to the first fault.
fn frames_in<Message: Serialize + DeserializeOwned>(input: impl Read, size: usize) -> Vec<Vec<u8>> {
    // There are fewer frames than bytes, so the queue never fills.
    let (queue, frames) = sync_channel(size);
    read_frames::<Message>(input, &queue).unwrap_err();
    let content_of = |frame| match frame {
        Frame::Message(message) => serde_json::to_vec(&message).unwrap(),
        Frame::Data(data) => data,
    };
    frames.try_iter().map(content_of).collect()
}
