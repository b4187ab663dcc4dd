//! A program that runs beside the test.

use std::process::{Child, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};

use super::process_tree;
use super::wait::eventually;

/// A child that is killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// Waits until the program has ended, and fails the test if that takes too long.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let command_line = process_tree::command_line(self.pid());
        eventually(&format!("this has ended: {command_line}"), || {
            self.has_ended()
        });
        self.0.wait().unwrap()
    }

    pub(super) fn kill_with_descendants(&mut self) {
        // Once the program has ended, its id may belong to another.
        if !self.has_ended() {
            process_tree::kill(self.pid());
        }
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}
