//! Any lines as stock flags. What is parsed must mean the same once written out and parsed again.
#![no_main]

use std::path::Path;

use odorobo_model::config::{Disk, VmConfig};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let root = Path::new("/");
    if !text.is_empty() {
        let disk = Disk {
            serial: Some(text.to_owned()),
            ..Disk::default()
        };
        let config = VmConfig {
            disks: vec![disk],
            ..VmConfig::default()
        };
        let parsed = VmConfig::from_arguments(&config.to_arguments(), root).unwrap();
        assert_eq!(parsed.disks[0].serial.as_deref(), Some(text));
    }

    let words: Vec<_> = text.lines().map(str::to_owned).collect();
    if let Ok(config) = VmConfig::from_arguments(&words, root) {
        let again = VmConfig::from_arguments(&config.to_arguments(), root).unwrap();
        assert_eq!(config.to_json().json, again.to_json().json);
    }
});
