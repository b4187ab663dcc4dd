//! The VMM's configuration, as flags and as JSON.

mod flags;
mod options;
mod vm_config;

pub use flags::{Flag, Flags, query_in};
pub use options::{Options, oem_string};
pub use vm_config::{VmConfig, items, oem_value};
