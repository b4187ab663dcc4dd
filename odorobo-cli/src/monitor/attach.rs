//! Sets up a VMM's command so that a monitor starts with it. This code runs in the starting
//! process.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};

use odorobo_host::files;
use odorobo_host::launch::PreparedVm;
use odorobo_host::logs::UsersLogs;
use odorobo_host::sys::{self, Companion, Kinship};
use odorobo_model::config::{Console, ConsoleMode};
use rustix::fs::OFlags;
use rustix::process::Pid;

use super::orders::{ConsoleSource, Descriptors, Orders};

/// How a VMM is run.
pub enum Style {
    /// In the background, as the child of its monitor.
    Detached,
    /// In the background, as the child of this process.
    OurChild,
    /// In place of this process, with its standard input and output. The monitor repeats the VMM's
    /// output to this descriptor.
    Foreground(OwnedFd),
}

/// Descriptors that the caller must keep open until the VMM has been started, and must then drop.
pub struct Attached {
    /// The arguments and the descriptors that the VMM gets for the monitor's sake.
    arguments: Vec<String>,
    descriptors: Vec<OwnedFd>,
    pid_report: PipeReader,
    /// The descriptors that only the monitor inherits.
    _monitors_own: [OwnedFd; 2],
}

impl Attached {
    /// Adds what the monitor needs of the VMM, to a command that its launch has completed.
    pub fn complete(&self, vmm: &mut Command) {
        sys::inheriting(vmm, &self.descriptors);
        vmm.args(&self.arguments);
    }

    /// The id of the VMM's process, once that has been started.
    pub fn into_vmm_pid(mut self) -> Option<Pid> {
        let mut bytes = [0; 4];
        self.pid_report.read_exact(&mut bytes).ok()?;
        Pid::from_raw(i32::from_ne_bytes(bytes))
    }
}

/// Sets up `vmm`, which is then to be started through `launch`.
pub fn attach(vmm: &mut Command, launch: &PreparedVm, style: Style) -> io::Result<Attached> {
    let (output, output_writer) = non_blocking_pipe()?;
    let (events, events_writer) = non_blocking_pipe()?;
    let (lifeline, lifeline_writer) = io::pipe()?;
    let (keeper_in, keeper_out) = UnixDatagram::pair()?;
    let (pid_report, pid_writer) = io::pipe()?;
    let descriptors = Descriptors {
        output: output.as_raw_fd(),
        events: events.as_raw_fd(),
        lifeline: lifeline.as_raw_fd(),
        keeper: [keeper_in.as_raw_fd(), keeper_out.as_raw_fd()],
    };

    let in_background = !matches!(style, Style::Foreground(_));
    let consoles = Consoles::of(launch, in_background);
    if in_background {
        let stdout = consoles.vmms_stdout(launch, &output_writer)?;
        sys::in_new_session(vmm).stdin(Stdio::null()).stdout(stdout);
    }
    vmm.stderr(output_writer);

    let (kinship, stderr) = match style {
        Style::Detached => (Kinship::Parent, dev_null()?),
        Style::OurChild => (Kinship::Child, dev_null()?),
        Style::Foreground(stderr) => (Kinship::Child, stderr),
    };
    let companion = Companion {
        kinship,
        descriptors: descriptors.all(),
        arguments: arguments(launch, &consoles, descriptors)?,
        stderr,
        pid_report: pid_writer,
    };
    companion.start_with(vmm)?;
    if kinship == Kinship::Parent {
        // The monitor is the parent, and so leads the session that was requested above. The VMM
        // needs another of its own.
        sys::in_new_session(vmm);
    }

    Ok(Attached {
        arguments: launch
            .config
            .arguments_for_monitor(events_writer.as_raw_fd()),
        // The VMM holds the reading ends too, so its writes never fail with a broken pipe.
        descriptors: vec![
            output.into(),
            events.into(),
            events_writer.into(),
            lifeline_writer.into(),
            keeper_out.into(),
        ],
        pid_report,
        _monitors_own: [lifeline.into(), keeper_in.into()],
    })
}

fn non_blocking_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
    rustix::fs::fcntl_setfl(&writer, OFlags::NONBLOCK)?;
    Ok((reader, writer))
}

fn dev_null() -> io::Result<OwnedFd> {
    Ok(File::options().write(true).open("/dev/null")?.into())
}

fn arguments(
    launch: &PreparedVm,
    consoles: &Consoles,
    descriptors: Descriptors,
) -> io::Result<[CString; 3]> {
    let orders = Orders {
        folder: launch.record.launched.folder.clone(),
        log_folder: launch.record.findings.log_folder.clone(),
        users_logs: UsersLogs::of(&launch.config),
        console: consoles.main,
        has_console_file: consoles.vmm_opens_file || consoles.stdout_goes_to_file,
        drops_verbose_lines: !launch.config.configures_log(),
        descriptors,
    };
    let orders = CString::new(serde_json::to_vec(&orders)?)?;
    Ok([c"ch-odorobo".into(), c"monitor".into(), orders])
}

/// Where a VM's two consoles go.
struct Consoles {
    main: ConsoleSource,
    /// Whether a console is set to `console.log`.
    vmm_opens_file: bool,
    /// Whether a console is set to the terminal although the VMM runs in the background. The VMM's
    /// standard output is then redirected to `console.log`. A non-blocking pipe would not do,
    /// because the virtio console stops working after a failed write.
    stdout_goes_to_file: bool,
}

impl Consoles {
    fn of(launch: &PreparedVm, in_background: bool) -> Self {
        let config = &launch.config;
        let launched = &launch.record.launched;
        let file = Some(launched.folder.console_log());
        let socket = Some(launched.folder.console_socket());
        let is_in_file = |console: &Console| console.file == file;
        let is_on_terminal = |console: &Console| console.mode == Some(ConsoleMode::Tty);

        let both = || [&config.serial, &config.console].into_iter().flatten();
        let vmm_opens_file = both().any(is_in_file);
        let stdout_goes_to_file = in_background && !vmm_opens_file && both().any(is_on_terminal);
        let main = match config.main_console() {
            Some(console) if is_in_file(console) => ConsoleSource::File,
            Some(console) if is_on_terminal(console) && stdout_goes_to_file => ConsoleSource::File,
            // A VM that is restored from a snapshot has the socket path from that snapshot. Only
            // the record shows that path, so both are checked.
            Some(console) if console.socket == socket && launched.sockets.console == socket => {
                ConsoleSource::Socket
            }
            _ => ConsoleSource::Elsewhere,
        };
        Self {
            main,
            vmm_opens_file,
            stdout_goes_to_file,
        }
    }

    fn vmms_stdout(&self, launch: &PreparedVm, output: &PipeWriter) -> io::Result<Stdio> {
        if !self.stdout_goes_to_file {
            return Ok(output.try_clone()?.into());
        }
        let path = launch.record.launched.folder.console_log();
        Ok(files::private_file().append(true).open(path)?.into())
    }
}
