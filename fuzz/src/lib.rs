//! What the fuzz targets share: ways to cut up an input, and the properties that several assert.

use std::fmt::Debug;
use std::io::{self, Read};

use odorobo_model::diagnostic::Result;
use odorobo_model::manifest::{Origin, ReadFile};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::text::printable;
use odorobo_model::yaml::{self, Dialect};
use odorobo_proxmox::{Config, ImportReport, Options, Storages, translate};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The fields of `desired` that every manifest needs, in YAML's flow style.
pub const MACHINE: &str = "metadata: {name: a}, compute: {vcpus: 1, memory_bytes: 1G}";

/// Reads and checks the manifest `/vm.yaml`, whose other files come from `read_file`.
pub fn read_manifest(bytes: &[u8], read_file: &ReadFile<'_>) -> Result<Spec> {
    let origin = Origin::new("vm.yaml".into(), Some("/vm.yaml".into()), "/".into());
    let reader = PayloadReader {
        read_file,
        credentials: None,
    };
    Spec::from_bytes(bytes.to_vec(), origin, Checks::All, &reader)
}

/// Splits an input at NUL bytes into `N` files. Those that it has no text for are empty.
pub fn files_in<const N: usize>(text: &str) -> [&str; N] {
    let mut files = text.splitn(N, '\0');
    std::array::from_fn(|_| files.next().unwrap_or_default())
}

/// Gives its bytes in pieces of one to eight, as a pipe or a socket may. Each piece's first byte
/// decides its length, so the fuzzer controls where the cuts are.
pub struct InPieces<'a>(pub &'a [u8]);

impl<'a> Iterator for InPieces<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let length = usize::from(self.0.first()? % 8 + 1);
        self.0.split_off(..length.min(self.0.len()))
    }
}

impl Read for InPieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let piece = InPieces(self.0).next().unwrap_or_default();
        let length = piece.len().min(buffer.len());
        self.0.read(&mut buffer[..length])
    }
}

/// Asserts that a terminal would act on nothing in `text` but its line feeds.
pub fn assert_printable(text: &str) {
    for line in text.split('\n') {
        assert_eq!(printable(line), line);
    }
}

/// Asserts that a value is the same after it has been stored as JSON and read back.
pub fn assert_survives_json<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    let json = serde_json::to_string(value).unwrap();
    assert_eq!(&serde_json::from_str::<T>(&json).unwrap(), value);
}

/// As [`assert_survives_json`], for a type that can be compared only by its JSON.
pub fn assert_json_is_stable<T: Serialize + DeserializeOwned>(value: &T) {
    let json = serde_json::to_string(value).unwrap();
    let read_back: T = serde_json::from_str(&json).unwrap();
    assert_eq!(serde_json::to_string(&read_back).unwrap(), json);
}

/// Asserts that the registry can store a valid manifest, and that the error for any other can be shown.
pub fn assert_stored_or_explained(result: &Result<Spec>) {
    match result {
        Ok(spec) => {
            assert_survives_json(&spec.effective());
            for warning in &spec.warnings {
                assert_printable(&warning.to_string());
            }
        }
        Err(error) => {
            assert!(!error.cause().is_empty());
            assert_printable(&error.to_string());
        }
    }
}

/// The options of an import of the Proxmox guest in the fixtures.
pub fn import_options(storages: Storages) -> Options {
    Options {
        vmid: 310,
        arch: "x86_64",
        storages,
        snippets_dir: None,
        secrets_dir: Some("/secrets".into()),
        instance_id: None,
        old_seed: None,
        node_dns: None,
        version: "8".parse().ok(),
        assume_uefi: true,
        drop: Vec::new(),
    }
}

/// Imports a Proxmox guest whose every snippet is `snippet`. Asserts that the report can be shown, and
/// that no input has broken out of its place in the manifest.
pub fn assert_import_is_sound(config: &str, options: &Options, snippet: &str) {
    let mut report = ImportReport::new("310.conf".into());
    let config = Config::parse(config);
    let guest = translate(&config, options, &|_| Ok(snippet.into()), &mut report);
    assert_printable(&report.table());
    if report.blockers() > 0 {
        return;
    }
    let manifest = guest.manifest(&|name| format!("/secrets/{name}"));
    let root = yaml::parse(&manifest, Dialect::Guest).unwrap().root;
    let keys = root.entries().unwrap().iter().map(|(key, _)| key.text());
    assert!(keys.eq(["api_version", "id", "desired"].map(Some)));
}
