//! The monitor's main loop. It starts up, serves until the VMM ends, and records how the VMM ended.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use odorobo_host::logs::{Logs, RunLogs, now};
use odorobo_host::monitor_lock::MonitorLock;
use odorobo_host::sys::{self, copy_inherited};
use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::history::ProcessEnd;
use rustix::fs::Mode;
use rustix::process::{WaitId, WaitIdOptions, WaitIdStatus, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::{pipe, signal_name};

use super::console_file::ConsoleFile;
use super::console_port::{ServedPort, VmmProcess};
use super::keeper::Keeper;
use super::orders::{ConsoleSource, Orders};
use super::sink::Sink;
use super::vmm_reports::{VmmEvents, VmmOutput};
use crate::wakeups::Wakeups;

/// Runs the monitor until the VMM ends or a signal asks the monitor to end. `repeat` gets a copy of
/// the VMM's output.
///
/// Returns the VMM's exit code as a shell reports it, if the VMM is the monitor's child and has
/// ended.
pub fn watch(orders: &Orders, repeat: fn(&[u8])) -> Result<Option<i32>> {
    let _lock = MonitorLock::of(&orders.folder).take()?;
    let mut monitor = Monitor::new(orders, repeat).cannot("start the monitor")?;
    report_ready().cannot("start the monitor")?;

    let vmm = monitor.serve();
    let at = now();
    let status = monitor.vmm_status();
    let run = monitor.finish(vmm);
    if vmm == VmmProcess::Ended {
        let _ = run.note_finished();
        let end = status.and_then(process_end);
        let exit = run.explain_exit(&orders.users_logs, end.as_ref(), Some(at));
        run.note_exit(&exit).cannot("note how the VMM has ended")?;
    }
    Ok(status.and_then(|status| {
        let of_signal = status.terminating_signal().map(|signal| 128 + signal);
        status.exit_status().or(of_signal)
    }))
}

/// Closes standard output, which tells the waiting process that it can start the VMM.
fn report_ready() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(File::open("/dev/null")?)?)
}

fn process_end(status: WaitIdStatus) -> Option<ProcessEnd> {
    let Some(signal) = status.terminating_signal() else {
        return status.exit_status().map(ProcessEnd::Code);
    };
    let name = signal_name(signal).map_or(format!("signal {signal}"), str::to_owned);
    Some(ProcessEnd::Signal(name))
}

struct Monitor {
    /// A pidfd, which becomes readable when the VMM ends.
    vmm: OwnedFd,
    /// This becomes readable when a signal asks the monitor to end.
    signals: UnixStream,
    run: RunLogs,
    output: VmmOutput,
    events: VmmEvents,
    port: Option<ServedPort>,
    file: Option<ConsoleFile>,
}

impl Monitor {
    fn new(orders: &Orders, repeat: fn(&[u8])) -> io::Result<Self> {
        // The monitor takes another name, so that `pkill ch-odorobo` does not end it. It leaves its
        // working directory, so that it keeps no filesystem busy.
        rustix::thread::set_name(c"odorobo-monitor")?;
        rustix::process::chdir("/")?;
        rustix::process::umask(Mode::RWXG | Mode::RWXO);
        let (signals, signalled) = UnixStream::pair()?;
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            pipe::register(signal, signalled.try_clone()?)?;
        }
        let numbers = &orders.descriptors;
        // This sends SIGCONT when the VMM ends, so that even a stopped monitor ends with it.
        sys::continue_on_hangup(copy_inherited(numbers.lifeline)?)?;

        let logs = Logs::new(&orders.folder, orders.log_folder.as_deref());
        let run = logs.current();
        // If the filesystem is full, the logs are lost, and the monitor's other work goes on.
        let _ = run.note_unfinished();
        let output = copy_inherited(numbers.output)?;
        let mut monitor = Self {
            vmm: rustix::stdio::stdin().try_clone_to_owned()?,
            signals,
            output: VmmOutput::new(output, &run, orders.drops_verbose_lines, repeat),
            events: VmmEvents::new(copy_inherited(numbers.events)?, run.clone()),
            run,
            port: None,
            file: None,
        };
        if let Err(error) = monitor.open_consoles(orders, &logs) {
            monitor.remark_on_console(&error);
        }
        Ok(monitor)
    }

    fn open_consoles(&mut self, orders: &Orders, logs: &Logs) -> io::Result<()> {
        let mut log = None;
        if orders.console != ConsoleSource::Elsewhere {
            match logs.create_console_folder() {
                Ok(()) => log = Some(Sink::new(self.run.console.clone())),
                Err(error) => self.remark_on_console(&error.cause()),
            }
        }
        if orders.has_console_file {
            let log = if orders.console == ConsoleSource::File {
                log.take()
            } else {
                None
            };
            self.file = Some(ConsoleFile::new(&orders.folder.console_log(), log)?);
        }
        if orders.console == ConsoleSource::Socket {
            let [sending_end, receiving_end] = orders.descriptors.keeper;
            let keeper = Keeper {
                sending_end: copy_inherited(sending_end)?,
                receiving_end: copy_inherited(receiving_end)?,
            };
            self.port = Some(ServedPort::new(orders.folder.clone(), keeper, log)?);
        }
        Ok(())
    }

    fn remark_on_console(&mut self, cause: &dyn std::fmt::Display) {
        self.output
            .remark(&format!("the console is not logged: {cause}"));
    }

    /// Serves until the VMM ends or a signal arrives. In the second case the VMM is still running.
    fn serve(&mut self) -> VmmProcess {
        loop {
            let ready = self.wakeups().sleep();
            if ready.has(&self.vmm) {
                return VmmProcess::Ended;
            }
            if ready.has(&self.signals) {
                return VmmProcess::Running;
            }
            let has_output = ready.has(&self.output.pipe);
            let has_events = ready.has(&self.events.pipe);
            // The console comes first, because its socket holds so little.
            if let Some(port) = &mut self.port {
                if has_output || has_events {
                    port.note_activity();
                }
                if let Err(error) = port.work(&ready) {
                    self.remark_on_console(&error);
                    self.finish_port(VmmProcess::Running);
                }
            }
            if let Some(file) = &mut self.file {
                file.work(&ready);
            }
            if has_output {
                self.output.read();
            }
            if has_events {
                self.events.read();
            }
        }
    }

    fn wakeups(&self) -> Wakeups<'_> {
        let mut wakeups = Wakeups::default();
        wakeups.on_input(&self.vmm);
        wakeups.on_input(&self.signals);
        self.output.pipe.add_wakeups(&mut wakeups);
        self.events.pipe.add_wakeups(&mut wakeups);
        if let Some(port) = &self.port {
            port.add_wakeups(&mut wakeups);
        }
        if let Some(file) = &self.file {
            file.add_wakeups(&mut wakeups);
        }
        wakeups
    }

    /// The VMM's exit status. It is available only if the monitor is the VMM's parent.
    fn vmm_status(&self) -> Option<WaitIdStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        waitid(WaitId::PidFd(self.vmm.as_fd()), options).ok()?
    }

    fn finish_port(&mut self, vmm: VmmProcess) {
        if let Some(port) = self.port.take() {
            port.finish(vmm);
        }
    }

    /// Logs what is still to be read.
    fn finish(mut self, vmm: VmmProcess) -> RunLogs {
        self.finish_port(vmm);
        if let Some(file) = &mut self.file {
            file.catch_up();
        }
        self.events.read();
        self.output.finish();
        if vmm == VmmProcess::Running {
            let text = "a signal has ended the monitor, so the rest of this run is not logged";
            self.output.remark(text);
        }
        self.run
    }
}
