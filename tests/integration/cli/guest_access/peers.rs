//! The commands that reach a guest, against peers whose replies are split, slow, oversized, missing
//! or hostile.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::vm::{exec_agent, printing_agent, start_vm};
use crate::cli::inspect::vm_id;
use crate::cli::mock;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[]
        connect_keeps_early_bytes_and_passes_half_close_both_ways,
        a_bad_handshake_names_the_port,
        exec_returns_the_guests_output_and_code,
        no_reply_of_an_agent_is_trusted,
        wait_reports_what_cloud_init_reports,
        the_longest_errors_of_a_guest_are_cut_and_escaped,
        wait_shows_progress_and_fails_when_the_vmm_ends,
        stop_and_reboot_ask_the_agent,
        ssh_is_given_our_proxy_and_known_hosts,
        console_relays_detaches_and_restores_the_terminal,
    ]
}

/// Keeps a connection busy without ever completing a reply.
fn send_spaces_forever(mut client: &UnixStream) -> io::Result<()> {
    loop {
        client.write_all(b" ")?;
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn connect_keeps_early_bytes_and_passes_half_close_both_ways() {
    let (host, _vmm, socket) = start_vm("");
    let input: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let _peer = mock::serve(&socket, |mut client| {
        let port = mock::read_handshake(&client)?;
        // The first bytes of the guest arrive together with the answer to the handshake.
        client.write_all(format!("OK 1\nport {port};").as_bytes())?;
        let mut received = Vec::new();
        client.read_to_end(&mut received)?;
        client.write_all(&received)
    });
    let output = host.cli("connect vm 9").input(input.clone()).exits(0);
    let expected = [b"port 9;", &input[..]].concat();
    assert!(output.stdout == expected, "the echo differs from the input");

    // A guest that closes its own direction first still gets all of the input.
    let (sender, received) = mpsc::channel();
    let _peer = mock::serve(&socket, move |mut client| {
        mock::read_handshake(&client)?;
        client.write_all(b"OK 1\n")?;
        client.shutdown(Shutdown::Write)?;
        let size = io::copy(&mut client, &mut io::sink())?;
        sender.send(size).map_err(io::Error::other)
    });
    host.cli("connect vm 9").input(input).ok();
    assert_eq!(received.recv().unwrap(), 1 << 20);
}

fn a_bad_handshake_names_the_port() {
    let (host, _vmm, socket) = start_vm("");
    type Reply = fn(&UnixStream) -> io::Result<()>;
    let cases: [(Reply, &str); 4] = [
        (|_| Ok(()), "nothing listens on the guest's vsock port 9"),
        (
            |mut client| client.write_all(b"\x1b[2J\n"),
            "port 9: a malformed answer",
        ),
        (
            |mut client| client.write_all(&b"OK ".repeat(9999)),
            "port 9: a malformed answer",
        ),
        (
            |mut client| client.read(&mut [0]).map(drop),
            "port 9: no answer in time",
        ),
    ];
    for (reply, expected) in cases {
        let _peer = mock::serve(&socket, move |client| {
            mock::read_handshake(&client)?;
            reply(&client)
        });
        assert_has!(host.cli("connect vm 9 --timeout 3").fails(), expected);
    }
    let _peer = mock::serve(&socket, |mut client| {
        client.write_all(b"OK 1\n")?;
        send_spaces_forever(&client)
    });
    assert_has!(
        host.cli("wait vm --for ssh --timeout 1").fails(),
        "timed out waiting for sshd"
    );
}

fn exec_returns_the_guests_output_and_code() {
    let (host, _vmm, socket) = start_vm("");
    let _peer = exec_agent(
        &socket,
        json!({"exited": true, "exitcode": 42, "out-data": "AP8K", "err-data": "b29wcw=="}),
    );
    let output = host.cli("exec vm -- a").exits(42);
    assert_eq!(output.stdout, b"\0\xff\n");
    assert_eq!(output.stderr, "oops");
    let _peer = exec_agent(&socket, json!({"exited": true, "signal": 9}));
    host.cli("exec vm -- a").exits(137);
    let _peer = exec_agent(
        &socket,
        json!({"exited": true, "exitcode": 0, "out-truncated": true}),
    );
    assert_has!(host.cli("exec vm -- a").fails(), "cut the output short");
    let _peer = exec_agent(&socket, json!({"exited": false}));
    assert_has!(
        host.cli("exec vm --timeout 3 -- a").fails(),
        "did not end in time",
        "process 7"
    );
}

/// Whatever an agent sends, `exec` ends with a short message that holds no terminal escapes.
fn no_reply_of_an_agent_is_trusted() {
    let (host, _vmm, socket) = start_vm("");
    type Reply = fn(&Value, &UnixStream) -> io::Result<()>;
    let cases: [(Reply, &str); 6] = [
        (|_, _| Ok(()), "no answer in time"),
        (|_, client| send_spaces_forever(client), "no answer in time"),
        (
            |_, mut client| io::copy(&mut io::repeat(b'['), &mut client).map(drop),
            "larger than 1 MiB",
        ),
        (
            |_, client| client.shutdown(Shutdown::Both),
            "it closed the connection",
        ),
        (
            |_, mut client| writeln!(client, "{{\"return\": 5}}"),
            "its reply is malformed",
        ),
        (
            |_, mut client| {
                writeln!(
                    client,
                    "{}",
                    json!({"error": {"desc": "\x1b]0;a\x07".repeat(9999)}})
                )
            },
            r"refused: \u{1b}]0;a",
        ),
    ];
    for (reply, expected) in cases {
        let _peer = mock::agent(&socket, reply);
        let said = host.cli("exec vm --timeout 3 -- a").fails();
        assert_has!(said, expected);
        assert!(said.len() < 4096, "{} bytes were printed", said.len());
        assert!(!said.contains(['\x1b', '\x07']), "{said:?}");
    }
}

fn wait_reports_what_cloud_init_reports() {
    let (host, _vmm, socket) = start_vm("");
    for (stage, flags, code, expected) in [
        (json!({}), "--strict", 0, "vm: cloud-init: done\n"),
        (
            json!({"recoverable_errors": {"WARNING": ["odd"]}}),
            "",
            0,
            "vm: cloud-init: degraded\n  warning: odd\n",
        ),
        (
            json!({"recoverable_errors": {"WARNING": ["odd"]}}),
            "--strict",
            1,
            "vm: cloud-init: degraded\n  warning: odd\n",
        ),
        (
            json!({"errors": ["bad\r\x1b"]}),
            "",
            1,
            "vm: cloud-init: failed\n  error: bad\\r\\u{1b}\n",
        ),
    ] {
        let text = format!(
            "finished\nother\nlater\n{}",
            json!({"v1": {"datasource": "DataSourceNone", "init": stage}})
        );
        let _peer = printing_agent(&socket, &text);
        assert_eq!(
            host.cli("wait vm").words(flags).exits(code).text(),
            expected
        );
        assert_has!(
            host.cli("doctor vm").fails(),
            "DataSourceNone, and not the seed",
            "the guest has other, and the seed"
        );
    }
}

fn the_longest_errors_of_a_guest_are_cut_and_escaped() {
    let (host, _vmm, socket) = start_vm("");
    let errors: Vec<_> = (0..30)
        .map(|number| format!("{number}{}", "\u{202e}".repeat(2000)))
        .collect();
    let text = format!(
        "finished\na\nfirst\n{}",
        json!({"v1": {"init": {"errors": errors}}})
    );
    let _peer = printing_agent(&socket, &text);
    let said = host.cli("doctor vm").fails();
    // Only 20 of the 30 errors are shown, each cut short.
    assert_eq!(said.matches("...").count(), 20);
    assert!(!said.contains('\u{202e}'), "{said:?}");
}

fn wait_shows_progress_and_fails_when_the_vmm_ends() {
    let (host, vmm, socket) = start_vm("");
    let _peer = mock::serve(&socket, |client| mock::read_handshake(&client).map(drop));
    let mut terminal = Terminal::run(host.cli("wait vm --timeout 1h"));
    terminal.await_text("waiting for cloud-init: nothing listens");
    drop(vmm);
    terminal.await_text("the VMM of vm ended while waiting for cloud-init");
    assert_eq!(terminal.process.wait().code(), Some(1));
}

fn stop_and_reboot_ask_the_agent() {
    let (host, mut vmm, socket) = start_vm("");
    let (sender, requests) = mpsc::channel();
    let shutdown_request =
        |mode: &str| json!({"execute": "guest-shutdown", "arguments": {"mode": mode}});
    // This agent notes each request, and acts the guest's part by calling an endpoint of the VMM.
    let agent_that_calls = |endpoint: &'static str| {
        let api = host.socket("vm", "api");
        let sender = sender.clone();
        mock::agent(&socket, move |request, _| {
            sender.send(request.clone()).map_err(io::Error::other)?;
            let mut api = UnixStream::connect(&api)?;
            write!(api, "PUT /api/v1/{endpoint} HTTP/1.1\r\n\r\n")?;
            api.read(&mut [0; 64]).map(drop)
        })
    };
    host.edit("vm.yaml", "#!/a", "#!/b");
    let _peer = agent_that_calls("vm.reboot");
    if cfg!(target_arch = "riscv64") {
        assert_has!(
            host.cli("apply vm.yaml --reboot").exits(3).text(),
            "a guest's own reboot ends the VMM"
        );
    } else {
        assert_has!(
            host.cli("apply vm.yaml --reboot").ok(),
            "rebooted on the new seed"
        );
        assert_eq!(requests.try_recv(), Ok(shutdown_request("reboot")));
    }
    let _peer = agent_that_calls("vmm.shutdown");
    host.cli("stop vm").ok();
    assert_eq!(requests.try_recv(), Ok(shutdown_request("powerdown")));
    assert!(vmm.has_ended());
}

fn ssh_is_given_our_proxy_and_known_hosts() {
    let mut host = Host::idle();
    host.set_env("ODOROBO_STATE_DIR", host.path("100% \"odd\" state"));
    host.manifest("vm", "vsock: {}");
    let _vmm = host.start("vm", "");
    let _peer = mock::sshd(&host.socket("vm", "vsock"));
    let id = vm_id(&host, "vm");
    // With `-G`, ssh prints the options as it understood them, and does not connect.
    assert_has!(
        host.cli("ssh me@vm -- -G").ok(),
        "user me\n",
        "stricthostkeychecking accept-new\n",
        format!("ch-odorobo connect {id} 22\n"),
        format!("100% \"odd\" state/registry/vms/{id}/known_hosts\n")
    );
}

fn console_relays_detaches_and_restores_the_terminal() {
    let (host, _vmm, _) = start_vm("--serial socket=serial");
    // This guest echoes each key escaped and in upper case, and hangs up at a full stop.
    let serve_console = |greeting: &'static str| {
        mock::serve(&host.path("serial"), move |mut client| {
            client.write_all(greeting.as_bytes())?;
            let mut key = [0];
            while client.read(&mut key)? == 1 && key != *b"." {
                client.write_all(key.escape_ascii().to_string().to_uppercase().as_bytes())?;
            }
            Ok(())
        })
    };
    for by_signal in [false, true] {
        let _peer = serve_console("login:");
        let mut terminal = Terminal::run(host.cli("console vm"));
        terminal.await_text("login:");
        terminal.press("a\x03b");
        terminal.await_text(r"A\X03B");
        assert!(terminal.is_raw());
        // A reboot closes the connection, and makes a new socket.
        let _peer = serve_console("rebooted");
        terminal.press(".");
        terminal.await_text("rebooted");
        if by_signal {
            terminal.process.signal(Signal::TERM);
        } else {
            // This is Ctrl-].
            terminal.press("\x1d");
        }
        assert_eq!(terminal.process.wait().code(), Some(0));
        assert!(!terminal.is_raw());
    }
}
