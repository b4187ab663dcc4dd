//! The manifest: its types, how it is parsed, and the rules that it must keep.

mod model;
mod origin;
mod parse;
mod payload;
mod placement;
mod rules;
#[cfg(test)]
mod tests;

pub use model::*;
pub use origin::Origin;
pub use parse::parse;
pub use payload::{Payload, Secret, Source};
pub use placement::{Placement, Status};
pub use rules::{SEED_DISK_ID, VSOCK_ID, check as check_rules, is_public_key};

/// The JSON Schema of a manifest.
#[cfg(feature = "schema")]
pub fn schema() -> serde_json::Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<Manifest>().to_value()
}
