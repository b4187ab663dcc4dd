//! Describes a `--serial` or `--console` flag that has redirected a VM's console, so that the
//! console is neither on its usual socket nor logged.

use odorobo_model::config::{Console, ConsoleMode};

use super::handle::Machine;

pub struct ConsoleFlag {
    name: &'static str,
    console: Console,
}

impl Machine {
    /// The `--serial` or `--console` flag of the last start, if it had either.
    pub fn console_flag(&self) -> Option<ConsoleFlag> {
        let flags = self.record.stock_flags().unwrap_or_default();
        let flag = |name, console| ConsoleFlag { name, console };
        let serial = flags.serial.map(|console| flag("--serial", console));
        let virtio = flags.console.map(|console| flag("--console", console));
        // `--serial off` may have been given only to select the virtio console.
        let is_serial_on = serial.as_ref().is_some_and(|flag| !flag.is_off());
        let is_virtio_on = virtio.as_ref().is_some_and(|flag| !flag.is_off());
        if is_virtio_on && !is_serial_on {
            virtio
        } else {
            serial
        }
    }
}

impl ConsoleFlag {
    fn is_off(&self) -> bool {
        self.console.mode == Some(ConsoleMode::Off)
    }

    /// Such as "--serial turns it off".
    pub fn effect(&self) -> String {
        let Self { name, console } = self;
        if let Some(path) = console.file.as_ref().or(console.socket.as_ref()) {
            return format!("{name} sends it to {}", path.display());
        }
        match console.mode {
            Some(ConsoleMode::Pty) => format!("{name} puts it on a pseudo-terminal"),
            Some(ConsoleMode::Tty) => format!("{name} puts it on the VMM's terminal"),
            Some(ConsoleMode::Null) => format!("{name} throws its output away"),
            _ => format!("{name} turns it off"),
        }
    }

    pub fn fix(&self) -> String {
        format!("remove {}, and restart the VM", self.name)
    }
}
