//! Makes threads race.

use std::sync::Barrier;

use super::watchdog::Watchdog;

/// Runs `work` for each number below `count`, all at once, and returns the results in that order.
///
/// What these threads do counts as progress of the test, unlike the work of a thread that is
/// started by hand.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let watchdog = Watchdog::current();
    let all_started = Barrier::new(count);
    let worker = |index| {
        let _watched = watchdog.watch_this_thread();
        all_started.wait();
        work(index)
    };
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for index in 0..count {
            threads.push(scope.spawn(move || worker(index)));
        }
        let mut results = Vec::new();
        for thread in threads {
            results.push(thread.join().unwrap());
        }
        results
    })
}
