//! Any text as a Proxmox guest's configuration, and each of its lines as a property string.
#![no_main]

use odorobo_proxmox::{Config, Properties};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let applied = Config::parse(text).last_applied();
    assert!(applied.len() <= text.split(['\n', '\r']).count());
    for line in text.lines() {
        let _ = Properties::parse(line, Some("file")).map(|properties| properties.finish());
    }
});
