//! The faults that the attempts to decode one tree have found so far.

use std::cell::RefCell;
use std::collections::HashSet;

use crate::diagnostic::{Diagnostic, Error, ErrorKind, Place};
use crate::yaml::node::Spot;

const MAX_FAULTS: usize = 20;

/// The deserializers of all nodes share one log, so it is changed through shared references.
pub struct FaultLog<'a> {
    files: &'a [&'a str],
    faults: RefCell<Vec<Diagnostic>>,
    /// The paths that later attempts leave out. Their absence is not reported as a further fault.
    skipped: RefCell<HashSet<String>>,
}

impl<'a> FaultLog<'a> {
    pub fn new(files: &'a [&'a str]) -> Self {
        Self {
            files,
            faults: RefCell::default(),
            skipped: RefCell::default(),
        }
    }

    /// Logs a fault, unless an earlier attempt has logged it or the log is full.
    pub fn add(&self, path: &str, spot: Spot, cause: String, fix: Option<String>) {
        let mut fault = Diagnostic::error(cause).at(Place {
            file: self.files[spot.file.0 as usize].to_owned(),
            position: Some(spot.at),
            field: path.to_owned(),
        });
        fault.fix = fix;
        if !self.is_full() && !self.faults.borrow().contains(&fault) {
            self.faults.borrow_mut().push(fault);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.faults.borrow().is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.faults.borrow().len() >= MAX_FAULTS
    }

    pub fn skip(&self, path: String) {
        self.skipped.borrow_mut().insert(path);
    }

    pub fn is_skipped(&self, path: &str) -> bool {
        self.skipped.borrow().contains(path)
    }

    /// All the faults, in the order of their files and their positions there.
    pub fn into_error(self) -> Error {
        let mut faults = self.faults.into_inner();
        faults.sort_by_key(|fault| {
            fault
                .place
                .as_ref()
                .map(|place| (place.file.clone(), place.position))
        });
        Error::from_all(ErrorKind::Invalid, faults)
    }
}
