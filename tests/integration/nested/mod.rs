//! The stock VMM with real guests, within a QEMU guest that has KVM.

mod boot;
mod hotplug;
mod live;
mod moves;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        boot::tests(),
        hotplug::tests(),
        live::tests(),
        moves::tests(),
    ]
    .concat()
}
