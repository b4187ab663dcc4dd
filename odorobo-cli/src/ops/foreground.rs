//! Prepares a VM through the library, and replaces this process with its VMM.

use std::convert::Infallible;
use std::io;
use std::os::unix::process::CommandExt;

use odorobo_ext::internal;
use odorobo_host::env::Environment;
use odorobo_host::launch::{PreparedVm, Request};
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::start;
use crate::monitor::{self, Style};
use crate::vmm_program::VmmProgram;

/// Whether a VMM in the foreground gets a monitor.
#[derive(Clone, Copy)]
pub enum Monitor {
    None,
    Beside,
}

/// This returns only on failure. So warnings cannot be returned, and go to `report` instead.
pub fn become_vmm(
    request: &Request,
    monitor: Monitor,
    report: fn(&[Diagnostic]),
    env: &Environment,
) -> Result<Infallible> {
    let vmm = VmmProgram::find(env)?;
    let mut warnings = Vec::new();
    let prepared = start::prepare(request, env.at_terminal, env, &mut warnings);
    report(&warnings);
    let launch = prepared?;

    let Err(error) = hand_over(internal::vm_of(&launch), &vmm, monitor, report);
    let mut not_undone = Vec::new();
    internal::undo(launch, &mut not_undone);
    report(&not_undone);
    Err(error)
}

fn hand_over(
    vm: &PreparedVm,
    vmm: &VmmProgram,
    monitor: Monitor,
    report: fn(&[Diagnostic]),
) -> Result<Infallible> {
    vm.create_vm_in_child(report)?;
    let Err(error) = match monitor {
        Monitor::None => exec_alone(vm, vmm),
        Monitor::Beside => exec_beside_monitor(vm, vmm),
    };
    Err(vmm.cannot_run(error))
}

fn exec_alone(vm: &PreparedVm, vmm: &VmmProgram) -> io::Result<Infallible> {
    let mut command = vmm.command();
    vm.complete(&mut command);
    Err(command.exec())
}

fn exec_beside_monitor(vm: &PreparedVm, vmm: &VmmProgram) -> io::Result<Infallible> {
    let stderr = rustix::stdio::stderr().try_clone_to_owned()?;
    let mut command = vmm.command();
    let attached = monitor::attach(&mut command, vm, Style::Foreground(stderr.try_clone()?))?;
    vm.complete(&mut command);
    attached.complete(&mut command);
    let error = command.exec();
    // Standard error has become the monitor's pipe, and the error is still to be printed.
    rustix::stdio::dup2_stderr(stderr)?;
    Err(error)
}
