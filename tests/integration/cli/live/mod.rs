//! `apply --live` with no guest. The VMM's own answers, `ip` and `qemu-img` judge it.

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
