//! Everything that touches the host: its folders, sockets, disks and network.

pub mod api;
pub mod dirs;
pub mod disk;
pub mod files;
pub mod firmware;
mod netlink;
pub mod passt;
pub mod programs;
pub mod seed_slot;
pub mod sockets;
pub mod stream;
pub mod tap;
pub mod volume;

use std::time::{Duration, Instant};

use crate::error::Result;

/// Waits a moment for `is_free`. A killed VMM lets go of its lease, locks and sockets one by one.
fn settles(mut is_free: impl FnMut() -> Result<bool>) -> Result<bool> {
    let deadline = Instant::now() + Duration::from_millis(500);
    while !is_free()? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(true)
}
