//! Small types that cannot hold an invalid value: ids, names, sizes, addresses and digests.

mod address;
mod arch;
mod cid;
mod digest;
mod download;
mod invalid;
mod mac;
mod macros;
mod names;
mod size;
mod uri;
mod vm_id;

pub use address::{Domain, HostAddress, PeerAddress};
pub use arch::Arch;
pub use cid::Cid;
pub use digest::Digest;
pub use download::{Sha256Sum, Url};
pub use invalid::Invalid;
pub use mac::Mac;
pub(crate) use macros::impl_json_schema;
pub use names::{InstanceId, InterfaceName, Name, SnapshotName};
pub use size::Size;
pub use uri::StorageUri;
pub use vm_id::VmId;
