//! The library of `odorobo-ext`, with the stock VMM as the child of its caller.

use crate::cli::library::{run_the_example_agent, start_fifty_vms};
use crate::cli::set_up::ONE_BRIDGE;
use crate::rig::{Host, Test, namespaces};

pub fn tests() -> Vec<Test> {
    tests![
        [Vmm, Root] fifty_vms_start_from_eight_threads_with_their_own_descriptors;
        [Vmm] the_example_agent_creates_and_boots_a_vm;
    ]
}

fn fifty_vms_start_from_eight_threads_with_their_own_descriptors() {
    // The VMM fails on a tap that a child of another thread still has open.
    namespaces::enter_network(ONE_BRIDGE);
    start_fifty_vms(&Host::stock(), "networks: [{id: lan, bridge: br0}]");
}

fn the_example_agent_creates_and_boots_a_vm() {
    run_the_example_agent(&Host::stock());
}
