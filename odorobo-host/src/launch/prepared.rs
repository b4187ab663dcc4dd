//! A VM that is ready to start, and the ways to hand it to a VMM or to give it up.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::Arc;

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use odorobo_model::plan::Mode;
use rustix::io::FdFlags;

use crate::deadline::soon;
use crate::registry::{Entry, Record, Registry};
use crate::resources::Holdings;
use crate::sys;

/// A VM that is ready to start.
///
/// It owns the descriptors of the lease, the seed and the sockets' reservation. They are
/// close-on-exec, and reach only a program whose command has been completed through this value.
#[derive(Debug)]
pub struct PreparedVm {
    /// The VMM's arguments, after its name.
    pub arguments: Vec<String>,
    /// The VM's record, as it has been committed.
    pub record: Record,
    /// The registry that has that record.
    pub registry: Registry,
    /// Whether the VM is booted, only created, restored or received.
    pub mode: Mode,
    /// The VM as it was planned, without the manifest's vsock device.
    pub config: VmConfig,
    /// The whole VM, if it is to be created through the API.
    pub config_to_create: Option<VmConfig>,
    /// A command refuses to start once this is gone, because its descriptors' numbers may have been
    /// reused by then. So this field must come before `holdings`, to be dropped first.
    pub(super) lease: Option<Arc<OwnedFd>>,
    pub(super) holdings: Holdings,
    /// The record to go back to. A VM that is new to this host has none.
    pub(super) earlier_record: Option<Record>,
}

impl PreparedVm {
    /// Gives `vmm` the arguments and the descriptors of this launch.
    pub fn complete(&self, vmm: &mut Command) {
        if let Some(lease) = &self.lease {
            sys::only_while_alive(vmm, Arc::downgrade(lease));
        }
        sys::pass_on(vmm, self.descriptors(), &self.holdings.process_locks);
        vmm.args(&self.arguments);
    }

    /// As [`complete`](Self::complete), for a VMM that is to be a child. It inherits none of this
    /// process's other descriptors, unless a flag names them.
    pub fn complete_for_child(&self, vmm: &mut Command) -> io::Result<()> {
        let in_flags = self.config.descriptors();
        let kept: Vec<_> = in_flags.iter().map(|named| named.number).collect();
        sys::without_callers_descriptors(vmm, &kept)?;
        self.complete(vmm);
        Ok(())
    }

    fn descriptors(&self) -> impl Iterator<Item = &OwnedFd> {
        let lease = self.lease.as_deref();
        lease.into_iter().chain(&self.holdings.descriptors)
    }

    /// Makes this process the VMM's, and returns the arguments that it is to parse.
    ///
    /// The descriptors stay open for the life of the process, and of any program that it executes.
    pub fn keep_in_this_process(self, warnings: &mut Vec<Diagnostic>) -> Result<Vec<String>> {
        if let Err(error) = self.take_over_descriptors() {
            self.undo(warnings);
            return Err(error).cannot("pass a descriptor to the VMM");
        }
        std::mem::forget((self.lease, self.holdings));
        Ok(self.arguments)
    }

    fn take_over_descriptors(&self) -> io::Result<()> {
        for descriptor in self.descriptors() {
            rustix::io::fcntl_setfd(descriptor, FdFlags::empty())?;
        }
        for lock in &self.holdings.process_locks {
            lock.take()?;
        }
        Ok(())
    }

    /// Gives each helper program a thread that waits for its end, so that a long-lived caller collects
    /// no zombies.
    pub fn reap_helpers(&mut self) {
        for mut helper in self.holdings.helpers.drain(..) {
            // Without the thread, the helper is a zombie from its end until ours.
            let _ = std::thread::Builder::new().spawn(move || helper.wait());
        }
    }

    /// As [`undo`](Self::undo), unless a VMM has been started from this launch and still lives.
    pub fn undo_unless_running(&mut self, warnings: &mut Vec<Diagnostic>) {
        // The entry's lock keeps other starts out, so any process that still holds the lease has
        // inherited it from this launch.
        let registry = self.registry.clone();
        let id = self.record.id;
        let entry = registry.lock(id);
        self.lease = None;
        if soon(|| Ok(!registry.is_leased(id)?)).unwrap_or(false) {
            self.undo_with(entry, warnings);
        }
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
