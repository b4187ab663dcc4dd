//! The events and the log, in the forms that the VMM writes them.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Instant;

use rustix::fs::OFlags;
use serde_json::{Value, json};

use super::error::Result;

pub struct Reports {
    events: Option<File>,
    is_verbose: bool,
    start: Instant,
}

impl Reports {
    /// `event_monitor` has the options of that flag, or is null.
    pub fn new(event_monitor: &Value, is_verbose: bool) -> Result<Self> {
        let mut events = None;
        if let Some(path) = event_monitor["path"].as_str() {
            events = Some(File::create(path)?);
        } else if let Some(number) = event_monitor["fd"].as_str() {
            let mut options = File::options();
            options.append(true);
            options.custom_flags(OFlags::NONBLOCK.bits().cast_signed());
            events = Some(options.open(format!("/proc/self/fd/{number}"))?);
        }
        Ok(Self {
            events,
            is_verbose,
            start: Instant::now(),
        })
    }

    pub fn event(&self, source: &str, name: &str) {
        self.info(&format!("Event: source = {source} event = {name} "));
        let event = json!({
            "timestamp": self.start.elapsed(),
            "source": source,
            "event": name,
            "properties": null,
        });
        if let Some(mut events) = self.events.as_ref() {
            let _ = events.write_all(format!("{event:#}\n\n").as_bytes());
        }
    }

    pub fn info(&self, message: &str) {
        if self.is_verbose {
            self.log("INFO", message);
        }
    }

    /// As in the VMM, what does not fit into a pipe is lost.
    pub fn log(&self, level: &str, message: &str) {
        let seconds = self.start.elapsed().as_secs_f32();
        let line = format!("cloud-hypervisor: {seconds}s: <vmm> {level}:stand-in -- {message}\r\n");
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
