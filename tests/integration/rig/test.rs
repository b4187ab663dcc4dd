//! A test, as the macro `tests!` lists it.

use super::environment::is_in_outer_guest;
use super::needs::Need;

#[derive(Clone, Copy)]
pub struct Test {
    /// The test's name, after that of this crate.
    pub path: &'static str,
    pub needs: &'static [Need],
    pub body: fn(),
}

impl Test {
    pub fn name(&self) -> &'static str {
        self.path.trim_start_matches("integration::")
    }

    /// Why the test cannot run here, if it cannot.
    pub fn obstacle(&self) -> Option<String> {
        if is_in_outer_guest() {
            // The needs were checked before the outer guest was started.
            return None;
        }
        self.needs.iter().find_map(Need::obstacle)
    }

    pub fn needs_outer_guest(&self) -> bool {
        self.needs.contains(&Need::Nested) || self.needs.contains(&Need::OwnKernel)
    }

    /// Whether the test may boot Linux, or is marked as slow. The tiny guest does not count, because
    /// it starts at once.
    pub fn takes_long(&self) -> bool {
        self.name().starts_with("guest::")
            || self.needs_outer_guest()
            || self.needs.contains(&Need::Slow)
    }
}
