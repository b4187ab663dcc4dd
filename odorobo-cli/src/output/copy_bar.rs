//! The progress bar of a copy.

use indicatif::{ProgressBar, ProgressStyle};

use crate::ops::tally::Meter;

const LAYOUT: &str = "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}";

/// Runs a copy, and shows its progress on standard error if that is a terminal. The bar is gone
/// when the copy ends.
pub fn with_copy_bar<T>(copy: impl FnOnce(Meter<'_>) -> T) -> T {
    let bar = ProgressBar::no_length();
    if let Ok(style) = ProgressStyle::with_template(LAYOUT) {
        bar.set_style(style);
    }
    let outcome = copy(&mut |copied, found| {
        bar.update(|state| {
            state.set_len(found);
            state.set_pos(copied);
        });
    });
    bar.finish_and_clear();
    outcome
}
