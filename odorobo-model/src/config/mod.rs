//! The VMM's configuration as a typed value, which is written as arguments or as JSON.
//!
//! [`VmConfig`] has a field for each setting that we act on. Options and flags that we do not model
//! are kept beside those fields, and reach the VMM as the user wrote them. Outside this module,
//! nothing is looked up by the name of a flag, an option or a JSON key.

mod arguments;
mod flag;
mod from_json;
mod identity;
mod isolation;
mod json_schema;
mod option_value;
mod options;
mod pci;
mod reporting;
mod sections;
#[cfg(test)]
mod tests;
mod to_json;
mod types;

pub use arguments::{Descriptor, DeviceId};
pub use flag::{is_own_flag, query_in};
pub use from_json::{VmInfo, VmState};
pub use identity::IdentityKey;
pub use options::Options;
pub use pci::PciSlots;
pub use to_json::ConfigJson;
pub use types::{
    Access, ApiSocket, BootPayload, Console, ConsoleMode, Cpus, Disk, HotplugMethod, ImageType,
    LandlockRule, Memory, Nic, Platform, Restore, UntypedFlags, VmConfig, Vsock,
};
