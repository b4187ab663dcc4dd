//! Guests boot on the stock VMM.

use crate::guest::seed;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Nested] busybox_reads_each_seed_and_answers]
}

fn busybox_reads_each_seed_and_answers() {
    seed::reads_each_seed_and_answers(&Host::stock());
}
