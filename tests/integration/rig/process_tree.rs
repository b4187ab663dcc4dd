//! Looks at processes through `/proc`, and kills them with their descendants.
//!
//! A process may end at any moment, so a file of `/proc` that cannot be read is no error here.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Kills a process and all its descendants.
pub fn kill(process: Pid) {
    // The children are listed first, because they get another parent when this one dies.
    let children = children_of_process(process);
    let _ = kill_process(process, Signal::KILL);
    for child in children {
        kill(child);
    }
}

pub fn command_line(process: Pid) -> String {
    let arguments = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&arguments).replace('\0', " ")
}

/// How long the process has been ready to run while others had the CPUs. This is zero if the kernel
/// does not say.
pub fn time_waiting_for_cpu(process: Pid) -> Duration {
    let statistics = fs::read_to_string(format!("/proc/{process}/schedstat")).unwrap_or_default();
    match statistics.split_whitespace().nth(1) {
        Some(nanoseconds) => Duration::from_nanos(nanoseconds.parse().unwrap()),
        None => Duration::ZERO,
    }
}

pub fn children_of_thread(process: Pid, thread: Pid) -> Vec<Pid> {
    let path = format!("/proc/{process}/task/{thread}/children");
    let children = fs::read_to_string(path).unwrap_or_default();
    children.split_whitespace().map(parse_id).collect()
}

fn children_of_process(process: Pid) -> Vec<Pid> {
    let Ok(threads) = fs::read_dir(format!("/proc/{process}/task")) else {
        return Vec::new();
    };
    let mut children = Vec::new();
    for entry in threads.flatten() {
        let thread = parse_id(&entry.file_name().to_string_lossy());
        children.extend(children_of_thread(process, thread));
    }
    children
}

fn parse_id(text: &str) -> Pid {
    Pid::from_raw(text.parse().unwrap()).unwrap()
}
