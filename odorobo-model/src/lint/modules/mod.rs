//! Our table of what a cloud-config may hold.
//!
//! The commonly used modules are described at every depth. For the others, the table has only the
//! type of their top-level keys. It follows cloud-init 26.2.

mod accounts;
mod module;
mod others;
mod packages;
mod system;

use module::Module;
pub use module::When;

use super::shape::Key;

const GROUPS: [&[Module]; 4] = [
    system::MODULES,
    accounts::MODULES,
    packages::MODULES,
    others::MODULES,
];

/// A top-level key that cloud-init knows.
pub struct KnownKey {
    /// The key's name from our table. Messages may show this, while they never show a payload's
    /// text.
    pub name: &'static str,
    pub key: &'static Key,
    pub module: &'static Module,
}

impl KnownKey {
    /// Whether cloud-init converts it to a part of `apt`, unless that is there too.
    pub fn is_legacy_apt(&self) -> bool {
        packages::LEGACY_APT.contains(&self.key.names)
    }
}

pub fn find(name: &str) -> Option<KnownKey> {
    for module in GROUPS.into_iter().flatten() {
        for key in module.keys {
            if let Some(name) = key.find(name) {
                return Some(KnownKey { name, key, module });
            }
        }
    }
    None
}

/// Every top-level key.
pub fn keys() -> impl Iterator<Item = &'static Key> {
    GROUPS.into_iter().flatten().flat_map(|module| module.keys)
}
