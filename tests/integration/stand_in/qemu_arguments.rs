//! Turns the VMM's `VmConfig` into QEMU's arguments, apart from those for vsock and the monitor.

use std::env::consts::ARCH;
use std::fs::File;
use std::os::fd::AsRawFd;

use serde_json::Value;

use super::config::devices;

/// Each key of the config's `payload`, with QEMU's flag for it.
const PAYLOAD_FLAGS: [(&str, &str); 4] = [
    ("kernel", "-kernel"),
    ("initramfs", "-initrd"),
    ("cmdline", "-append"),
    ("firmware", "-bios"),
];

/// `disks` are the open files of the config's disks, in the same order.
pub fn for_vm(config: &Value, disks: &[&File]) -> Vec<String> {
    // With `-no-reboot`, QEMU ends when the guest reboots, and the stand-in opens the disks anew.
    let mut arguments = Arguments(vec!["-nodefaults".into(), "-no-reboot".into()]);
    arguments.add("-display", "none");
    arguments.add_machine(config);
    for (key, flag) in PAYLOAD_FLAGS {
        if let Some(value) = config["payload"][key].as_str() {
            arguments.add(flag, value);
        }
    }
    arguments.add_consoles(config);
    for (index, disk) in devices(config, "disks").iter().enumerate() {
        arguments.add_disk(&format!("d{index}"), disk, disks[index]);
    }
    for (index, nic) in devices(config, "net").iter().enumerate() {
        arguments.add_nic(&format!("n{index}"), nic);
    }
    arguments.0
}

struct Arguments(Vec<String>);

impl Arguments {
    fn add(&mut self, flag: &str, value: impl Into<String>) {
        self.0.push(flag.into());
        self.0.push(value.into());
    }

    fn add_machine(&mut self, config: &Value) {
        let (machine, cpu) = match ARCH {
            "aarch64" => ("virt,gic-version=3", "max,pauth-impdef=on"),
            "riscv64" => ("virt", "rva23s64"),
            _ => ("q35", "Nehalem"),
        };
        self.add("-machine", format!("{machine},memory-backend=memory"));
        self.add("-accel", "tcg");
        self.add("-cpu", cpu);
        // Under emulation a second CPU can lose its timer, which hangs the guest.
        self.add("-smp", "1");

        // The vhost-user devices need the memory to be shared.
        let size = &config["memory"]["size"];
        let backend = format!("memory-backend-memfd,id=memory,share=on,size={size}");
        self.add("-m", format!("{size}B"));
        self.add("-object", backend);
    }

    fn add_consoles(&mut self, config: &Value) {
        self.add("-chardev", character_device("serial", &config["serial"]));
        self.add("-serial", "chardev:serial");
        self.add("-chardev", character_device("console", &config["console"]));
        self.add("-device", "virtio-serial-pci");
        self.add("-device", "virtconsole,chardev=console");
    }

    fn add_disk(&mut self, id: &str, disk: &Value, file: &File) {
        // The seed's path leads into /proc/self, which for QEMU is another process.
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let format = escaped(&disk["image_type"]).to_lowercase();
        let read_only = if disk["readonly"] == true {
            "on"
        } else {
            "off"
        };
        // The stand-in holds the file's lock already.
        let drive = format!(
            "if=none,id={id},file={path},file.locking=off,format={format},readonly={read_only},cache=unsafe"
        );
        let serial = escaped(&disk["serial"]);
        let device = format!("virtio-blk-pci,drive={id},serial={serial}");
        self.add("-drive", drive);
        self.add("-device", device);
    }

    fn add_nic(&mut self, id: &str, nic: &Value) {
        if nic["vhost_socket"].is_string() {
            let socket = escaped(&nic["vhost_socket"]);
            self.add("-chardev", format!("socket,id={id},path={socket}"));
            self.add("-netdev", format!("vhost-user,id={id},chardev={id}"));
        } else {
            let tap = escaped(&nic["tap"]);
            let netdev = format!("tap,id={id},ifname={tap},script=no,downscript=no");
            self.add("-netdev", netdev);
        }
        let mac = escaped(&nic["mac"]);
        let device = format!("virtio-net-pci,disable-legacy=on,netdev={id},romfile=,mac={mac}");
        self.add("-device", device);
    }
}

/// The value of `-chardev` for the config's `serial` or `console`.
fn character_device(id: &str, console: &Value) -> String {
    let mut device = if console["mode"] == "tty" || console["mode"] == "Tty" {
        format!("stdio,id={id},signal=off")
    } else if console["socket"].is_string() {
        let path = escaped(&console["socket"]);
        format!("socket,id={id},path={path},server=on,wait=off")
    } else if console["file"].is_string() {
        format!("file,id={id},path={}", escaped(&console["file"]))
    } else {
        return format!("null,id={id}");
    };
    if let Ok(log) = std::env::var("ODOROBO_STAND_IN_LOG") {
        device.push_str(&format!(",logfile={log},logappend=on"));
    }
    device
}

/// A string of the config, as a value within one of QEMU's options. An absent string is empty.
fn escaped(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace(',', ",,")
}
