//! Runs a command under strace, to see its file system calls or to make each of them fail.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::rig::{Cmd, Host};

const FILE_CALLS: &str = "openat,mkdir,symlink,readlink,rename,renameat2,unlink,unlinkat,rmdir,\
                          write,pwrite64,ftruncate,fsync,flock,getdents64";

/// The command that starts `vm.yaml`.
pub const START: &str = "cloud-hypervisor --odorobo-manifest vm.yaml";

struct Fault {
    /// The part of strace's `-e inject=` that causes this fault.
    option: &'static str,
    /// The text that the trace has once the fault has happened.
    evidence: &'static str,
    /// The command's possible exit codes, where `None` is an end by a signal.
    codes: &'static [Option<i32>],
}

const FAULTS: [Fault; 2] = [
    Fault {
        option: "signal=KILL",
        evidence: "killed by SIGKILL",
        codes: &[None],
    },
    Fault {
        option: "error=EIO",
        evidence: "(INJECTED)",
        codes: &[Some(0), Some(1), Some(3)],
    },
];

/// One system call of a command, such as its third `fsync`.
struct Call {
    name: String,
    number: usize,
}

/// Runs `command` under strace, which writes to the file `trace`. The VMM is `/bin/true`, so a
/// start ends at once.
fn traced(host: &Host, options: &str, command: &str) -> Cmd {
    host.command("strace -qq -o trace")
        .words(options)
        .words(command)
        .env("ODOROBO_VMM", "/bin/true")
}

/// Runs `command`, and returns the lines of its trace that change the registry.
pub fn registry_writes(host: &Host, command: &str) -> Vec<String> {
    const SIGNS_OF_NO_CHANGE: [&str; 5] = ["O_RDONLY", "readlink", "getdents", "flock", "EEXIST"];
    traced(host, &format!("-y -e trace={FILE_CALLS}"), command).ok();
    let mut writes = Vec::new();
    for line in host.read("trace").lines() {
        let changes_nothing = SIGNS_OF_NO_CHANGE.iter().any(|sign| line.contains(sign));
        if line.contains("state/registry") && !changes_nothing {
            writes.push(line.to_owned());
        }
    }
    writes
}

/// Runs `command`, and returns its system calls that are among `names`. The list begins with the
/// first call that touches the registry, and ends when the command exits or executes the VMM.
fn calls_of(names: &str, host: &Host, command: &str) -> Vec<Call> {
    let output = traced(
        host,
        &format!("-e signal=none -e trace={names},execve"),
        command,
    )
    .run();
    assert!(matches!(output.code, Some(0 | 3)), "{}", output.text());

    let trace = host.read("trace");
    let mut counts = HashMap::new();
    let mut has_reached_registry = false;
    let mut calls = Vec::new();
    // The first line is the `execve` of the command itself.
    for line in trace.lines().skip(1) {
        let name = line.split('(').next().unwrap();
        if name == "execve" {
            break;
        }
        let count = counts.entry(name).or_insert(0);
        *count += 1;
        if line.contains("state/registry") {
            has_reached_registry = true;
        }
        if has_reached_registry {
            calls.push(Call {
                name: name.to_owned(),
                number: *count,
            });
        }
    }
    assert!(calls.len() > 20, "{trace}");
    calls
}

/// Runs `command` twice for each of its file system calls: once killed at that call, and once with
/// an I/O error from it.
///
/// `prepare` comes before every run, and must bring the host to the same state each time. `check`
/// comes after it, and is told whether the command reported success.
pub fn fail_each_call(host: &Host, command: &str, prepare: impl Fn(), check: impl Fn(bool)) {
    fail_each_of(FILE_CALLS, host, command, prepare, check);
}

/// As [`fail_each_call`], for the calls of these names.
pub fn fail_each_of(
    names: &str,
    host: &Host,
    command: &str,
    prepare: impl Fn(),
    check: impl Fn(bool),
) {
    prepare();
    for Call { name, number } in calls_of(names, host, command) {
        for fault in FAULTS {
            prepare();
            let injection = format!("{name}:{}:when={number}", fault.option);
            let options = format!("-e trace={name} -e inject={injection}");
            let output = traced(host, &options, command).run();
            // A failure is caught so that the message can say which fault led to it.
            let checked = catch_unwind(AssertUnwindSafe(|| {
                assert_has!(host.read("trace"), fault.evidence);
                assert!(
                    fault.codes.contains(&output.code),
                    "the exit code is {:?}",
                    output.code
                );
                // `apply` exits with 3 when it has succeeded and a reboot is pending.
                check(matches!(output.code, Some(0 | 3)));
            }));
            assert!(checked.is_ok(), "after {injection}: {}", output.text());
        }
    }
}
