//! Gives an operation the time to end tidily after Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use odorobo_model::diagnostic::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

/// The signals that ask this process to end.
pub fn signals() -> Vec<i32> {
    let mut signals = vec![SIGINT, SIGTERM];
    if !is_ignored(SIGHUP) {
        signals.push(SIGHUP);
    }
    signals
}

/// Whether this process ignores the signal. `nohup` makes it ignore SIGHUP, and installing a
/// handler would undo that.
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}

/// The first of the [`signals`] only sets the returned flag. A second one ends this process, unless
/// it is SIGHUP, which a terminal and its shell both send.
pub fn catch_first() -> Result<Arc<AtomicBool>> {
    let had_signal = Arc::new(AtomicBool::new(false));
    for signal in signals() {
        if signal != SIGHUP {
            flag::register_conditional_default(signal, Arc::clone(&had_signal))
                .cannot("catch signals")?;
        }
        flag::register(signal, Arc::clone(&had_signal)).cannot("catch signals")?;
    }
    Ok(had_signal)
}
