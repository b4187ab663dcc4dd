//! Any bytes as a manifest: the YAML tree, the decoder, every scalar type and the rules.
#![no_main]

use odorobo_fuzz::{assert_stored_or_explained, read_manifest};
use odorobo_model::seed::PayloadReader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_stored_or_explained(&read_manifest(bytes, PayloadReader::NO_FILES.read_file));
});
