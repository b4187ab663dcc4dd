//! Reaching a guest over vsock. A guest is not trusted: every reply is bounded in size and in time.

pub mod agent;
pub mod cloud_init;
pub mod vsock;

use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Error, Result};

use crate::output::Progress;
use crate::vmm::Machine;

/// Text from a guest, cut to a length that a message can carry.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(500) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Repeats `attempt` until it succeeds, the deadline passes or the VMM ends. Its errors show as progress.
pub fn wait_until<T>(
    machine: &Machine,
    what: &str,
    deadline: Deadline,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let (mut progress, mut last) = (Progress::new(), None);
    for tries in 1.. {
        let started = std::time::Instant::now();
        match attempt() {
            Ok(value) => return Ok(value),
            // An attempt that the deadline cut short says less than the one before it.
            Err(_) if deadline.has_passed() && last.is_some() => break,
            Err(error) => last = Some(error),
        }
        progress.show(&format!(
            "waiting for {what}: {}",
            last.as_ref().map_or("", Error::cause)
        ));
        // A guest that is slow to answer is busy booting, and is asked less often.
        let took = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        let pause = deadline.pause((50 * tries).min(500).max(took.min(500) * 4));
        if !machine.is_running()? {
            return Err(Error::invalid(format!(
                "the VMM of {} ended while waiting for {what}",
                machine.name()
            )));
        }
        if !pause {
            break;
        }
    }
    let error = Error::invalid(format!(
        "timed out waiting for {what}: {}",
        last.as_ref().map_or("", Error::cause)
    ));
    let fix = last
        .into_iter()
        .flat_map(Error::into_diagnostics)
        .find_map(|diagnostic| diagnostic.fix);
    Err(error.fix(fix.unwrap_or("allow more with --timeout".into())))
}
