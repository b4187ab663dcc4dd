//! Takes times, all of which are in milliseconds.

use std::process::Command;
use std::time::Instant;

pub fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

/// Times a command that must succeed.
pub fn time(mut command: Command) -> f64 {
    let start = Instant::now();
    let status = command.status().unwrap();
    let milliseconds = milliseconds_since(start);
    assert!(status.success(), "{command:?}");
    milliseconds
}

/// Runs each rival once in every round, and returns the median of the times that each has returned.
///
/// Every round starts with another rival, so that none gains from its place in the order.
pub fn medians<const N: usize>(rounds: usize, rivals: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for round in 0..rounds {
        for turn in 0..N {
            let rival = (round + turn) % N;
            times[rival].push(rivals[rival]());
        }
    }
    times.map(median)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
