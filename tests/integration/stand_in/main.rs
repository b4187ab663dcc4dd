//! A stand-in for the VMM, for machines where none is installed or guests cannot boot on it.
//!
//! It takes Cloud Hypervisor's arguments and serves the part of its API that we use. Like the VMM, it
//! opens and locks its disks anew at every boot. The guest runs under QEMU's emulation.
//!
//! With `ODOROBO_STAND_IN=idle` there is no guest, and the power button works at once; with `deaf`, the
//! button is ignored. `ODOROBO_STAND_IN_LOG` names a file that gets a copy of the serial output.

mod config;
mod qemu;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde_json::{Value, json};

use self::qemu::{Ending, Qemu};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some("--version") => println!("cloud-hypervisor v53.0-stand-in"),
        Some("--help") => println!("A stand-in for Cloud Hypervisor."),
        _ => {
            if let Err(error) = run(&arguments) {
                eprintln!("stand-in: {error}");
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}

/// What one boot holds.
struct Boot {
    qemu: Option<Qemu>,
    sockets: Vec<String>,
    _listeners: Vec<UnixListener>,
    _disks: Vec<File>,
}

impl Drop for Boot {
    fn drop(&mut self) {
        self.qemu = None;
        self.sockets
            .iter()
            .for_each(|path| drop(fs::remove_file(path)));
    }
}

struct Vmm {
    config: Option<Value>,
    boot: Option<Boot>,
    paused: bool,
    mode: String,
    no_shutdown: bool,
    ending: bool,
}

fn run(arguments: &[String]) -> Result<()> {
    let config::Parsed {
        config,
        api_socket,
        no_shutdown,
    } = config::parse(arguments)?;
    let listener = UnixListener::bind(&api_socket)?;
    listener.set_nonblocking(true)?;
    let mode = std::env::var("ODOROBO_STAND_IN").unwrap_or_default();
    let mut vmm = Vmm {
        config,
        boot: None,
        paused: false,
        mode,
        no_shutdown,
        ending: false,
    };
    if vmm.config.is_some() {
        vmm.boot()?;
    }
    while !vmm.ending {
        let ready = rustix::event::PollFd::new(&listener, rustix::event::PollFlags::IN);
        let _ = rustix::event::poll(&mut [ready], Some(&Duration::from_millis(200).try_into()?));
        if let Ok((client, _)) = listener.accept() {
            // A client may connect and leave.
            let _ = vmm.serve(&client);
        }
        match vmm
            .boot
            .as_mut()
            .and_then(|boot| boot.qemu.as_mut())
            .map(Qemu::ending)
            .transpose()?
            .flatten()
        {
            Some(Ending::Reset) => vmm.boot()?,
            Some(Ending::PowerOff) => vmm.power_off(),
            None => {}
        }
    }
    drop(vmm);
    Ok(fs::remove_file(api_socket)?)
}

fn open_and_lock(disk: &Value) -> Result<File> {
    let (path, read_only) = (
        disk["path"].as_str().ok_or("a disk has no path")?,
        disk["readonly"] == true,
    );
    let file = File::options()
        .read(true)
        .write(!read_only)
        .open(path)
        .map_err(|error| format!("{path}: {error}"))?;
    let l_type = if read_only {
        libc::F_RDLCK
    } else {
        libc::F_WRLCK
    }
    .try_into()?;
    fcntl(
        &file,
        FcntlArg::F_OFD_SETLK(&libc::flock {
            l_type,
            l_whence: 0,
            l_start: 0,
            l_len: 0,
            l_pid: 0,
        }),
    )?;
    Ok(file)
}

impl Vmm {
    fn boot(&mut self) -> Result<()> {
        (self.boot, self.paused) = (None, false);
        let config = self.config.as_ref().ok_or("VM is not created")?;
        let disks = config::list(config, "disks")
            .iter()
            .map(open_and_lock)
            .collect::<Result<Vec<_>>>()?;
        let sockets = ["vsock", "serial"]
            .iter()
            .filter_map(|device| config[device]["socket"].as_str());
        let sockets: Vec<_> = sockets.map(str::to_owned).collect();
        // Binding fails on a stale socket, as it does in the VMM.
        let mut listeners = sockets
            .iter()
            .map(UnixListener::bind)
            .collect::<std::io::Result<Vec<_>>>()?;
        let mut qemu = None;
        if self.mode.is_empty() {
            listeners.clear();
            sockets.iter().try_for_each(fs::remove_file)?;
            qemu = Some(Qemu::start(config, &disks)?);
        }
        self.boot = Some(Boot {
            qemu,
            sockets,
            _listeners: listeners,
            _disks: disks,
        });
        Ok(())
    }

    fn power_off(&mut self) {
        (self.boot, self.ending) = (None, !self.no_shutdown);
    }

    fn serve(&mut self, mut client: &UnixStream) -> Result<()> {
        client.set_read_timeout(Some(Duration::from_secs(5)))?;
        let mut reader = BufReader::new(client);
        let head: Vec<_> = reader
            .by_ref()
            .lines()
            .map_while(|line| line.ok().filter(|line| !line.is_empty()))
            .collect();
        let endpoint = head
            .first()
            .and_then(|line| line.split([' ', '/']).nth(4))
            .ok_or("no request")?;
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let (status, reply) = match self.answer(endpoint, &body) {
            Ok(Some(reply)) => (200, reply.to_string()),
            Ok(None) => (204, String::new()),
            Err(error) => (500, json!([error.to_string()]).to_string()),
        };
        Ok(client.write_all(
            format!(
                "HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n{reply}",
                reply.len()
            )
            .as_bytes(),
        )?)
    }

    fn answer(&mut self, endpoint: &str, body: &[u8]) -> Result<Option<Value>> {
        let qemu = self.boot.as_mut().and_then(|boot| boot.qemu.as_mut());
        match (endpoint, qemu) {
            ("vm.info", _) => {
                let state = self.boot.as_ref().map_or("Created", |_| {
                    if self.paused { "Paused" } else { "Running" }
                });
                return Ok(Some(
                    json!({"config": self.config.as_ref().ok_or("VM is not created")?, "state": state}),
                ));
            }
            ("vm.create", _) => self.config = Some(serde_json::from_slice(body)?),
            ("vm.boot" | "vm.reboot", _) => self.boot()?,
            ("vm.shutdown", _) => self.boot = None,
            ("vm.pause" | "vm.resume", None) => self.paused = endpoint == "vm.pause",
            ("vm.power-button", Some(qemu)) => qemu.press_power_button()?,
            ("vm.power-button", None) if self.mode == "deaf" => {}
            ("vm.power-button", None) => self.power_off(),
            ("vmm.shutdown", _) => self.ending = true,
            _ => return Err(format!("the stand-in has no {endpoint}").into()),
        }
        Ok(None)
    }
}
