//! Sleeps until a descriptor is ready or a deadline has come.

use std::os::fd::{AsFd, AsRawFd, RawFd};

use odorobo_host::deadline::Deadline;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The descriptors and the deadline that can end one sleep.
#[derive(Default)]
pub struct Wakeups<'a> {
    descriptors: Vec<PollFd<'a>>,
    deadline: Option<Deadline>,
}

/// The descriptors that have ended a sleep.
pub struct Ready(Vec<RawFd>);

impl<'a> Wakeups<'a> {
    pub fn on(&mut self, descriptor: PollFd<'a>) {
        self.descriptors.push(descriptor);
    }

    pub fn on_input(&mut self, descriptor: &'a impl AsFd) {
        self.on(PollFd::new(descriptor, PollFlags::IN));
    }

    /// Ends the sleep at this deadline, unless an earlier one is already set.
    pub fn at(&mut self, deadline: Option<Deadline>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    pub fn sleep(mut self) -> Ready {
        let timeout = self
            .deadline
            .and_then(|deadline| Timespec::try_from(deadline.remaining().unwrap_or_default()).ok());
        // A signal interrupts the sleep, and leaves nothing ready.
        let _ = poll(&mut self.descriptors, timeout.as_ref());
        self.descriptors.retain(|entry| !entry.revents().is_empty());
        let numbers = self
            .descriptors
            .iter()
            .map(|entry| entry.as_fd().as_raw_fd());
        Ready(numbers.collect())
    }
}

impl Ready {
    pub fn has(&self, descriptor: &impl AsFd) -> bool {
        self.0.contains(&descriptor.as_fd().as_raw_fd())
    }
}
