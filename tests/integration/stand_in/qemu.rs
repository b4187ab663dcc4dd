//! One boot of a guest under QEMU. vhost-device-vsock gives it the VMM's Unix-socket vsock
//! protocol.

use std::env::consts::ARCH;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;

use super::error::Result;
use super::helper::Helper;
use super::qemu_arguments;

pub enum Ending {
    Reset,
    PowerOff,
}

pub struct Qemu {
    process: Helper,
    /// The connection on which QEMU takes commands and reports events.
    monitor: UnixStream,
    _vsock_backend: Option<Helper>,
    _socket_folder: TempDir,
}

impl Qemu {
    /// `disks` are the open files of the config's disks, in the same order.
    pub fn start(config: &Value, disks: &[&File]) -> Result<Self> {
        let socket_folder = tempfile::tempdir()?;
        let mut command = Helper::command(&format!("qemu-system-{ARCH}"));
        command.args(qemu_arguments::for_vm(config, disks));

        let mut vsock_backend = None;
        if let Some(host_socket) = config["vsock"]["socket"].as_str() {
            let vhost_socket = socket_folder.path().join("vhost");
            let cid = &config["vsock"]["cid"];
            vsock_backend = Some(start_vsock_backend(cid, host_socket, &vhost_socket)?);
            let chardev = format!("socket,id=vsock,path={}", vhost_socket.display());
            command.args(["-chardev", &chardev]);
            command.args(["-device", "vhost-user-vsock-pci,chardev=vsock"]);
        }

        let monitor_socket = socket_folder.path().join("monitor");
        let listener = UnixListener::bind(&monitor_socket)?;
        listener.set_nonblocking(true)?;
        command.args(["-qmp", &format!("unix:{}", monitor_socket.display())]);

        let mut process = Helper::spawn(command)?;
        let mut monitor = loop {
            if let Ok((monitor, _)) = listener.accept() {
                break monitor;
            }
            process.wait_a_moment()?;
        };
        // QEMU takes no other command, and reports no event, before this one.
        monitor.write_all(br#"{"execute": "qmp_capabilities"}"#)?;
        Ok(Self {
            process,
            monitor,
            _vsock_backend: vsock_backend,
            _socket_folder: socket_folder,
        })
    }

    pub fn press_power_button(&mut self) -> Result<()> {
        let command = br#"{"execute": "system_powerdown"}"#;
        self.monitor.write_all(command)?;
        Ok(())
    }

    /// As with v53 of the VMM, a pause does not flush what is cached of a qcow2 disk.
    pub fn set_paused(&self, is_paused: bool) -> Result<()> {
        if is_paused {
            self.process.suspend()
        } else {
            self.process.resume()
        }
    }

    /// How the boot has ended, if it has.
    pub fn ending(&mut self) -> Result<Option<Ending>> {
        let Some(status) = self.process.exit_status()? else {
            return Ok(None);
        };
        if !status.success() {
            return Err(format!("QEMU ended with {status}").into());
        }
        // If QEMU left a command unread, the read ends in an error after all the events have
        // arrived.
        let mut events = String::new();
        let _ = self.monitor.read_to_string(&mut events);
        if events.contains("guest-reset") {
            return Ok(Some(Ending::Reset));
        }
        Ok(Some(Ending::PowerOff))
    }
}

/// Programs on the host connect to `host_socket`, and QEMU connects to `vhost_socket`.
fn start_vsock_backend(cid: &Value, host_socket: &str, vhost_socket: &Path) -> Result<Helper> {
    let mut command = Helper::command("vhost-device-vsock");
    command.args(["--guest-cid", &cid.to_string()]);
    command.args(["--uds-path", host_socket]);
    // Recent kernels split a packet of 32 KiB or more over several buffers, and the backend drops
    // it.
    command.args(["--tx-buffer-size", "16384"]);
    command.arg("--socket").arg(vhost_socket);
    command.stdin(Stdio::null()).env("RUST_LOG", "off");
    let mut backend = Helper::spawn(command)?;
    while !vhost_socket.exists() {
        backend.wait_a_moment()?;
    }
    Ok(backend)
}
