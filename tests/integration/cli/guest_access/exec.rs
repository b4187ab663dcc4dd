//! `exec` with many callers, lost replies, long streams and signals.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::vm::{exec_agent, serve_responder, start_vm, with_responder};
use crate::cli::mock;
use crate::rig::{Host, Process, Random, Test, eventually, in_parallel};

pub fn tests() -> Vec<Test> {
    tests![[]
        sixteen_callers_run_at_once_on_the_responder,
        sixteen_callers_take_turns_at_an_agent_that_serves_one,
        a_dropped_poll_is_repeated_and_a_dropped_start_is_not,
        a_guest_that_is_too_busy_to_accept_is_tried_again,
        the_output_is_kept_whatever_the_exit_code,
        dropped_replies_of_the_responder_lose_and_repeat_nothing,
        streams_pass_as_they_come,
        streams_have_no_limit,
        a_signal_ends_the_program_and_its_children,
        a_hang_up_is_left_alone_under_nohup,
        a_reader_that_leaves_ends_the_program,
        a_timeout_leaves_the_program_running,
        a_restarted_responder_and_unreadable_input_are_errors,
        a_command_needs_no_dashes,
    ]
}

/// Starts a script through `exec`, and waits until it has printed a line. Returns the process and
/// that line.
fn start_script(host: &Host, flags: &str, script: &str) -> (Process, String) {
    let mut exec = host.cli("exec vm").words(flags).words("sh -c").arg(script);
    exec.command.stdout(Stdio::piped());
    let mut process = exec.spawn_with_stdin(Stdio::piped());
    let mut line = String::new();
    let stdout = process.0.stdout.as_mut().unwrap();
    BufReader::with_capacity(1, stdout)
        .read_line(&mut line)
        .unwrap();
    (process, line.trim_end().to_owned())
}

fn is_alive(pid: &str) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
    status.is_ok_and(|status| !status.contains("zombie"))
}

fn sixteen_callers_run_at_once_on_the_responder() {
    let (host, _processes) = with_responder();
    // No program ends before all have started.
    let script =
        "touch started-$0; until [ $(ls started-* | wc -l) = 16 ]; do sleep 0.1; done; echo $0";
    in_parallel(16, |number| {
        let exec = host
            .cli("exec vm sh -c")
            .arg(script)
            .arg(number.to_string());
        assert_eq!(exec.ok(), format!("{number}\n"));
    });
}

/// This agent turns a client away while it has another, as qemu-guest-agent does once its short
/// queue is full.
fn sixteen_callers_take_turns_at_an_agent_that_serves_one() {
    let (host, _vmm, socket) = start_vm("");
    std::fs::remove_file(&socket).unwrap();
    let listener = UnixListener::bind(&socket).unwrap();
    let _peer = mock::Peer(listener.try_clone().unwrap());
    let is_busy = Arc::new(AtomicBool::new(false));
    std::thread::spawn(move || {
        while let Ok((client, _)) = listener.accept() {
            if is_busy.swap(true, Ordering::SeqCst) {
                continue;
            }
            let is_busy = Arc::clone(&is_busy);
            std::thread::spawn(move || {
                let _ = mock::be_agent(&client, exit_with_the_length_of_the_name);
                is_busy.store(false, Ordering::SeqCst);
            });
        }
    });
    in_parallel(16, |number| {
        let code = i32::try_from(number).unwrap() + 1;
        host.cli("exec vm").arg("a".repeat(number + 1)).exits(code);
    });
}

/// Gives a program the length of its name as its pid, and that pid as its exit code. So each caller
/// can tell that it has got its own outcome.
fn exit_with_the_length_of_the_name(request: &Value, mut client: &UnixStream) -> io::Result<()> {
    let arguments = &request["arguments"];
    let reply = match arguments.get("pid") {
        Some(pid) => json!({"exited": true, "exitcode": pid}),
        None => json!({"pid": arguments["path"].as_str().map(str::len)}),
    };
    writeln!(client, "{}", json!({"return": reply}))
}

fn a_dropped_poll_is_repeated_and_a_dropped_start_is_not() {
    let (host, _vmm, socket) = start_vm("");
    // The agent gives these replies in turn, and for a null closes the connection.
    let run_with = |replies: Value| {
        let count = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&count);
        let _peer = mock::agent(&socket, move |_, mut client| {
            match &replies[counted.fetch_add(1, Ordering::SeqCst)] {
                Value::Null => client.shutdown(Shutdown::Both),
                reply => writeln!(client, "{reply}"),
            }
        });
        let output = host.cli("exec vm -- a").run();
        (output.code, output.text(), count.load(Ordering::SeqCst))
    };
    let started = json!({"return": {"pid": 7}});
    let ended = json!({"return": {"exited": true, "exitcode": 4, "out-data": "b2s="}});
    assert_eq!(
        run_with(json!([started, null, null, ended])),
        (Some(4), "ok".into(), 4)
    );

    let (code, _, requests) = run_with(json!([null, started, ended]));
    assert_eq!((code, requests), (Some(1), 1));

    let forgotten = json!({"error": {"desc": "PID 7 does not exist"}});
    let (code, said, _) = run_with(json!([started, null, forgotten]));
    assert_eq!(code, Some(1));
    assert_has!(said, "process 7, and its outcome is not known");
}

/// The VMM closes a connection that the guest has not accepted within two seconds.
fn a_guest_that_is_too_busy_to_accept_is_tried_again() {
    let (host, _vmm, socket) = start_vm("");
    let connections = AtomicUsize::new(0);
    let _peer = mock::serve(&socket, move |client| {
        if connections.fetch_add(1, Ordering::SeqCst) < 3 {
            std::thread::sleep(Duration::from_secs(2));
            return Ok(());
        }
        mock::be_agent(&client, |_, mut client| {
            let reply = json!({"pid": 7, "exited": true, "exitcode": 3});
            writeln!(client, "{}", json!({"return": reply}))
        })
    });
    host.cli("exec vm a").exits(3);
}

fn the_output_is_kept_whatever_the_exit_code() {
    let (host, _vmm, socket) = start_vm("");
    for ending in [
        json!({"exitcode": 256}),
        json!({"exitcode": -1}),
        json!({"exitcode": 3_221_225_477_u32}),
        json!({"signal": 300}),
        json!({}),
    ] {
        let mut status = ending.clone();
        status["exited"] = true.into();
        status["out-data"] = "b2s=".into();
        let _peer = exec_agent(&socket, status);
        assert_eq!(host.cli("exec vm -- a").exits(255).text(), "ok", "{ending}");
    }
}

fn dropped_replies_of_the_responder_lose_and_repeat_nothing() {
    let (host, _vmm, socket) = start_vm("");
    let mut random = Random::new(0);
    let input: Vec<u8> = (0..1_000_000).map(|_| random.byte()).collect();
    let _responder = serve_responder(&host, &socket, 3);
    for run in 1..=3 {
        let script = "echo >>runs; cat; echo done >&2; exit 9";
        let exec = host.cli("exec vm --stdin sh -c").arg(script);
        let output = exec.input(input.clone()).exits(9);
        assert!(output.stdout == input, "the output differs from the input");
        assert_eq!(output.stderr, "done\n");
        assert_eq!(host.read("runs").len(), run);
    }
}

fn streams_pass_as_they_come() {
    let (host, _processes) = with_responder();
    let (mut exec, line) = start_script(&host, "-i", "echo first; read code; exit $code");
    assert_eq!(line, "first");
    // The input stays open.
    writeln!(exec.0.stdin.as_mut().unwrap(), "6").unwrap();
    assert_eq!(exec.wait().code(), Some(6));
}

fn streams_have_no_limit() {
    let (host, _processes) = with_responder();
    let input: Vec<u8> = (0..=250).cycle().take(40 << 20).collect();
    let output = host.cli("exec vm -i cat").input(input.clone()).exits(0);
    assert!(output.stdout == input, "the output differs from the input");
    // A program need not read its input.
    host.cli("exec vm -i true").input(input).ok();
}

fn a_signal_ends_the_program_and_its_children() {
    let (host, _processes) = with_responder();
    for (signal, script, code) in [
        (Signal::INT, "sleep 600 & echo $!; wait", 130),
        (
            Signal::TERM,
            "trap 'exit 5' TERM; sleep 600 & echo $!; wait",
            5,
        ),
        (Signal::INT, "trap '' INT; echo $$; exec sleep 600", 137),
    ] {
        let (mut exec, pid) = start_script(&host, "", script);
        exec.signal(signal);
        assert_eq!(exec.wait().code(), Some(code), "{script}");
        eventually("the program has ended", || !is_alive(&pid));
    }
}

fn a_hang_up_is_left_alone_under_nohup() {
    let (host, _processes) = with_responder();
    let script = "touch started; until [ -e go ]; do sleep 0.1; done";
    let start = |words: &str| {
        host.command("rm -f started").ok();
        let exec = host
            .command(words)
            .words("ch-odorobo exec vm sh -c")
            .arg(script)
            .spawn();
        eventually("the program runs", || host.path("started").exists());
        exec.signal(Signal::HUP);
        exec
    };
    let mut ignoring = start("env --ignore-signal=HUP");
    assert_eq!(start("env --default-signal").wait().code(), Some(129));
    host.write("go", "");
    assert_eq!(ignoring.wait().code(), Some(0));
}

fn a_reader_that_leaves_ends_the_program() {
    let (host, _processes) = with_responder();
    let (mut exec, pid) = start_script(&host, "", "echo $$; exec yes");
    exec.0.stdout = None;
    assert_eq!(exec.wait().code(), Some(141));
    assert!(!is_alive(&pid));

    // As in a local pipeline, only the program that writes is ended, and the script goes on.
    let (mut exec, _) = start_script(&host, "", "yes; exit 4");
    exec.0.stdout = None;
    assert_eq!(exec.wait().code(), Some(4));
}

fn a_timeout_leaves_the_program_running() {
    let (host, _processes) = with_responder();
    let script =
        "echo early; until [ -e go ]; do sleep 0.1; done; head -c 9000000 /dev/zero && touch done";
    let said = host.cli("exec vm --timeout 5 sh -c").arg(script).fails();
    assert_has!(said, "early\n", "did not end in time");
    host.write("go", "");
    eventually("the program has finished", || host.path("done").exists());
}

fn a_restarted_responder_and_unreadable_input_are_errors() {
    let (host, _vmm, socket) = start_vm("");
    let responder = serve_responder(&host, &socket, 0);
    let from_folder = host.command("sh -c").arg("ch-odorobo exec vm -i cat <.");
    assert_has!(from_folder.fails(), "cannot read standard input");
    assert_has!(
        host.cli("exec vm /absent").fails(),
        "cannot run /absent: No such file"
    );

    // `cat` ends when the first responder does, because that closes its input.
    let (mut exec, _) = start_script(&host, "-i", "echo started; cat");
    let _second = serve_responder(&host, &socket, 0);
    drop(responder);
    assert_eq!(exec.wait().code(), Some(1));
}

fn a_command_needs_no_dashes() {
    let (host, _processes) = with_responder();
    for (words, expected) in [
        ("vm echo a", "a\n"),
        (
            "vm --timeout 60 echo --timeout -i -- b",
            "--timeout -i -- b\n",
        ),
        ("--timeout 60 vm -- echo --help c", "--help c\n"),
    ] {
        assert_eq!(host.cli("exec").words(words).ok(), expected);
    }
    assert_has!(
        host.cli("exec vm").arg("ls -l").fails(),
        "there is no shell"
    );
    host.cli("exec vm").exits(2);
    host.cli("exec vm --timout 3 true").exits(2);
}
