//! Any text as each of the small types, such as sizes and URIs, and through each way of quoting.
#![no_main]

use std::fmt::Debug;
use std::str::FromStr;

use odorobo_fuzz::{assert_printable, assert_survives_json};
use odorobo_model::release::Release;
use odorobo_model::text::{
    percent_decode, percent_encode, printable, printable_json, shell_quote, yaml_quote,
};
use odorobo_model::values::{
    Domain, HostAddress, InstanceId, InterfaceName, Mac, Name, PeerAddress, Sha256Sum, Size,
    SnapshotName, StorageUri, Url, VmId,
};
use odorobo_model::yaml::{self, Dialect};
use serde::Serialize;
use serde::de::DeserializeOwned;

libfuzzer_sys::fuzz_target!(|text: &str| {
    check::<Domain>(text);
    check::<HostAddress>(text);
    check::<InstanceId>(text);
    check::<InterfaceName>(text);
    check::<Mac>(text);
    check::<Name>(text);
    check::<PeerAddress>(text);
    check::<Sha256Sum>(text);
    check::<Size>(text);
    check::<SnapshotName>(text);
    check::<VmId>(text);
    // The manifest's decoder refuses a NUL before any type sees it, and this type relies on that.
    if !text.contains('\0') {
        check::<StorageUri>(text);
    }
    if let Some(release) = Release::from_version(text) {
        assert_survives_json(&release);
    }

    // A snapshot's name is the name of a folder in the store.
    if let Ok(name) = text.parse::<SnapshotName>() {
        assert!(!name.is_empty() && !name.starts_with('.') && !name.contains('/'));
    }
    // A URL's query may hold a token, so it is neither shown nor stored.
    if let Ok(url) = text.parse::<Url>() {
        assert!(!url.to_string().contains('?'));
        assert!(!serde_json::to_string(&url).unwrap().contains('?'));
    }

    assert_printable(&printable(text));
    assert_printable(&shell_quote(text));
    assert_eq!(percent_decode(&percent_encode(text)), text.as_bytes());

    let json = printable_json(&serde_json::to_string(text).unwrap());
    assert_printable(&json);
    assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);

    let document = yaml::parse(&yaml_quote(text), Dialect::Guest).unwrap();
    assert_eq!(document.root.text(), Some(text));
});

/// The registry must be able to store any value that is accepted.
fn check<T: FromStr + Serialize + DeserializeOwned + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_survives_json(&value);
    }
}
