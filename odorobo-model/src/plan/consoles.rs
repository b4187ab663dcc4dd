//! Chooses the guest's consoles, where the user's flags have not.
//!
//! The terminal goes to the device that the guest writes to. The serial port is otherwise on its
//! socket, where `ch-odorobo console` finds it.

use super::inputs::HostFacts;
use crate::config::{Console, ConsoleMode, VmConfig};
use crate::release::Behaviour;

pub(super) fn add_defaults(config: &mut VmConfig, facts: &HostFacts) {
    let user_gave_terminal = [&config.serial, &config.console]
        .into_iter()
        .flatten()
        .any(|console| console.mode == Some(ConsoleMode::Tty));
    let has_terminal = facts.terminal && !user_gave_terminal;
    let on_socket = Console::socket(facts.folder.console_socket());
    let in_log = Console::file(facts.folder.console_log());

    let serial;
    let virtio;
    if Behaviour::SerialPortHangs.is_possible_on(facts.arch) {
        // On such an architecture, `--console tty` also crashes the VMM under seccomp.
        serial = Console::off();
        virtio = if has_terminal {
            Console::file("/dev/stdout".into())
        } else {
            in_log
        };
    } else if config.writes_to_virtio_console() {
        serial = on_socket;
        virtio = if has_terminal { Console::tty() } else { in_log };
    } else {
        serial = if has_terminal {
            Console::tty()
        } else {
            on_socket
        };
        virtio = Console::off();
    }
    config.serial.get_or_insert(serial);
    config.console.get_or_insert(virtio);
}
