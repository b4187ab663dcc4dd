//! Runs one test, and fails it if it stops making progress.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use libtest_mimic::Failed;

use super::environment::is_in_outer_guest;
use super::limits::Limits;
use super::outer;
use super::test::Test;
use super::watchdog::Watchdog;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub fn run_test(test: Test) -> Result<(), Failed> {
    let limits = if test.takes_long() {
        Limits::long()
    } else {
        Limits::short()
    };
    let watchdog = Watchdog::new(limits);
    let thread = spawn(test, Arc::clone(&watchdog))?;
    while !thread.is_finished() {
        if watchdog.has_reached_backstop() {
            return Err(give_up(&thread, &watchdog).into());
        }
        thread::sleep(POLL_INTERVAL);
    }
    if thread.join().is_err() {
        return Err("see the panic above".into());
    }
    if watchdog.has_hung() {
        return Err("a command hung; see the message above".into());
    }
    Ok(())
}

/// Starts the test in a thread of its own, which the test may move into a network namespace.
fn spawn(test: Test, watchdog: Arc<Watchdog>) -> std::io::Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name(test.name().into());
    builder.spawn(move || {
        let _watched = watchdog.watch_this_thread();
        if test.needs_outer_guest() && !is_in_outer_guest() {
            outer::run(&test);
        } else {
            (test.body)();
        }
    })
}

/// Kills the programs of a blocked test, and returns the message that the test fails with.
fn give_up(thread: &JoinHandle<()>, watchdog: &Watchdog) -> String {
    let mut message = format!(
        "the test hung: it made no progress for {} s after {}",
        watchdog.limits.backstop().as_secs(),
        watchdog.last_step()
    );
    watchdog.declare_hung();
    for program in watchdog.kill_children() {
        message.push_str(&format!("\nkilled: {program}"));
    }

    // A test that was waiting for one of those programs now fails and cleans up. A thread cannot be
    // killed, so one that stays blocked is left behind.
    let deadline = Instant::now() + Limits::after_a_hang().wait;
    while !thread.is_finished() && Instant::now() < deadline {
        thread::sleep(POLL_INTERVAL);
    }
    if !thread.is_finished() {
        message.push_str("\nIts thread is still blocked, so its folders and detached VMs remain.");
    }
    message
}
