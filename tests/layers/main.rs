//! Keeps the code in layers, by reading its source.
//!
//! - `crates`: a crate depends only on the crates below it.
//! - `order`: a top-level module uses only the modules that its crate's `lib.rs` lists before it.
//! - `circles`: no import runs in a circle among the files of a crate.
//! - `public_api`: the stable interface is what `odorobo-ext/public-api.txt` lists.
//!
//! `order` and `circles` read what `lib.rs` reaches, without its `#[cfg(test)]` modules. So they leave out
//! `src/bin/` too.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod circles;
mod crates;
mod imports;
mod library;
mod order;
mod paths;
mod public_api;

use std::fs;
use std::path::Path;

use library::Library;

#[test]
fn each_crate_uses_only_the_crates_below_it() {
    let mut faults = Vec::new();
    for member in crates::workspace_members() {
        faults.extend(crates::faults(&member));
    }
    assert_no_faults(&faults);
}

#[test]
fn each_module_uses_only_the_modules_before_it() {
    assert_no_faults(&faults_in_every_library(order::faults));
}

#[test]
fn no_import_runs_in_a_circle() {
    assert_no_faults(&faults_in_every_library(circles::faults));
}

/// A line that is removed or changed breaks a promise, and a new line makes one.
#[test]
#[expect(clippy::disallowed_methods, reason = "the variable is the test's own")]
fn the_public_api_is_the_recorded_one() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("odorobo-ext");
    let recorded = folder.join("public-api.txt");
    let actual = public_api::list(&folder.join("src"));
    let expected = fs::read_to_string(&recorded).unwrap();
    if std::env::var_os("ODOROBO_TEST_RECORD").is_some_and(|value| value == "1") {
        fs::write(&recorded, &actual).unwrap();
        return;
    }

    let mut faults = Vec::new();
    for (lines, others, fault) in [
        (
            &expected,
            &actual,
            "callers may rely on this, and it is gone",
        ),
        (
            &actual,
            &expected,
            "this is new; ODOROBO_TEST_RECORD=1 makes it a promise",
        ),
    ] {
        for line in lines.lines() {
            if !others.lines().any(|other| other == line) {
                faults.push(format!("{fault}: {line}"));
            }
        }
    }
    assert_no_faults(&faults);
}

fn faults_in_every_library(check: fn(&Library) -> Vec<String>) -> Vec<String> {
    let mut faults = Vec::new();
    for member in crates::workspace_members() {
        let library = Library::read(&member.folder.join("src"));
        for fault in check(&library) {
            faults.push(format!("{}/src: {fault}", member.name));
        }
    }
    faults
}

#[track_caller]
fn assert_no_faults(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}
