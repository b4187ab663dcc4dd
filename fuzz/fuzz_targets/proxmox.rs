//! Any texts as a Proxmox guest's config, its node's `storage.cfg` and `resolv.conf`, and a snippet.
#![no_main]

use odorobo_fuzz::{assert_import_is_sound, files_in, import_options};
use odorobo_proxmox::{Config, Dns, Options, Properties, Storages};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [config, storage_cfg, resolv_conf, snippet] = files_in(text);

    // Each key comes from a line of its own.
    let key_count = Config::parse(config).last_applied().len();
    let line_count = config.split(['\n', '\r']).count();
    assert!(key_count <= line_count);

    // A property string may be refused, but it must not cause a panic.
    for line in config.lines() {
        if let Ok(properties) = Properties::parse(line, Some("file")) {
            let _ = properties.finish();
        }
    }

    if let Ok(storages) = Storages::parse("storage.cfg".into(), Some(storage_cfg)) {
        let options = Options {
            node_dns: Some(Dns::from_resolv_conf(resolv_conf)),
            ..import_options(storages)
        };
        assert_import_is_sound(config, &options, snippet);
    }
});
