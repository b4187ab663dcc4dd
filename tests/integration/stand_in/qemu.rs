//! One boot of a guest under QEMU. vhost-device-vsock gives it the VMM's Unix-socket vsock protocol.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::Result;
use super::config::list;

const ARCH: &str = std::env::consts::ARCH;

pub enum Ending {
    Reset,
    PowerOff,
}

/// Ends its process when dropped.
struct Helper(Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Qemu {
    process: Helper,
    monitor: UnixStream,
    _vsock: Option<Helper>,
    _folder: tempfile::TempDir,
}

/// A program that ends with this process, and does not share its lease.
fn helper(program: &str) -> Command {
    let close_all = r#"for fd in /proc/self/fd/*; do fd=${fd##*/}; ((fd > 2)) && exec {fd}>&-; done; exec "$0" "$@""#;
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "bash", "-c", close_all, program]);
    command
}

/// Repeats `attempt` until it gives something, while the helper lives.
fn await_helper<T>(helper: &mut Helper, mut attempt: impl FnMut() -> Option<T>) -> Result<T> {
    loop {
        if let Some(value) = attempt() {
            return Ok(value);
        }
        if let Some(status) = helper.0.try_wait()? {
            return Err(format!("a helper program ended with {status}").into());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A value within one of QEMU's options.
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace(',', ",,")
}

fn character_device(id: &str, config: &Value) -> String {
    let log = std::env::var("ODOROBO_STAND_IN_LOG")
        .map(|log| format!(",logfile={log},logappend=on"))
        .unwrap_or_default();
    match (config["mode"].as_str(), &config["socket"], &config["file"]) {
        (Some("tty" | "Tty"), ..) => format!("stdio,id={id},signal=off{log}"),
        (_, socket @ Value::String(_), _) => format!(
            "socket,id={id},path={},server=on,wait=off{log}",
            text(socket)
        ),
        (_, _, file @ Value::String(_)) => format!("file,id={id},path={}{log}", text(file)),
        _ => format!("null,id={id}"),
    }
}

fn arguments(config: &Value, disks: &[File]) -> Vec<String> {
    let mut all = Vec::new();
    let mut add = |flag: &str, value: String| all.extend([flag.to_owned(), value]);
    let (machine, cpu) = match ARCH {
        "aarch64" => ("virt,gic-version=3", "max,pauth-impdef=on"),
        "riscv64" => ("virt", "rva23s64"),
        _ => ("q35", "Nehalem"),
    };
    add("-machine", format!("{machine},memory-backend=memory"));
    add("-cpu", cpu.into());
    // Under emulation a second CPU can lose its timer, which hangs the guest.
    add("-smp", "1".into());
    add("-m", format!("{}B", config["memory"]["size"]));
    add(
        "-object",
        format!(
            "memory-backend-memfd,id=memory,share=on,size={}",
            config["memory"]["size"]
        ),
    );
    for (flag, key) in [
        ("-kernel", "kernel"),
        ("-initrd", "initramfs"),
        ("-append", "cmdline"),
        ("-bios", "firmware"),
    ] {
        config["payload"][key]
            .as_str()
            .into_iter()
            .for_each(|value| add(flag, value.into()));
    }
    add("-chardev", character_device("serial", &config["serial"]));
    add("-serial", "chardev:serial".into());
    add("-chardev", character_device("console", &config["console"]));
    add("-device", "virtio-serial-pci".into());
    add("-device", "virtconsole,chardev=console".into());
    for (index, (disk, file)) in list(config, "disks").iter().zip(disks).enumerate() {
        // The seed's path means something only in this process.
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let format = text(&disk["image_type"]).to_lowercase();
        let read_only = if disk["readonly"] == true {
            "on"
        } else {
            "off"
        };
        add(
            "-drive",
            format!(
                "if=none,id=d{index},file={path},file.locking=off,format={format},readonly={read_only},cache=unsafe"
            ),
        );
        add(
            "-device",
            format!(
                "virtio-blk-pci,drive=d{index},serial={}",
                text(&disk["serial"])
            ),
        );
    }
    for (index, nic) in list(config, "net").iter().enumerate() {
        if nic["vhost_socket"].is_string() {
            add(
                "-chardev",
                format!("socket,id=c{index},path={}", text(&nic["vhost_socket"])),
            );
            add(
                "-netdev",
                format!("vhost-user,id=n{index},chardev=c{index}"),
            );
        } else {
            add(
                "-netdev",
                format!(
                    "tap,id=n{index},ifname={},script=no,downscript=no",
                    text(&nic["tap"])
                ),
            );
        }
        add(
            "-device",
            format!(
                "virtio-net-pci,disable-legacy=on,netdev=n{index},romfile=,mac={}",
                text(&nic["mac"])
            ),
        );
    }
    all
}

impl Qemu {
    pub fn start(config: &Value, disks: &[File]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [monitor_path, vhost_path] =
            ["monitor", "vhost"].map(|name| format!("{}/{name}", folder.path().display()));
        let mut qemu = helper(&format!("qemu-system-{ARCH}"));
        qemu.args([
            "-nodefaults",
            "-display",
            "none",
            "-no-reboot",
            "-accel",
            "tcg",
        ])
        .args(arguments(config, disks));
        qemu.args(["-qmp", &format!("unix:{monitor_path}")]);

        let mut vsock = None;
        if let Some(socket) = config["vsock"]["socket"].as_str() {
            let mut backend = helper("vhost-device-vsock");
            backend.args([
                "--guest-cid",
                &config["vsock"]["cid"].to_string(),
                "--socket",
                &vhost_path,
                "--uds-path",
                socket,
            ]);
            let backend = vsock.insert(Helper(
                backend
                    .stdin(Stdio::null())
                    .env("RUST_LOG", "off")
                    .spawn()?,
            ));
            await_helper(backend, || Path::new(&vhost_path).exists().then_some(()))?;
            qemu.args([
                "-chardev",
                &format!("socket,id=vsock,path={vhost_path}"),
                "-device",
                "vhost-user-vsock-pci,chardev=vsock",
            ]);
        }

        let listener = UnixListener::bind(&monitor_path)?;
        listener.set_nonblocking(true)?;
        let mut process = Helper(qemu.spawn()?);
        let (mut monitor, _) = await_helper(&mut process, || listener.accept().ok())?;
        monitor.write_all(br#"{"execute": "qmp_capabilities"}"#)?;
        Ok(Self {
            process,
            monitor,
            _vsock: vsock,
            _folder: folder,
        })
    }

    pub fn press_power_button(&mut self) -> Result<()> {
        Ok(self
            .monitor
            .write_all(br#"{"execute": "system_powerdown"}"#)?)
    }

    /// How the boot has ended, if it has.
    pub fn ending(&mut self) -> Result<Option<Ending>> {
        let Some(status) = self.process.0.try_wait()? else {
            return Ok(None);
        };
        let mut events = String::new();
        let _ = self.monitor.read_to_string(&mut events);
        match (status.success(), events.contains("guest-reset")) {
            (false, _) => Err(format!("QEMU ended with {status}").into()),
            (true, reset) => Ok(Some(if reset {
                Ending::Reset
            } else {
                Ending::PowerOff
            })),
        }
    }
}
