//! Any bytes as each of a seed's files: classification, gzip, MIME, and the checks of cloud-config,
//! meta-data and network-config.
#![no_main]

use odorobo_fuzz::{MACHINE, read_manifest};

/// Each `@` stands for the payload.
const FIELDS: [&str; 4] = [
    "user_data: @",
    "user_data: [@, @], vendor_data: @",
    "meta_data: @",
    "network_config: @",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for fields in FIELDS {
        let fields = fields.replace('@', "{file: payload}");
        let manifest =
            format!("{{api_version: 1, desired: {{{MACHINE}, cloud_init: {{{fields}}}}}}}");
        let findings = match read_manifest(manifest.as_bytes(), &|_, _| Ok(bytes.to_vec())) {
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
