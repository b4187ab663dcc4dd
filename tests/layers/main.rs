//! Keeps the code in layers, by reading its source.
//!
//! - `crates`: a crate depends only on the crates below it.
//! - `order`: a top-level module uses only the modules that its crate's `lib.rs` lists before it.
//! - `circles`: no import runs in a circle among the files of a crate.
//!
//! The last two read what `lib.rs` reaches, without its `#[cfg(test)]` modules. So they leave out
//! `src/bin/` too.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod circles;
mod crates;
mod imports;
mod library;
mod order;
mod paths;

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
