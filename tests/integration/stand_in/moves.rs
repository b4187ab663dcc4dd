//! Snapshots and migrations of a VM without a guest. A random number, the mark, stands for its
//! memory.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::error::Result;
use super::migration::{Request, Stream, mark_of, memory_of};
use super::vmm::Vmm;

fn folder_of(url: &Value) -> Result<&Path> {
    let path = url.as_str().and_then(|url| url.strip_prefix("file://"));
    Ok(Path::new(path.ok_or("the URL is not file://")?))
}

impl Vmm {
    pub fn save(&self, body: &Value) -> Result<()> {
        if !self.is_paused {
            return Err("the VM is not paused".into());
        }
        let folder = folder_of(&body["destination_url"])?;
        fs::write(folder.join("config.json"), self.config()?.to_string())?;
        fs::write(folder.join("memory-ranges"), memory_of(self.mark))?;
        Ok(())
    }

    /// `options` are those of `--restore`.
    pub fn restore(&mut self, options: &Value) -> Result<()> {
        let folder = folder_of(&options["source_url"])?;
        let config = fs::read(folder.join("config.json"))?;
        self.config = Some(serde_json::from_slice(&config)?);
        self.boot_paused()?;
        self.mark = mark_of(&fs::read(folder.join("memory-ranges"))?)?;
        Ok(())
    }

    /// Sends the guest to a target. On success the stand-in exits, and on failure the guest goes on
    /// here. No request is served meanwhile.
    pub fn send(&mut self, body: &Value) -> Result<()> {
        let was_paused = self.is_paused;
        self.reports.event("vm", "migration-started");
        if self.send_guest(body).is_ok() {
            self.reports
                .info("Migration completed after 9.0s with a downtime of 7000ms (goal was 300ms)");
            self.reports.event("vm", "migration-finished");
            self.should_exit = true;
            return Ok(());
        }
        self.reports.event("vm", "migration-failed");
        self.set_paused(was_paused)
    }

    fn send_guest(&mut self, body: &Value) -> Result<()> {
        let is_paused = self.is_paused;
        let mut stream = Stream::to_target(body)?;
        stream.send(&Request::Start)?;
        stream.send(&Request::Config(self.config()?.clone()))?;
        stream.send(&Request::Memory(self.mark))?;
        let is_busy = std::env::var_os("ODOROBO_STAND_IN_BUSY").is_some();
        while is_busy && body["downtime_ms"].as_u64() < Some(1000) {
            stream.send(&Request::Memory(self.mark))?;
        }
        self.set_paused(true)?;
        // As in the VMM, the locks are not taken again after a failure.
        let boot = self.boot.as_ref().ok_or("the VM has not booted")?;
        boot.hardware.unlock_disks()?;
        stream.send(&Request::State)?;
        stream.send(&Request::Complete { is_paused })
    }

    /// Receives a guest. As in the VMM, no other request is served meanwhile.
    pub fn receive(&mut self, body: &Value) -> Result<()> {
        let received = self.receive_guest(body);
        if received.is_err() {
            self.end_boot();
            self.config = None;
        }
        received
    }

    fn receive_guest(&mut self, body: &Value) -> Result<()> {
        let mut stream = Stream::from_source(body)?;
        let mut mark = 0;
        loop {
            match stream.receive()? {
                Request::Start => {}
                Request::Config(config) => self.config = Some(config),
                Request::Memory(received) => mark = received,
                Request::State => self.boot_paused()?,
                Request::Complete { is_paused } => {
                    self.mark = mark;
                    self.set_paused(is_paused)?;
                    return stream.agree();
                }
            }
            stream.agree()?;
        }
    }
}
