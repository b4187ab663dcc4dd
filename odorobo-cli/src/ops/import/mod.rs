//! Imports a Proxmox guest: reads its files, has the importer translate them, and writes the
//! secrets.

mod deliver;
mod inputs;
mod proxmox;

pub use deliver::Delivered;
pub use inputs::ImportRequest;
pub use proxmox::{Import, import};
