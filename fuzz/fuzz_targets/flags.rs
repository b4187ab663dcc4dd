//! Any lines as stock flags. What is parsed must mean the same once written out and parsed again.
#![no_main]

use odorobo_model::config::Flags;
use odorobo_model::config::Options;
use odorobo_model::config::VmConfig;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let written = Options::default().with("key", text).to_string();
    assert_eq!(
        Options::parse(&written)
            .unwrap()
            .get("key")
            .unwrap_or_default(),
        text
    );

    let words: Vec<_> = text.lines().map(str::to_owned).collect();
    if let Ok(flags) = Flags::parse(&words, "/".as_ref()) {
        let again = Flags::parse(&flags.words(), "/".as_ref()).unwrap();
        assert_eq!(VmConfig::new(&flags).json, VmConfig::new(&again).json);
    }
});
