//! Starts the VMs of a `Host`, looks at them, and talks to their VMMs.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::command::Cmd;
use super::host::Host;
use super::process::Process;
use super::wait::{try_eventually, wait_limit};

/// How the VMM's reply starts when it has done as it was told.
const NO_CONTENT: &str = "HTTP/1.1 204";

impl Host {
    /// Starts `NAME.yaml` through the front end, and waits until the VM runs.
    #[track_caller]
    pub fn start(&self, name: &str, flags: &str) -> Process {
        let mut vmm = self
            .front_end(&format!("--odorobo-manifest {name}.yaml {flags}"))
            .spawn();
        self.await_running(name, &mut vmm);
        vmm
    }

    /// Waits until the VM of `NAME.yaml` runs. Its VMM must not end meanwhile.
    #[track_caller]
    pub fn await_running(&self, name: &str, vmm: &mut Process) {
        let mut last_output = String::new();
        let waited = try_eventually(&format!("the VM {name} runs"), || {
            assert!(!vmm.has_ended(), "the VMM of {name} has ended");
            // This fails until the VM is in the registry.
            let output = self.cli("info --json").arg(format!("{name}.yaml")).run();
            last_output = output.text();
            serde_json::from_slice::<Value>(&output.stdout)
                .is_ok_and(|info| info["observed"]["status"] == "running")
        });
        if let Err(message) = waited {
            panic!("{message}\n--- the last output of info\n{last_output}");
        }
    }

    /// A command that starts `NAME.yaml` with `/bin/true` as the VMM. It does all that a real start
    /// does, and leaves the VM in the registry, stopped.
    pub fn register(&self, name: &str) -> Cmd {
        self.command("cloud-hypervisor --odorobo-manifest")
            .arg(format!("{name}.yaml"))
            .env("ODOROBO_VMM", "/bin/true")
    }

    /// The object `observed` from `info --json`.
    #[track_caller]
    pub fn observed(&self, vm: &str) -> Value {
        let info = self.cli("info --json").arg(vm).json();
        assert!(info["observed"].is_object(), "{info:#}");
        info["observed"].clone()
    }

    /// The path of one of a VM's sockets. `which` is `api`, `vsock` or `console`.
    #[track_caller]
    pub fn socket(&self, vm: &str, which: &str) -> PathBuf {
        let observed = self.observed(vm);
        let path = observed[format!("{which}_socket")].as_str().unwrap();
        self.root.join(path.trim_start_matches('/'))
    }

    /// The stock `ch-remote`, aimed at a VM.
    pub fn remote(&self, vm: &str, words: &str) -> Cmd {
        self.command("ch-remote --api-socket")
            .arg(self.socket(vm, "api"))
            .words(words)
    }

    /// The VMM's own answer to `vm.info`.
    #[track_caller]
    pub fn vm_info(&self, vm: &str) -> Value {
        let mut stream = UnixStream::connect(self.socket(vm, "api")).unwrap();
        stream.set_read_timeout(Some(wait_limit())).unwrap();
        stream
            .write_all(b"GET /api/v1/vm.info HTTP/1.1\r\n\r\n")
            .unwrap();
        // The VMM keeps the connection open, so this reads past the headers, and then one value.
        let mut reply = BufReader::new(stream);
        for line in reply.by_ref().lines() {
            if line.unwrap().is_empty() {
                break;
            }
        }
        let mut values = serde_json::Deserializer::from_reader(reply).into_iter();
        values.next().unwrap().unwrap()
    }

    /// Sends the VMM a request with no body, as any other client of its API could. The request must
    /// succeed.
    #[track_caller]
    pub fn order(&self, vm: &str, endpoint: &str) {
        self.order_with(vm, endpoint, "");
    }

    /// As `order`, with a body.
    #[track_caller]
    pub fn order_with(&self, vm: &str, endpoint: &str, body: &str) {
        order_at(&self.socket(vm, "api"), endpoint, body);
    }
}

/// Sends a request to the VMM that listens on `socket`. The request must succeed.
#[track_caller]
pub fn order_at(socket: &Path, endpoint: &str, body: &str) {
    let mut stream = UnixStream::connect(socket).unwrap();
    stream.set_read_timeout(Some(wait_limit())).unwrap();
    let request = format!(
        "PUT /api/v1/{endpoint} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).unwrap();

    let mut status = [0; NO_CONTENT.len()];
    if let Err(error) = stream.read_exact(&mut status) {
        let seconds = wait_limit().as_secs();
        panic!("the VMM at {socket:?} did not answer {endpoint} within {seconds} s: {error}");
    }
    assert_eq!(String::from_utf8_lossy(&status), NO_CONTENT, "{endpoint}");
}
