//! Any bytes as a manifest: the YAML tree, the decoder, every scalar type and the rules.
#![no_main]

use odorobo_model::manifest::Origin;
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, EffectiveManifest, Spec};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let origin = Origin::new("vm.yaml".into(), None, "/".into());
    match Spec::from_bytes(
        bytes.to_vec(),
        origin,
        Checks::All,
        &PayloadReader::NO_FILES,
    ) {
        Ok(spec) => {
            // What the registry would store must read back as the same manifest.
            let stored = serde_json::to_string(&spec.effective()).unwrap();
            let read_back: EffectiveManifest = serde_json::from_str(&stored).unwrap();
            assert_eq!(read_back, spec.effective());
        }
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
