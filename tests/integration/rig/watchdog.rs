//! Keeps track of whether a test is making progress.
//!
//! A test makes progress whenever a command or a wait starts or ends in one of its *watched*
//! threads: the test's own, and those of `in_parallel`. So a test may run for any length of time,
//! and a command may be slow while hundreds of others finish beside it.
//!
//! Commands and waits have limits in any other thread too, but do not count as progress there.
//! Otherwise a thread that polls in the background would keep a hung test alive.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, getpid};

use super::limits::Limits;
use super::process_tree;

thread_local! {
    /// A thread that is not watched has a watchdog of its own.
    static CURRENT: RefCell<Arc<Watchdog>> = RefCell::new(Watchdog::new(Limits::short()));
}

pub struct Watchdog {
    pub limits: Limits,
    last_step: Mutex<Step>,
    /// When a watched thread last made progress, or was waiting for a command.
    last_activity: Mutex<Instant>,
    has_hung: AtomicBool,
    threads: Mutex<Vec<Pid>>,
}

struct Step {
    time: Instant,
    description: String,
}

impl Step {
    fn now(description: &str) -> Self {
        Self {
            time: Instant::now(),
            description: description.to_owned(),
        }
    }
}

/// Records that this thread's test has started or finished a step.
pub fn note_progress(description: &str) {
    *Watchdog::current().last_step.lock().unwrap() = Step::now(description);
    postpone_backstop();
}

/// Records that this thread is waiting for a command. That is no progress, but the command has a
/// limit of its own.
pub fn postpone_backstop() {
    *Watchdog::current().last_activity.lock().unwrap() = Instant::now();
}

impl Watchdog {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            last_step: Mutex::new(Step::now("the start of the test")),
            last_activity: Mutex::new(Instant::now()),
            has_hung: AtomicBool::new(false),
            threads: Mutex::new(Vec::new()),
        })
    }

    /// The watchdog of the calling thread.
    pub fn current() -> Arc<Self> {
        CURRENT.with_borrow(Arc::clone)
    }

    /// Watches the calling thread, which must keep the result until it ends.
    pub fn watch_this_thread(self: &Arc<Self>) -> WatchedThread {
        let id = rustix::thread::gettid();
        CURRENT.set(Arc::clone(self));
        self.threads.lock().unwrap().push(id);
        WatchedThread {
            watchdog: Arc::clone(self),
            id,
        }
    }

    pub fn time_without_progress(&self) -> Duration {
        self.last_step.lock().unwrap().time.elapsed()
    }

    pub fn has_reached_backstop(&self) -> bool {
        self.last_activity.lock().unwrap().elapsed() > self.limits.backstop()
    }

    pub fn last_step(&self) -> String {
        self.last_step.lock().unwrap().description.clone()
    }

    /// Fails the test. Its commands and waits then fail at once, so that all its threads end.
    pub fn declare_hung(&self) {
        self.has_hung.store(true, Ordering::Relaxed);
    }

    pub fn has_hung(&self) -> bool {
        self.has_hung.load(Ordering::Relaxed)
    }

    /// Kills the programs that the watched threads have started, and returns their command lines.
    pub fn kill_children(&self) -> Vec<String> {
        let mut killed = Vec::new();
        for &thread in self.threads.lock().unwrap().iter() {
            for child in process_tree::children_of_thread(getpid(), thread) {
                killed.push(process_tree::command_line(child));
                process_tree::kill(child);
            }
        }
        killed
    }
}

/// Takes a thread off its watchdog's list when dropped, because its id may be used again.
pub struct WatchedThread {
    watchdog: Arc<Watchdog>,
    id: Pid,
}

impl Drop for WatchedThread {
    fn drop(&mut self) {
        let mut threads = self.watchdog.threads.lock().unwrap();
        threads.retain(|&id| id != self.id);
    }
}
