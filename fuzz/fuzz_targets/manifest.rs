//! Any bytes as a manifest: the YAML tree, the decoder, every scalar type and the rules.
#![no_main]

use odorobo_ext::internal::manifest::{Checks, Origin, Vm};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Payloads stay unread, so that no path in the input is opened.
    match Vm::from_bytes(
        bytes.to_vec(),
        Origin::new("vm.yaml".into(), None, "/".into()),
        Checks::ManifestOnly,
    ) {
        Ok(vm) => assert_eq!(vm.effective()["api_version"], 1),
        Err(error) => {
            assert!(!error.cause().is_empty());
            assert!(
                !error
                    .to_string()
                    .contains(|c: char| c.is_control() && c != '\n')
            );
        }
    }
});
