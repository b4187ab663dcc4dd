//! Any bytes as a disk image, whose header a guest or a download may have written.
#![no_main]

use std::io::Write;

use odorobo_fuzz::assert_printable;
use odorobo_host::resources::disk_header::Header;
use odorobo_model::manifest::DiskFormat;

/// The least that one of a qcow2 image's internal snapshots takes in its table.
const SNAPSHOT_ENTRY_BYTES: usize = 40;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();

    // Nothing that a guest writes to a raw disk changes what we take it for.
    let raw = Header::of_disk(file.path(), DiskFormat::Raw).unwrap();
    assert_eq!(raw.size, bytes.len() as u64);
    assert_eq!(raw.backing_file, None);

    let base = Header::of_base(file.path());
    match Header::of_disk(file.path(), DiskFormat::Qcow2) {
        Ok(header) => {
            let is_qcow2 = header.format == DiskFormat::Qcow2;
            assert_eq!(is_qcow2, bytes.starts_with(b"QFI\xfb"));
            assert!(header.snapshots.len() * SNAPSHOT_ENTRY_BYTES <= bytes.len());
            // An image that names another file is never accepted as a base.
            assert_eq!(base.is_ok(), header.backing_file.is_none());
        }
        Err(error) => {
            assert!(base.is_err());
            assert_printable(&error.to_string());
        }
    }
});
