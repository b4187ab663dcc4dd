//! Gives an operation the time to end tidily after Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use odorobo_model::diagnostic::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

pub const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

/// The first of [`SIGNALS`] only sets the returned flag. A second one ends this process.
pub fn catch_first() -> Result<Arc<AtomicBool>> {
    let had_signal = Arc::new(AtomicBool::new(false));
    for signal in SIGNALS {
        flag::register_conditional_default(signal, Arc::clone(&had_signal))
            .cannot("catch signals")?;
        flag::register(signal, Arc::clone(&had_signal)).cannot("catch signals")?;
    }
    Ok(had_signal)
}
