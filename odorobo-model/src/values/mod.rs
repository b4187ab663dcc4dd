//! Small types that cannot hold an invalid value: ids, names, sizes, addresses and digests.

mod arch;
mod digest;
mod scalars;
mod uri;

pub use arch::Arch;
pub use digest::Digest;
#[cfg(feature = "schema")]
pub(crate) use scalars::schema;
pub use scalars::{Cid, InstanceId, InterfaceName, Invalid, Mac, Name, Size, VmId};
pub use uri::StorageUri;
