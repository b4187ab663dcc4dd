//! Reads a manifest into a [`Vm`]: parsed, validated, with absolute paths and with its seed assembled.

mod model;
mod origin;
mod payload;
mod placement;
mod rules;
#[cfg(test)]
mod tests;
mod uri;
mod values;

use std::collections::HashMap;
use std::path::Path;

pub use model::*;
pub use origin::Origin;
pub use payload::{Payload, Secret, Source};
pub use placement::Status;
pub use rules::{VSOCK_ID, is_public_key};
use serde_json::{Value, json};
pub use uri::StorageUri;
pub use values::{Cid, InstanceId, InterfaceName, Mac, Name, Size, VmId};

use crate::digest::Digest;
use crate::error::{Context, Diagnostic, Error, Position, Result};
use crate::host::files::read_bounded;
use crate::seed::{self, Seed};
use crate::text;
use crate::yaml::{self, Dialect};

/// Room for a payload of the largest size, written inline.
const MAX_MANIFEST: usize = 40 << 20;

/// How far to go with the payloads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    All,
    /// As `All`, but a file or credential that is missing is passed over. The seed is then incomplete.
    AllowMissing,
    /// Read them, and do not judge them.
    ReadOnly,
    /// Do not read them. There is no seed.
    ManifestOnly,
}

/// A valid manifest, with all that follows from it alone.
#[derive(Debug)]
pub struct Vm {
    pub id: VmId,
    /// Its paths are absolute, its NICs have addresses, and its payloads have moved to `seed`.
    pub desired: Desired,
    pub seed: Option<Seed>,
    pub origin: Origin,
    pub warnings: Vec<Diagnostic>,
}

impl Vm {
    /// Reads the file, or standard input for `-`.
    pub fn load(path: &Path, checks: Checks) -> Result<Self> {
        let origin = Origin::of(path)?;
        let bytes = read_bounded(
            if path == Path::new("-") {
                Path::new("/dev/stdin")
            } else {
                path
            },
            MAX_MANIFEST,
        );
        let bytes = bytes.cannot(format_args!("read the manifest {}", origin.name));
        Self::from_bytes(
            bytes.map_err(|error| {
                error.fix("name a YAML or JSON manifest; `ch-odorobo init` writes one")
            })?,
            origin,
            checks,
        )
    }

    pub fn from_bytes(bytes: Vec<u8>, mut origin: Origin, checks: Checks) -> Result<Self> {
        let Manifest {
            id, mut desired, ..
        } = parse(bytes, &mut origin)?;
        let id = id.unwrap_or_else(|| VmId::derived("name", &desired.metadata.name));
        resolve_paths(&mut desired, &origin);
        for (key, nic) in nic_keys(&desired.networks)
            .into_iter()
            .zip(&mut desired.networks)
        {
            nic.mac_address.get_or_insert_with(|| {
                Mac::derived(Digest::of_parts(["mac", &id.to_string(), &key]))
            });
        }
        let mut found = rules::check(&desired, &origin);
        let seed = seed::assemble(id, &desired, &origin, checks, &mut found);
        desired
            .cloud_init
            .iter_mut()
            .for_each(CloudInit::drop_payloads);
        Ok(Self {
            id,
            desired,
            seed,
            origin,
            warnings: Error::check(found)?,
        })
    }

    pub fn agent(&self) -> Option<Agent> {
        self.desired.vsock.as_ref()?.agent
    }

    /// The manifest with its defaults filled in, and each payload replaced by its size and digest.
    pub fn effective(&self) -> Value {
        let mut desired = json!(self.desired);
        desired["boot"]["start"] = json!(self.desired.boot.start.unwrap_or(true));
        for (index, disk) in self.desired.storage.iter().enumerate() {
            desired["storage"][index]["format"] = json!(disk.format());
        }
        for (file, summary) in self.seed.iter().flat_map(|seed| &seed.summary.files) {
            desired["cloud_init"][file.field()] = json!(summary);
        }
        drop_nulls(&mut desired);
        json!({"api_version": 1, "id": self.id, "desired": desired})
    }
}

/// What tells a VM's NICs apart: the network's id, and a number for further NICs on the same network.
pub fn nic_keys(networks: &[Network]) -> Vec<String> {
    let mut counts = HashMap::new();
    let key = |nic: &Network| {
        let id = nic.id.strip_prefix("net://").unwrap_or(&nic.id);
        let count = counts
            .entry(id.to_owned())
            .and_modify(|count| *count += 1)
            .or_insert(1);
        if *count == 1 {
            id.to_owned()
        } else {
            format!("{id}#{count}")
        }
    };
    networks.iter().map(key).collect()
}

/// The JSON Schema of a manifest.
pub fn schema() -> Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<Manifest>().to_value()
}

fn parse(bytes: Vec<u8>, origin: &mut Origin) -> Result<Manifest> {
    let text = text::decode(bytes).map_err(|line| {
        let place = origin.place_at(Some(Position { line, column: 1 }));
        Error::new("this line is neither UTF-8 nor UTF-16")
            .fix("save the file as UTF-8")
            .at(place)
    })?;
    let document = yaml::parse(&text, Dialect::Manifest).map_err(|fault| {
        Error::new(fault.cause)
            .fix(fault.fix)
            .at(origin.place_at(Some(fault.at)))
    })?;
    drop(text);
    let repeated = |at| {
        Diagnostic::error("this key is repeated")
            .fix("keep one")
            .at(origin.place_at(Some(at)))
    };
    Error::check(document.duplicates.into_iter().map(repeated).collect())?;
    origin.index(&document.root, String::new());
    rules::check_version(&document.root, origin)?;
    yaml::decode(&document.root, &origin.name, rules::refusal)
}

fn resolve_paths(desired: &mut Desired, origin: &Origin) {
    let Boot {
        firmware,
        kernel,
        initramfs,
        ..
    } = &mut desired.boot;
    let socket = desired.vsock.iter_mut().flat_map(|vsock| &mut vsock.socket);
    [firmware, kernel, initramfs]
        .into_iter()
        .flatten()
        .chain(socket)
        .for_each(|path| origin.resolve(path));
    for disk in &mut desired.storage {
        disk.base.iter_mut().for_each(|base| origin.resolve(base));
        if let StorageUri::File(path) = &mut disk.uri {
            origin.resolve(path);
        }
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
