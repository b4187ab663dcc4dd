//! `list` at a terminal, and in a pipe.

use rustix::process::Signal;

use super::vm::running;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_terminal_gets_the_short_table_and_a_pipe_the_released_one,
        the_short_table_fits_100_columns_whatever_the_names,
    ]
}

/// The lines that `list` prints at a terminal. There must be `count` of them.
fn at_terminal(host: &Host, flags: &str, count: usize) -> Vec<String> {
    let mut terminal = Terminal::run(host.cli("list").words(flags));
    assert!(terminal.process.wait().success());
    eventually("all is shown", || {
        terminal.screen().matches('\n').count() == count
    });
    terminal.screen().lines().map(str::to_owned).collect()
}

fn words(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn a_terminal_gets_the_short_table_and_a_pipe_the_released_one() {
    let host = running("vsock: {guest_cid: 42}");
    let piped = host.cli("list").ok();
    assert_eq!(
        words(piped.lines().next().unwrap()),
        "NAME STATUS CID DESIRED STAGED BOOTED ID INSTANCE-ID SOCKET"
    );
    assert!(piped.lines().eq(at_terminal(&host, "--wide", 2)));

    host.edit("vm.yaml", "64MiB", "128MiB");
    let lines = at_terminal(&host, "", 2);
    assert_eq!(
        words(&lines[0]),
        "NAME STATUS PENDING VCPUS MEMORY ADDRESS CID UPTIME"
    );
    let row = words(&lines[1]);
    let (rest, uptime) = row.rsplit_once(' ').unwrap();
    assert_eq!(rest, "vm running restart 1 64.00 MiB - 42");
    assert!(
        uptime.trim_end_matches(['s', 'm']).parse::<u32>().is_ok(),
        "{row}"
    );

    host.vmm_of("vm").signal(Signal::KILL);
    host.await_exit("vm");
    let row = words(&at_terminal(&host, "", 2)[1]);
    assert_eq!(row, "vm stopped (killed) - 1 64.00 MiB - 42 -");
}

fn the_short_table_fits_100_columns_whatever_the_names() {
    let host = Host::idle();
    for (file, stem) in [("a", "long-".repeat(12)), ("b", "語".repeat(20))] {
        host.manifest(file, "vsock: {}");
        host.edit(
            &format!("{file}.yaml"),
            &format!("name: {file}"),
            &format!("name: {stem}01"),
        );
        host.register(file).ok();
    }
    let lines = at_terminal(&host, "", 3);
    // GNU wc knows how wide each character is.
    let widest = host
        .command("wc -L")
        .env("LC_ALL", "C.UTF-8")
        .input(lines.join("\n"));
    let width: usize = widest.ok().trim().parse().unwrap();
    assert!((99..=100).contains(&width), "{lines:#?}");
    assert_has!(lines[1], "long-long-", "…", "long-01  ");

    let narrow = host.command("sh -c").arg("stty cols 85; ch-odorobo list");
    let terminal = Terminal::run(narrow);
    terminal.await_text("語01");
    let row = terminal.screen().lines().nth(1).unwrap().to_owned();
    assert!((75..=85).contains(&row.chars().count()), "{row}");

    // A script gets whole names.
    assert_has!(host.cli("stats a.yaml").ok(), "long-".repeat(12));
}
