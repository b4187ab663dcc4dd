//! Runs a program on a terminal, as a user would.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use rustix::termios::{LocalModes, tcgetattr};

use super::{Cmd, Process, eventually};

pub struct Terminal {
    pub process: Process,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn run(mut cmd: Cmd) -> Self {
        let pair = nix::pty::openpty(None, None).unwrap();
        let end = || pair.slave.try_clone().unwrap();
        let process = Process(
            cmd.command
                .stdin(end())
                .stdout(end())
                .stderr(end())
                .spawn()
                .unwrap(),
        );
        let (keyboard, screen) = (File::from(pair.master), Arc::new(Mutex::new(Vec::new())));
        let (mut output, shared) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shared.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self {
            process,
            keyboard,
            screen,
        }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        eventually(&format!("the screen shows {text:?}"), || {
            self.screen().contains(text)
        });
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.keyboard)
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON)
    }
}
