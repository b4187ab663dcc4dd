//! Any bytes as what a guest writes to its console, which `logs` turns into plain text.
#![no_main]

use odorobo_cli::PlainText;
use odorobo_fuzz::{InPieces, assert_printable};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = PlainText::new().convert(bytes);
    assert_printable(&whole.replace('\t', " "));

    // No escape sequence can hide the end of a line.
    let line_feeds = bytes.iter().filter(|&&byte| byte == b'\n').count();
    assert!(whole.matches('\n').count() >= line_feeds);

    let mut converter = PlainText::new();
    let pieces = InPieces(bytes).map(|piece| converter.convert(piece));
    assert_eq!(pieces.collect::<String>(), whole);
});
