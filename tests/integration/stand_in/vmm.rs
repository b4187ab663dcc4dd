//! The stand-in's main loop, and what it does for each request of the API.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use super::boot::Boot;
use super::console::ConsoleSocket;
use super::error::{Result, refuse};
use super::hotplug::{self, Hotplug};
use super::qemu::{Ending, Qemu};
use super::release::Release;
use super::reports::Reports;
use super::witness::Witness;
use super::{config, http};

/// How often the stand-in checks whether the guest has ended.
const GUEST_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The value of `ODOROBO_STAND_IN`.
#[derive(PartialEq)]
enum Mode {
    Qemu,
    Idle,
    Deaf,
}

impl Mode {
    fn from_environment() -> Result<Self> {
        let name = std::env::var("ODOROBO_STAND_IN").unwrap_or_default();
        match name.as_str() {
            "" => Ok(Self::Qemu),
            "idle" => Ok(Self::Idle),
            "deaf" => Ok(Self::Deaf),
            _ => Err(format!("ODOROBO_STAND_IN cannot be {name}").into()),
        }
    }
}

pub struct Vmm {
    mode: Mode,
    release: Release,
    /// Whether to keep running after the guest has powered off.
    no_shutdown: bool,
    /// This is `None` until the VM is created.
    pub config: Option<Value>,
    /// This is `None` while the VM is not booted.
    pub boot: Option<Boot>,
    boot_count: u32,
    /// QEMU serves the consoles of a real guest, which leaves this empty.
    consoles: Vec<ConsoleSocket>,
    pub is_paused: bool,
    /// A random number that is chosen at each boot, and stands for the guest's memory. Snapshots
    /// and migrations carry it along, so a test can tell from `mark` in `vm.info` whether a guest
    /// has been resumed or booted anew.
    pub mark: u64,
    witness: Option<Witness>,
    /// The body of a `vm.send-migration` that has been answered, and is still to be carried out.
    to_send: Option<Value>,
    pub should_exit: bool,
    pub reports: Reports,
}

pub fn run(arguments: &[String], release: Release) -> Result<()> {
    let arguments = config::parse(arguments)?;
    let listener = UnixListener::bind(&arguments.api_socket)?;
    listener.set_nonblocking(true)?;
    let mut vmm = Vmm {
        mode: Mode::from_environment()?,
        release,
        no_shutdown: arguments.no_shutdown && release.obeys_no_shutdown(),
        config: None,
        boot: None,
        boot_count: 0,
        consoles: Vec::new(),
        is_paused: false,
        mark: 0,
        witness: None,
        to_send: None,
        should_exit: false,
        reports: Reports::new(&arguments.event_monitor, arguments.is_verbose)?,
    };
    let has_vcpu_failed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&has_vcpu_failed))?;
    vmm.reports.event("vmm", "starting");
    if let Some(config) = arguments.config {
        vmm.create(config)?;
        vmm.boot()?;
    } else if !arguments.restore.is_null() {
        vmm.restore(&arguments.restore)?;
    }
    while !vmm.should_exit {
        if let Some(client) = next_client(&listener, &vmm.consoles)? {
            // A client may connect and leave, which is no reason to exit.
            let _ = vmm.serve(&client);
        }
        if let Some(body) = vmm.to_send.take() {
            vmm.send(&body)?;
        }
        // Leaving here keeps a console's client, which reconnects when the boot ends, from being
        // greeted again.
        if vmm.should_exit {
            break;
        }
        for console in &mut vmm.consoles {
            console.serve(vmm.boot_count);
        }
        vmm.check_guest()?;
        if has_vcpu_failed.load(Ordering::Relaxed) {
            vmm.reports
                .log("ERROR", "VCPU generated error: the stand-in was told to");
            vmm.reports.info("VM exit event");
            break;
        }
    }
    vmm.reports.event("vmm", "shutdown");
    vmm.reports.info("Cloud Hypervisor exited successfully");
    drop(vmm);
    fs::remove_file(&arguments.api_socket)?;
    Ok(())
}

/// Waits for a client, but only until the guest is to be checked again.
fn next_client(listener: &UnixListener, consoles: &[ConsoleSocket]) -> Result<Option<UnixStream>> {
    let timeout = GUEST_CHECK_INTERVAL.try_into()?;
    let mut descriptors = vec![PollFd::new(listener, PollFlags::IN)];
    descriptors.extend(consoles.iter().flat_map(ConsoleSocket::to_poll));
    // A signal or a console may end the wait early, which does no harm.
    let _ = poll(&mut descriptors, Some(&timeout));
    Ok(listener.accept().ok().map(|(client, _)| client))
}

fn counters() -> Result<Value> {
    match std::env::var_os("ODOROBO_STAND_IN_COUNTERS") {
        Some(file) => Ok(serde_json::from_slice(&fs::read(file)?)?),
        None => Ok(json!({})),
    }
}

impl Vmm {
    fn serve(&mut self, client: &UnixStream) -> Result<()> {
        let request = http::read_request(client)?;
        http::write_reply(client, self.handle(&request))
    }

    /// Carries out a request, and returns the body of the reply if that has one.
    fn handle(&mut self, request: &http::Request) -> Result<Option<Value>> {
        let has_guest = self.qemu().is_some();
        let body = || serde_json::from_slice::<Value>(&request.body);
        match request.endpoint.as_str() {
            "vm.info" => return Ok(Some(self.info()?)),
            "vmm.ping" => return Ok(Some(json!({"build_version": self.release.version()}))),
            "vm.counters" => return Ok(Some(counters()?)),
            "vm.create" => self.create(body()?)?,
            "vm.snapshot" if !has_guest => self.save(&body()?)?,
            "vm.send-migration" if !has_guest => self.to_send = Some(body()?),
            "vm.receive-migration" => self.receive(&body()?)?,
            "vm.boot" | "vm.reboot" => self.boot()?,
            endpoint if hotplug::ENDPOINTS.contains(&endpoint) && !has_guest => {
                self.hotplug(request)?
            }
            "vm.shutdown" => self.end_boot(),
            "vm.pause" => self.set_paused(true)?,
            "vm.resume" => self.set_paused(false)?,
            "vm.power-button" => self.press_power_button()?,
            "vmm.shutdown" => {
                self.reports.info("API request event: VmmShutdown");
                self.should_exit = true;
            }
            endpoint => return Err(format!("the stand-in has no {endpoint}").into()),
        }
        Ok(None)
    }

    fn create(&mut self, config: Value) -> Result<()> {
        match self.release.complete(config) {
            Ok(config) => self.config = Some(config),
            Err(error) if self.release == Release::V54 => return refuse(400, &error.to_string()),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn info(&self) -> Result<Value> {
        let state = if self.boot.is_none() {
            "Created"
        } else if self.is_paused {
            "Paused"
        } else {
            "Running"
        };
        let mut info = json!({"config": self.config()?, "state": state});
        if let Some(Boot { hardware, .. }) = &self.boot {
            info["memory_actual_size"] = json!(hardware.memory);
            info["mark"] = json!(self.mark);
            info["device_tree"] = hardware.device_tree();
        }
        Ok(info)
    }

    fn boot(&mut self) -> Result<()> {
        self.boot_paused()?;
        self.set_paused(false)
    }

    pub fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.witness = None;
        if !is_paused {
            self.witness = Witness::of_running_guest()?;
        }
        self.is_paused = is_paused;
        match self.qemu() {
            Some(qemu) => qemu.set_paused(is_paused),
            None => Ok(()),
        }
    }

    /// Boots the VM, and reports it as paused. A guest under QEMU is not really paused by this.
    pub fn boot_paused(&mut self) -> Result<()> {
        // The previous boot must let go of its disks and sockets first.
        self.end_boot();
        self.is_paused = true;
        self.mark = RandomState::new().hash_one(());
        let boot = match self.mode {
            Mode::Qemu => Boot::with_guest(self.config()?)?,
            Mode::Idle | Mode::Deaf => Boot::without_guest(self.config()?)?,
        };
        if self.mode != Mode::Qemu && self.consoles.is_empty() {
            self.consoles = ConsoleSocket::bind_all(self.config()?)?;
        }
        self.boot = Some(boot);
        self.boot_count += 1;
        self.reports.event("vm", "booted");
        Ok(())
    }

    pub fn end_boot(&mut self) {
        for console in &mut self.consoles {
            console.close_client();
        }
        if self.release == Release::V53 {
            self.consoles.clear();
        }
        self.boot = None;
        self.witness = None;
    }

    fn hotplug(&mut self, request: &http::Request) -> Result<()> {
        let (Some(config), Some(boot)) = (&mut self.config, &mut self.boot) else {
            return Err("the stand-in changes only a VM that has booted".into());
        };
        let mut hotplug = Hotplug {
            config,
            hardware: &mut boot.hardware,
            guest_answers: self.mode != Mode::Deaf,
        };
        hotplug.handle(&request.endpoint, serde_json::from_slice(&request.body)?)
    }

    fn press_power_button(&mut self) -> Result<()> {
        if let Some(qemu) = self.qemu() {
            return qemu.press_power_button();
        }
        if self.mode != Mode::Deaf {
            self.power_off();
        }
        Ok(())
    }

    fn power_off(&mut self) {
        self.reports.info("VM guest exit event");
        self.end_boot();
        self.should_exit = !self.no_shutdown;
    }

    /// Follows the guest if it has rebooted or powered off.
    fn check_guest(&mut self) -> Result<()> {
        let Some(qemu) = self.qemu() else {
            return Ok(());
        };
        match qemu.ending()? {
            Some(Ending::Reset) => self.boot()?,
            Some(Ending::PowerOff) => self.power_off(),
            None => {}
        }
        Ok(())
    }

    pub fn config(&self) -> Result<&Value> {
        if self.config.is_none() && self.release == Release::V54 {
            return refuse(409, "the request does not suit the state");
        }
        Ok(self.config.as_ref().ok_or("VM is not created")?)
    }

    fn qemu(&mut self) -> Option<&mut Qemu> {
        self.boot.as_mut()?.qemu.as_mut()
    }
}
