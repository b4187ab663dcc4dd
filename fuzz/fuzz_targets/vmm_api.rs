//! Any bytes as the VMM's HTTP reply, and as its answer to `vm.info`.
#![no_main]

use odorobo_fuzz::InPieces;
use odorobo_host::api::read_reply;
use odorobo_model::config::{VmConfig, VmInfo};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(read_reply(InPieces(bytes)).ok(), read_reply(bytes).ok());

    if let Ok(json) = serde_json::from_slice(bytes)
        && let Some(info) = VmInfo::from_json(&json)
    {
        // Writing may fill in defaults. After that, writing and reading change nothing.
        let written = VmConfig::from_json(&info.config.to_json().json);
        assert_eq!(VmConfig::from_json(&written.to_json().json), written);
    }
});
