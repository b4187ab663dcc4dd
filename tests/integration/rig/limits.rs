//! The time limits that end a hung test. They say nothing about how fast the programs should be.

use std::time::Duration;

use super::environment::is_emulated;

const MINUTE: Duration = Duration::from_secs(60);

/// How many times longer the short limits are under qemu-user.
const EMULATION_FACTOR: u32 = 5;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The limit for one wait for a condition, and for one read from a socket.
    pub wait: Duration,
    /// The limit for one command, counted from the last progress of its test. Time that the command
    /// spends waiting for a CPU is not counted.
    pub command: Duration,
}

impl Limits {
    pub fn short() -> Self {
        Self::allowing_for_emulation(MINUTE)
    }

    /// The limits for a test that boots Linux or is slow. A command may take longer than the hour
    /// that an outer guest may run.
    pub fn long() -> Self {
        Self {
            wait: 10 * MINUTE,
            command: 70 * MINUTE,
        }
    }

    /// The limits for stopping the VMs of a test that has hung. The commands that do so may hang as
    /// well.
    pub fn after_a_hang() -> Self {
        Self::allowing_for_emulation(MINUTE / 4)
    }

    /// How long a test may go without progress while it runs no command, wherever it is blocked.
    ///
    /// This is longer than the limit for a wait, so that a wait fails first, with its more helpful
    /// message.
    pub fn backstop(&self) -> Duration {
        self.wait + MINUTE / 4
    }

    fn allowing_for_emulation(mut limit: Duration) -> Self {
        if is_emulated() {
            limit *= EMULATION_FACTOR;
        }
        Self {
            wait: limit,
            command: limit,
        }
    }
}
