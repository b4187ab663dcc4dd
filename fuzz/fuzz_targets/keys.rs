//! Any bytes as a file of SSH public keys that a manifest names.
#![no_main]

use odorobo_fuzz::{MACHINE, assert_stored_or_explained, read_manifest};
use odorobo_model::manifest::is_public_key;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(keys) = keys_in(bytes) else {
        return;
    };
    // A file that was cut short must not revoke every key.
    assert!(!keys.is_empty());
    for key in &keys {
        assert!(is_public_key(key));
        assert!(!key.contains(['\n', '\r']));
    }

    // The file gives the same keys after an editor on Windows has saved it.
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(['\0', '\u{feff}'])
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(keys_in(&utf16), Some(keys));
    }
});

/// Returns `None` if the file is refused.
fn keys_in(file: &[u8]) -> Option<Vec<String>> {
    let cloud_init = "cloud_init: {ssh_authorized_keys: [{file: keys}]}";
    let manifest = format!("{{api_version: 1, desired: {{{MACHINE}, {cloud_init}}}}}");
    let spec = read_manifest(manifest.as_bytes(), &|_, _| Ok(file.to_vec()));
    assert_stored_or_explained(&spec);
    Some(spec.ok()?.desired.authorized_keys().to_vec())
}
