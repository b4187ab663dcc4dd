//! The manifest: its types, how it is parsed, and the rules that it must keep.
//!
//! The types are Odorobo's `api_version: 1`, with our additions. Their doc comments, line breaks
//! included, are the descriptions in the JSON Schema, so users see them. A comment stays out of the
//! schema where its item has `schemars(description = "")`, or its type has the transform
//! `omit_docs`.

mod cloud_init;
mod findings;
#[cfg(test)]
mod fragment_tests;
mod fragments;
mod ip;
mod ip_rules;
mod key_source;
mod merge;
mod network;
mod observed;
mod origin;
mod parse;
mod payload;
mod placement;
mod root;
mod rules;
#[cfg(feature = "schema")]
mod schema;
mod secret;
mod storage;
#[cfg(test)]
mod tests;
mod text_file;
mod volumes;
mod vsock;

pub use cloud_init::{
    ApplyMode, CloudInit, Filesystem, KEYS_FIELD, Merge, OnChange, SEED_DISK_ID, SeedFile,
};
pub use fragments::{FragmentReader, ReadFile};
pub use ip::{BridgedAddress, Ip};
pub use key_source::KeySource;
pub use network::{Forward, Network, Protocol, nic_keys};
pub use observed::{ExitReason, Observed, ObservedSeeds, Status};
pub(crate) use origin::KeyPlace;
pub use origin::{Origin, SourceFile};
pub use parse::{parse, parse_with_volumes};
pub use payload::{Payload, Source};
pub use placement::{
    Affinity, AffinityType, Operator, Placement, Preference, Requirement, Strictness, Table,
};
pub use root::{
    Boot, Compute, Desired, Manifest, Metadata, PowerState, USER_ANNOTATION, WrittenDesired,
};
pub use rules::{check_rules, is_public_key};
pub use secret::Secret;
pub use storage::{Base, DiskFormat, Download, Storage, WrittenStorage};
pub use text_file::is_manifest;
pub use volumes::Volumes;
pub use vsock::{Agent, DEFAULT_AGENT_PORT, SSH_PORT, VSOCK_ID, Vsock};

/// The JSON Schema of a manifest.
#[cfg(feature = "schema")]
pub fn schema() -> serde_json::Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<Manifest>().to_value();
    schema::let_fragments_supply(&mut schema);
    schema
}
