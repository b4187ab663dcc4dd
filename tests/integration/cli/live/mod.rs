//! `apply --live` with no guest. Its results are checked against the VMM's API, `ip` and
//! `qemu-img`.

mod changes;
pub mod deaf;
mod growth;
mod keys;
mod kills;
mod look;
pub mod slots;

pub use look::{BRIDGES, slots_of};

pub fn tests() -> Vec<crate::rig::Test> {
    [
        changes::tests(),
        deaf::tests(),
        growth::tests(),
        keys::tests(),
        kills::tests(),
        slots::tests(),
    ]
    .concat()
}
