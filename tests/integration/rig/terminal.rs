//! Runs a program on a terminal, as a user would.

use std::fs::File;
use std::io::Write;

use rustix::termios::{LocalModes, tcgetattr};

use super::capture::Capture;
use super::command::Cmd;
use super::process::Process;
use super::wait::try_eventually;

pub struct Terminal {
    pub process: Process,
    keyboard: File,
    screen: Capture,
}

impl Terminal {
    pub fn run(mut cmd: Cmd) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        cmd.command
            .stdout(pty.slave.try_clone().unwrap())
            .stderr(pty.slave.try_clone().unwrap());
        let process = cmd.spawn_with_stdin(pty.slave);
        let keyboard = File::from(pty.master);
        let screen = Capture::start(keyboard.try_clone().unwrap());
        Self {
            process,
            keyboard,
            screen,
        }
    }

    /// All that the program has printed so far.
    pub fn screen(&self) -> String {
        self.screen.text()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        let what = format!("the screen shows {text:?}");
        if let Err(message) = try_eventually(&what, || self.screen().contains(text)) {
            panic!("{message}\n--- the screen so far\n{}", self.screen());
        }
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Whether each key reaches the program at once, instead of line by line.
    pub fn is_raw(&self) -> bool {
        let modes = tcgetattr(&self.keyboard).unwrap().local_modes;
        !modes.contains(LocalModes::ICANON)
    }
}
