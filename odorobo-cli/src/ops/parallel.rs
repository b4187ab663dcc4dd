//! Works through a list on several threads.

use std::sync::{Mutex, PoisonError};
use std::thread;

/// How many VMMs are asked at once, so that the delays of stuck ones do not add up. Each takes a
/// descriptor, and a process may usually have 1,024.
pub const MAX_VMMS_AT_ONCE: usize = 512;

/// Calls `work` on each item, on at most `threads` threads. The results are in the items' order.
pub fn map<T: Send, R: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let helper_count = threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let is_work_left = || queue.lock().is_ok_and(|queue| queue.len() > 0);
    let drain_queue = || {
        let mut results = Vec::new();
        while let Some((index, item)) = next() {
            results.push((index, work(item)));
        }
        results
    };

    let mut results = thread::scope(|scope| {
        let mut helpers = Vec::new();
        // If spawning fails, this thread drains the queue.
        while helpers.len() < helper_count
            && is_work_left()
            && let Ok(helper) = thread::Builder::new().spawn_scoped(scope, drain_queue)
        {
            helpers.push(helper);
        }
        let mut results = drain_queue();
        for helper in helpers {
            match helper.join() {
                Ok(more) => results.extend(more),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
