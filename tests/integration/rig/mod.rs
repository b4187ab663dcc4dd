//! What the tests are built from.

#[macro_use]
mod macros;

mod command;
pub mod guests;
mod host;
pub mod namespaces;
mod needs;
mod outer;
pub mod readers;
pub mod terminal;
pub mod tiny_guest;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use command::{Cmd, Process};
pub use host::Host;
pub use needs::Need;

#[derive(Clone, Copy)]
pub struct Test {
    pub path: &'static str,
    pub needs: &'static [Need],
    pub body: fn(),
}

impl Test {
    pub fn name(&self) -> &'static str {
        self.path.trim_start_matches("integration::")
    }

    /// Why the test cannot run here.
    pub fn obstacle(&self) -> Option<String> {
        self.needs
            .iter()
            .filter(|_| !outer::is_inside())
            .find_map(Need::obstacle)
    }

    pub fn run(self) -> Result<(), libtest_mimic::Failed> {
        let wants_outer_guest = self
            .needs
            .iter()
            .any(|need| matches!(need, Need::Nested | Need::OwnKernel));
        // A thread of its own, which the test may move into a network namespace.
        let thread = std::thread::Builder::new().name(self.name().into());
        let body = move || {
            if wants_outer_guest && !outer::is_inside() {
                outer::run(&self)
            } else {
                (self.body)()
            }
        };
        thread
            .spawn(body)?
            .join()
            .map_err(|_| "see the panic above".into())
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixtures() -> PathBuf {
    repository().join("tests/integration/fixtures")
}

/// Whether tests are to rewrite their recorded output, instead of comparing with it.
pub fn is_recording() -> bool {
    std::env::var_os("ODOROBO_TEST_RECORD").is_some_and(|value| value == "1")
}

/// The folder with the programs under test.
pub fn programs() -> PathBuf {
    let built = || Path::new(env!("CARGO_BIN_EXE_ch-odorobo")).with_file_name("");
    std::env::var_os("ODOROBO_TEST_PROGRAMS").map_or_else(built, PathBuf::from)
}

/// Waits for a condition. The limit is there to end a hung test, and says nothing about speed.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(5));
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(600),
            "gave up waiting until {what}"
        );
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

/// Runs `work` for each number below `count`, all at once.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, work) = (&std::sync::Barrier::new(count), &work);
    std::thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                start.wait();
                work(index)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// Every file, link and socket below a folder.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(Result::unwrap);
    let below = |entry: std::fs::DirEntry| {
        if entry.file_type().unwrap().is_dir() {
            files_below(&entry.path())
        } else {
            vec![entry.path()]
        }
    };
    let mut files: Vec<_> = entries.flat_map(below).collect();
    files.sort();
    files
}

/// A seeded xorshift generator, so that every run makes the same choices.
pub struct Random(u64);

impl Random {
    pub fn new(seed: usize) -> Self {
        Self((seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        usize::try_from(self.0 >> 16).unwrap() % limit
    }

    pub fn byte(&mut self) -> u8 {
        self.below(256).try_into().unwrap()
    }
}
