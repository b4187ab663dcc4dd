//! Any bytes as the ISO 9660 image on a Proxmox guest's cloud-init drive, which an import reads.
#![no_main]

use odorobo_fuzz::{assert_import_is_sound, assert_printable, import_options};
use odorobo_proxmox::{OldSeed, Options, Storages};

/// An image starts with this many unused bytes. The input leaves them out, since no mutation of them
/// could matter.
const SYSTEM_AREA_BYTES: usize = 32 << 10;

const CONFIG: &str = include_str!("../../tests/integration/fixtures/proxmox/310.conf");
const STORAGE_CFG: &str = include_str!("../../tests/integration/fixtures/proxmox/storage.cfg");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match OldSeed::read([&[0; SYSTEM_AREA_BYTES], bytes].concat()) {
        Ok(seed) => {
            let storages = Storages::parse("storage.cfg".into(), Some(STORAGE_CFG)).unwrap();
            let options = Options {
                old_seed: Some(seed),
                ..import_options(storages)
            };
            assert_import_is_sound(CONFIG, &options, "");
        }
        Err(error) => assert_printable(&error.to_string()),
    }
});
