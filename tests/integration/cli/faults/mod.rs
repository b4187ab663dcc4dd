//! Crash safety: kills at random, a kill or an error at each system call, a state folder that
//! cannot be written, and an operator's slips.

mod cids;
mod each_call;
mod operator;
mod ownership;
mod state_folder;
pub mod strace;
mod stress;

use self::each_call::{
    a_change_of_cid_fails_at_each_call, a_first_start_fails_at_each_call, apply_fails_at_each_call,
    rm_fails_at_each_call,
};
use self::operator::an_operators_moves_hit_no_other_vm_and_lose_no_disk;
use self::state_folder::{
    a_full_disk_and_a_read_only_state_folder,
    a_new_assignment_is_synced_and_a_restart_writes_nothing,
};
use self::stress::operations_killed_at_random;
use crate::rig::Test;

pub fn tests() -> Vec<Test> {
    tests![
        [Native]
        operations_killed_at_random,
        an_operators_moves_hit_no_other_vm_and_lose_no_disk,
        a_first_start_fails_at_each_call,
        a_change_of_cid_fails_at_each_call,
        rm_fails_at_each_call,
        apply_fails_at_each_call,
        a_new_assignment_is_synced_and_a_restart_writes_nothing;
        [Native, Root] a_full_disk_and_a_read_only_state_folder
    ]
}
