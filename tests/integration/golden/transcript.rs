//! Replays a transcript: a text file of cases, each with its input files, its commands and their
//! output.
//!
//! | A line | Means |
//! |---|---|
//! | `== TITLE` | A case begins, on a new host whose VMM is the idle stand-in. |
//! | `manifest NAME` | Write `NAME.yaml`, with the lines below in its `desired`. See `Host::manifest`. |
//! | `file NAME` | Write the lines below to a file. |
//! | `script NAME` | Put the lines below on `PATH`, as a shell script. |
//! | `\| TEXT` | This is a line of that manifest, file or script. |
//! | `api VM ENDPOINT` | Send a request to the VM's VMM. |
//! | `$ COMMAND` | Run a shell command. |
//! | `1\| TEXT`, `2\| TEXT`, `exit CODE` | This is the command's recorded standard output, error or exit code. |
//! | `# TEXT` | This is a comment. |
//!
//! `$WORK` and `$RUNTIME` stand for the host's temporary folders, in files, commands and output
//! alike.

use std::fs;
use std::os::unix::fs::symlink;

use odorobo_model::history::Timestamp;

use crate::rig::{Host, fixtures, is_recording, programs};

/// The only programs of the machine that are on `PATH`. With qemu-img, passt and cloud-init out of
/// reach, it makes no difference whether they are installed.
const TOOLS: [&str; 9] = [
    "base64",
    "cat",
    "cp",
    "iconv",
    "rm",
    "sed",
    "seq",
    "sha256sum",
    "wc",
];

/// The JSON fields whose values differ from one machine or run to the next.
const VARYING_FIELDS: [&str; 5] = ["stamp", "location", "pid", "started_at", "at"];
/// The rows of `info` whose values differ likewise.
const VARYING_ROWS: [&str; 2] = ["Pid ", "Started "];

/// The starts of the lines that recording rewrites.
const RECORDED: [&str; 3] = ["1|", "2|", "exit "];

pub fn replay(name: &str) {
    let path = fixtures().join("golden").join(name);
    let transcript = fs::read_to_string(&path).unwrap();
    assert!(transcript.contains("\n$ "), "{name} has no command");

    let mut replayed = String::new();
    for expected in cases(&transcript) {
        let actual = run_case(&expected);
        if !is_recording() && actual != expected {
            let index = first_differing_line(&expected, &actual);
            let line_number = replayed.lines().count() + index + 1;
            let old = expected.lines().nth(index).unwrap_or_default();
            let new = actual.lines().nth(index).unwrap_or_default();
            panic!(
                "{name}:{line_number} differs.\nrecorded: {old}\n     now: {new}\n\nThe whole case is now:\n{actual}"
            );
        }
        replayed.push_str(&actual);
    }
    if is_recording() {
        fs::write(path, replayed).unwrap();
    }
}

/// The index of the first line that two texts do not share.
fn first_differing_line(old: &str, new: &str) -> usize {
    let pairs = old.lines().zip(new.lines());
    pairs.take_while(|(old, new)| old == new).count()
}

/// Splits a transcript before each title.
fn cases(transcript: &str) -> Vec<String> {
    let mut cases = Vec::new();
    let mut case = String::new();
    for line in transcript.split_inclusive('\n') {
        if line.starts_with("== ") {
            cases.push(std::mem::take(&mut case));
        }
        case.push_str(line);
    }
    cases.push(case);
    cases
}

/// Returns the text of the case, with the output that its commands give now.
fn run_case(case: &str) -> String {
    let host = new_host();
    let mut replayed = String::new();
    let mut lines = case.lines().peekable();
    while let Some(line) = lines.next() {
        if RECORDED.iter().any(|start| line.starts_with(start)) {
            continue;
        }
        replayed.push_str(&format!("{line}\n"));

        let mut content = String::new();
        while let Some(line) = lines.next_if(|next| next.starts_with('|')) {
            replayed.push_str(&format!("{line}\n"));
            content.push_str(line.strip_prefix("| ").unwrap_or(&line[1..]));
            content.push('\n');
        }
        for (word, folder) in folders(&host) {
            content = content.replace(word, &folder);
        }

        let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
        let takes_content = matches!(keyword, "manifest" | "file" | "script");
        assert!(
            takes_content || content.is_empty(),
            "the `|` lines after this one would be ignored: {line}"
        );
        match keyword {
            "" | "#" | "==" => {}
            "manifest" => host.manifest(rest, &content),
            "file" => host.write(rest, content),
            "script" => host.script(rest, &content),
            "api" => {
                let (vm, endpoint) = rest.split_once(' ').unwrap();
                host.order(vm, endpoint);
            }
            "$" => replayed.push_str(&run_command(&host, rest)),
            _ => panic!("a transcript cannot have this line: {line}"),
        }
    }
    replayed
}

fn new_host() -> Host {
    let mut host = Host::idle();
    for tool in TOOLS {
        symlink(format!("/usr/bin/{tool}"), host.path("bin").join(tool)).unwrap();
    }
    host.set_env(
        "PATH",
        std::env::join_paths([programs(), host.path("bin")]).unwrap(),
    );
    host.set_env("FIXTURES", fixtures());
    for (word, folder) in folders(&host) {
        host.set_env(word.trim_start_matches('$'), folder);
    }
    // The search for firmware looks here first, and so never reaches the machine's own.
    host.write("state/CLOUDHV.fd", "firmware");
    host
}

/// Each temporary folder, with the word that stands for it.
fn folders(host: &Host) -> [(&'static str, String); 2] {
    [
        ("$WORK", host.work().display().to_string()),
        ("$RUNTIME", host.runtime().display().to_string()),
    ]
}

/// Returns the lines that record the command's output and exit code.
fn run_command(host: &Host, command: &str) -> String {
    let output = host.command("/bin/sh -c").arg(command).run();
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stdout = without_varying_values(&stdout);
    let mut recorded = with_prefix("1|", &stdout) + &with_prefix("2|", &output.stderr);
    for (word, folder) in folders(host) {
        recorded = recorded.replace(&folder, word);
    }
    format!("{recorded}exit {}\n", output.code.unwrap())
}

/// Replaces each value that differs from one machine or run to the next with `_`.
fn without_varying_values(text: &str) -> String {
    let mut kept = String::new();
    let mut lines = text.split_inclusive('\n');
    while let Some(line) = lines.next() {
        if let Some((key, value)) = line.split_once("\": ")
            && VARYING_FIELDS.contains(&key.trim_start_matches([' ', '"']))
        {
            kept.push_str(&format!("{key}\": _\n"));
            if value == "{\n" {
                // The value is an object, whose lines are skipped up to its closing brace.
                let indent = key.trim_end_matches(|c| c != ' ');
                lines.find(|line| line.starts_with(&format!("{indent}}}")));
            }
        } else {
            kept.push_str(&without_pid_and_times(line));
        }
    }
    kept
}

fn without_pid_and_times(line: &str) -> String {
    if let Some(row) = VARYING_ROWS.iter().find(|row| line.starts_with(*row)) {
        return format!("{row}_\n");
    }
    let is_time = |word: &str| word.trim_end_matches(':').parse::<Timestamp>().is_ok();
    let words = line
        .split(' ')
        .map(|word| if is_time(word) { "_" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

fn with_prefix(prefix: &str, text: &str) -> String {
    let mut lines = String::new();
    for line in text.split_inclusive('\n') {
        // Git and editors may change a carriage return, so it is spelled out.
        let line = line.replace('\r', "<CR>");
        match line.strip_suffix('\n') {
            Some("") => lines.push_str(&format!("{prefix}\n")),
            Some(line) => lines.push_str(&format!("{prefix} {line}\n")),
            None => lines.push_str(&format!("{prefix} {line}<no line end>\n")),
        }
    }
    lines
}
