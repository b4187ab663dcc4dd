//! Any bytes as each of a seed's files: classification, gzip, MIME and every check.
#![no_main]

use odorobo_model::manifest::Origin;
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec};

/// Each `@` stands for the payload.
const FIELDS: [&str; 4] = [
    "user_data: @",
    "user_data: [@, @], vendor_data: @",
    "meta_data: @",
    "network_config: @",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let reader = PayloadReader {
        read_file: &|_, _| Ok(bytes.to_vec()),
        credentials: None,
    };
    for fields in FIELDS {
        let fields = fields.replace('@', "{file: payload}");
        let machine = "metadata: {name: a}, compute: {vcpus: 1, memory_bytes: 1G}";
        let manifest =
            format!("{{api_version: 1, desired: {{{machine}, cloud_init: {{{fields}}}}}}}");
        let origin = Origin::new("vm.yaml".into(), None, "/".into());
        let findings = match Spec::from_bytes(manifest.into(), origin, Checks::All, &reader) {
            Ok(spec) => spec.warnings,
            Err(error) => error.into_diagnostics(),
        };
        for finding in findings {
            // Our own messages are ASCII, so anything else would be the payload's.
            assert!(finding.message.is_ascii());
            assert!(finding.place.is_some());
        }
    }
});
