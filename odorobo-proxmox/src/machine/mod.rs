//! Translates the keys that name the guest and describe its hardware, except for disks and NICs.

mod compute;
mod metadata;
mod platform;
mod qemu_args;
mod smbios;
mod translate;

pub use metadata::guest_name;
pub use platform::is_windows;
pub use smbios::smbios_uuid;
pub use translate::{Machine, translate};
