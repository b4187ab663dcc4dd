//! Any two texts as fragments that one manifest extends. They may extend each other, as `a` and `b`.
#![no_main]

use std::io::ErrorKind;
use std::path::Path;

use odorobo_fuzz::{MACHINE, assert_stored_or_explained, files_in, read_manifest};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [a, b] = files_in(text);
    let read_file = |path: &Path, _limit| match path.to_str() {
        Some("/a") => Ok(a.into()),
        Some("/b") => Ok(b.into()),
        Some("/both") => Ok("extends: [a, b]".into()),
        _ => Err(ErrorKind::NotFound.into()),
    };
    let extending = |extends: &str| {
        let manifest = format!("{{api_version: 1, extends: {extends}, desired: {{{MACHINE}}}}}");
        read_manifest(manifest.as_bytes(), &read_file)
    };

    let direct = extending("[a, b]");
    assert_stored_or_explained(&direct);
    let Ok(direct) = direct else {
        return;
    };
    // The manifest wins over its fragments.
    assert_eq!(&*direct.desired.metadata.name, "a");
    // A fragment counts once, whether it is reached through another or in several ways.
    for extends in ["both", "[a, both, b, a]"] {
        assert_eq!(extending(extends).unwrap().effective(), direct.effective());
    }
});
