//! Parses any text as a Proxmox guest's config, and each of its lines as a property string.
#![no_main]

use odorobo_proxmox::{Config, Properties};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Each key comes from a line of its own.
    let key_count = Config::parse(text).last_applied().len();
    let line_count = text.split(['\n', '\r']).count();
    assert!(key_count <= line_count);

    // A property string may be refused, but it must not cause a panic.
    for line in text.lines() {
        if let Ok(properties) = Properties::parse(line, Some("file")) {
            let _ = properties.finish();
        }
    }
});
