//! Everything that touches the host: its folders, sockets, disks and network.

pub mod disk;
pub mod folder;
mod netlink;
pub mod passt;
pub mod seed_slot;
pub mod sockets;
pub mod tap;
pub mod volume;

use std::time::{Duration, Instant};

use odorobo_model::diagnostic::Result;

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
