//! Any bytes as each of a seed's files: classification, gzip, MIME and every check.
#![no_main]

use std::io::Write;
use std::os::fd::AsRawFd;

use odorobo_ext::internal::host::files;
use odorobo_ext::internal::manifest::{Checks, Origin, Vm};

const FIELDS: [&str; 4] = [
    "user_data: @",
    "user_data: [@, @], vendor_data: @",
    "meta_data: @",
    "network_config: @",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = files::in_memory("fuzz").unwrap();
    file.write_all(bytes).unwrap();
    for fields in FIELDS {
        let fields = fields.replace(
            '@',
            &format!("{{file: /proc/self/fd/{}}}", file.as_raw_fd()),
        );
        let desired = format!(
            "metadata: {{name: a}}, compute: {{vcpus: 1, memory_bytes: 1G}}, cloud_init: {{{fields}}}"
        );
        let manifest = format!("{{api_version: 1, desired: {{{desired}}}}}");
        let found = match Vm::from_bytes(
            manifest.into(),
            Origin::new("vm.yaml".into(), None, "/".into()),
            Checks::All,
        ) {
            Ok(vm) => vm.warnings,
            Err(error) => error.into_diagnostics(),
        };
        // Our own messages are ASCII, so anything else would be the payload's.
        assert!(
            found
                .iter()
                .all(|finding| finding.message.is_ascii() && finding.place.is_some())
        );
    }
});
