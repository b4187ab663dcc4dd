//! What the commands do. An operation takes typed arguments, returns what happened, and prints
//! nothing.

pub mod apply;
pub mod check;
pub mod console;
pub mod cp;
mod disk_users;
pub mod doctor;
pub mod edits;
pub mod ended;
pub mod exec;
pub mod foreground;
pub mod hold;
pub mod import;
pub mod init;
mod interrupts;
pub mod labels;
pub mod logs;
pub mod migrate;
mod parallel;
mod random;
mod remark;
pub mod remove;
pub mod restart;
pub mod seed;
mod shared_faults;
pub mod snapshot;
mod spawned;
pub mod ssh;
pub mod start;
mod start_resumed;
pub mod stats;
pub mod status;
pub mod stop;
pub mod sync;
pub mod tally;
pub mod trial;
pub mod wait;
