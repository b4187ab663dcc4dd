//! Any text as a Proxmox guest's configuration, and each of its lines as a property string.
#![no_main]

#[allow(dead_code)]
#[path = "../../odorobo-cli/src/proxmox/config.rs"]
mod config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let applied = config::Config::parse(text).last_applied();
    assert!(applied.len() <= text.split(['\n', '\r']).count());
    for line in text.lines() {
        let _ = config::Properties::parse(line, Some("file")).map(|properties| properties.finish());
    }
});
