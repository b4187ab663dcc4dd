//! A manifest as it takes effect, in the form that is stored and shown.

use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::manifest::Desired;
use crate::seed::FileSummary;
use crate::values::{StorageUri, VmId};

/// A manifest's `desired` as it takes effect.
///
/// Its paths are absolute, its defaults are filled in, and each payload is replaced by its size and
/// digest. It holds no secret, so it may be stored and shown.
pub type EffectiveDesired = Desired<FileSummary>;

/// A manifest as it takes effect, which is what the registry stores and `info` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectiveManifest {
    /// Always 1.
    pub api_version: u32,
    /// What the manifest asks for.
    #[serde(serialize_with = "serialize_desired")]
    pub desired: EffectiveDesired,
    /// The VM's id.
    pub id: VmId,
}

/// The JSON in which a `desired` is stored and shown: sorted by key, and without `null` fields.
pub fn desired_json(desired: &EffectiveDesired) -> Value {
    let mut json = json!(desired);
    drop_nulls(&mut json);
    json
}

fn serialize_desired<S: Serializer>(
    desired: &EffectiveDesired,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    desired_json(desired).serialize(serializer)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// Calls `change` on every path of the host that the manifest has a field for, except a payload's.
pub fn change_paths<P>(desired: &mut Desired<P>, change: impl Fn(&mut PathBuf)) {
    let boot = &mut desired.boot;
    let boot_files = [&mut boot.firmware, &mut boot.kernel, &mut boot.initramfs];
    for path in boot_files.into_iter().flatten() {
        change(path);
    }
    if let Some(vsock) = &mut desired.vsock
        && let Some(socket) = &mut vsock.socket
    {
        change(socket);
    }
    for disk in &mut desired.storage {
        if let Some(base) = &mut disk.base {
            change(base);
        }
        if let StorageUri::File(path) = &mut disk.uri {
            change(path);
        }
    }
}
