//! The library of `odorobo-ext`, with the stock VMM as the child of its caller.

use crate::cli::library::{run_the_example_agent, start_fifty_vms};
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        [Vmm] fifty_vms_start_from_eight_threads_with_their_own_descriptors,
            the_example_agent_creates_and_boots_a_vm;
    ]
}

fn fifty_vms_start_from_eight_threads_with_their_own_descriptors() {
    start_fifty_vms(&Host::stock());
}

fn the_example_agent_creates_and_boots_a_vm() {
    run_the_example_agent(&Host::stock());
}
