//! A VM that is ready to start, and the ways to hand it to a VMM or to give it up.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use odorobo_model::plan::Mode;
use rustix::io::FdFlags;

use crate::registry::{Entry, Record, Registry};
use crate::resources::Holdings;
use crate::sys;

/// A VM that is ready to start.
///
/// It owns the descriptors of the lease, the seed and the sockets' reservation. They are
/// close-on-exec, and reach only the one program that is started through this value.
#[derive(Debug)]
pub struct Launch {
    /// The VMM's arguments, after its name.
    pub arguments: Vec<String>,
    /// The VM's record, as it has been committed.
    pub record: Record,
    /// The registry that has that record.
    pub registry: Registry,
    /// How the VMM comes by its VM.
    pub mode: Mode,
    /// The VM as it was planned, but for the manifest's vsock device.
    pub config: VmConfig,
    pub(super) config_to_create: Option<VmConfig>,
    pub(super) holdings: Holdings,
    /// The record to go back to. A VM that is new to this host has none.
    pub(super) earlier_record: Option<Record>,
}

/// What a VMM gets beyond its launch, for the sake of a monitor.
#[derive(Debug, Default)]
pub struct Extras {
    /// Further arguments.
    pub arguments: Vec<String>,
    /// Further descriptors to inherit.
    pub descriptors: Vec<OwnedFd>,
}

impl Launch {
    /// Starts `vmm` as a child, with the arguments and the descriptors of this launch. Of the
    /// descriptors that this process has inherited, it gets only those that a flag names.
    pub fn spawn(&self, mut vmm: Command, extras: &Extras) -> io::Result<Child> {
        let users = self.config.descriptors();
        let named: Vec<_> = users.iter().map(|named| named.number).collect();
        sys::without_callers_descriptors(&mut vmm, &named)?;
        self.complete(&mut vmm, extras).spawn()
    }

    /// Has the VMM hold this file open too, and with it the file's locks.
    pub(crate) fn hold(&mut self, file: File) {
        self.holdings.descriptors.push(file.into());
    }

    /// Replaces this process with `vmm`. This returns only if that fails.
    pub fn exec(&self, mut vmm: Command, extras: &Extras) -> io::Error {
        self.complete(&mut vmm, extras).exec()
    }

    fn complete<'a>(&self, vmm: &'a mut Command, extras: &Extras) -> &'a mut Command {
        let descriptors = self.holdings.descriptors.iter().chain(&extras.descriptors);
        sys::pass_on(vmm, descriptors, &self.holdings.process_locks);
        vmm.args(&self.arguments).args(&extras.arguments)
    }

    /// Makes this process the VMM's, and returns the arguments that it is to parse.
    ///
    /// The descriptors stay open for the life of the process, and of any program that it executes.
    pub fn keep_in_this_process(self, warnings: &mut Vec<Diagnostic>) -> Result<Vec<String>> {
        if let Err(error) = self.take_over_descriptors() {
            self.undo(warnings);
            return Err(error).cannot("pass a descriptor to the VMM");
        }
        for descriptor in self.holdings.descriptors {
            std::mem::forget(descriptor);
        }
        Ok(self.arguments)
    }

    fn take_over_descriptors(&self) -> io::Result<()> {
        for descriptor in &self.holdings.descriptors {
            rustix::io::fcntl_setfd(descriptor, FdFlags::empty())?;
        }
        self.holdings
            .process_locks
            .iter()
            .try_for_each(|lock| lock.take())
    }

    /// Puts the host back as it was, after a start that is known to have failed. Disks stay.
    /// What cannot be undone is added to `warnings`.
    pub fn undo(&self, warnings: &mut Vec<Diagnostic>) {
        self.undo_with(self.registry.lock(self.record.id), warnings);
    }

    /// The host and the registry are each put back, even if the other cannot be.
    pub(super) fn undo_with(&self, entry: Result<Entry<'_>>, warnings: &mut Vec<Diagnostic>) {
        let host_undone = self.holdings.undo();
        let registry_undone = entry.and_then(|mut entry| match &self.earlier_record {
            Some(earlier) => entry.restore(earlier, warnings),
            None => entry.remove(),
        });
        if let Err(error) = host_undone.and(registry_undone) {
            let message = format!("the failed start was not wholly undone: {}", error.cause());
            let fix = format!(
                "the next start, or `ch-odorobo rm {}`, does the rest",
                self.record.id
            );
            warnings.push(Diagnostic::warning(message).fix(fix));
        }
    }
}
