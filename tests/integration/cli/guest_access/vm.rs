//! A VM with no guest, and agents to put on its vsock socket.

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::cli::mock;
use crate::cli::set_up::host_with_deaf_guests;
use crate::rig::{Cmd, Host, Process, eventually, repository};

/// Starts a VM that ignores its power button. Returns its host, its VMM and its vsock socket.
pub fn start_vm(flags: &str) -> (Host, Process, PathBuf) {
    let host = host_with_deaf_guests();
    host.manifest("vm", "cloud_init: {user_data: '#!/a'}\nvsock: {agent: {}}");
    let vmm = host.start("vm", flags);
    let socket = host.socket("vm", "vsock");
    (host, vmm, socket)
}

/// An agent that starts any program as process 7, and answers every other request with `status`.
pub fn exec_agent(socket: &Path, status: Value) -> mock::Peer {
    mock::agent(socket, move |request, mut client| {
        if request["execute"] == "guest-exec" {
            writeln!(client, "{}", json!({"return": {"pid": 7}}))
        } else {
            writeln!(client, "{}", json!({"return": status}))
        }
    })
}

/// An agent on which every program succeeds and prints `text`.
pub fn printing_agent(socket: &Path, text: &str) -> mock::Peer {
    let status = json!({"exited": true, "exitcode": 0, "out-data": STANDARD.encode(text)});
    exec_agent(socket, status)
}

/// A Python that finds the responder's source. `ODOROBO_TEST_PYTHON` names another version.
pub fn python(host: &Host) -> Cmd {
    let program = std::env::var("ODOROBO_TEST_PYTHON").unwrap_or("/usr/bin/python3".into());
    let source = repository().join("odorobo-model/src/seed/own_parts");
    host.command(&program).arg("-B").env("PYTHONPATH", source)
}

/// Serves the real responder (the builtin agent) on the socket. Its "guest" is this machine, so
/// tests give it only paths in their own folder. If `drop_every` is N and not zero, every Nth reply
/// is lost and its connection closed.
pub fn serve_responder(host: &Host, socket: &Path, drop_every: u32) -> Process {
    std::fs::remove_file(socket).unwrap();
    let script = repository().join("tests/responder/serve.py");
    let server = python(host).arg(script).arg(socket);
    let server = server.arg(drop_every.to_string()).spawn();
    eventually("the responder listens", || socket.exists());
    server
}

/// Starts the VM `vm` with the real responder. Returns the VMM and the responder too, which are
/// killed when dropped.
pub fn with_responder() -> (Host, [Process; 2]) {
    let (host, vmm, socket) = start_vm("");
    let responder = serve_responder(&host, &socket, 0);
    (host, [vmm, responder])
}
