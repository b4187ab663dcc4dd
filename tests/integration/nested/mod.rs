//! The stock VMM with real guests, within a QEMU guest that has KVM.

mod boot;
mod fleet;
mod hotplug;
mod live;
mod moves;
mod recording;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        boot::tests(),
        fleet::tests(),
        hotplug::tests(),
        live::tests(),
        moves::tests(),
        recording::tests(),
    ]
    .concat()
}
