//! Fits a plan to the snapshot that it restores, and refuses one that the manifest cannot bring
//! back.

use std::path::Path;

use super::build::Plan;
use super::devices::TAP_PREFIX;
use crate::config::{IdentityKey, VmConfig};
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::manifest::{SEED_DISK_ID, nic_keys};
use crate::spec::Spec;
use crate::values::Cid;

const USE_SAME_MANIFEST: &str = "restore it with the manifest that the VM was started from";

/// A snapshot that the VMM has written.
pub struct Snapshot<'a> {
    /// Its folder, for messages.
    pub folder: &'a Path,
    /// The VM that it holds.
    pub config: VmConfig,
    /// Says whether a disk that it names is on this host.
    pub disk_exists: fn(&Path) -> bool,
}

impl Plan {
    /// Replaces the plan's CID, sockets and PCI slots with the snapshot's, because the VMM will use
    /// those. Fails if the snapshot does not fit the manifest.
    pub fn adopt_snapshot(&mut self, spec: &Spec, snapshot: &Snapshot<'_>) -> Result<()> {
        snapshot.check_id(spec)?;
        snapshot.check_disks(spec, self)?;
        snapshot.check_taps(self)?;
        let cid = snapshot.checked_cid(spec, self)?;

        let config = &snapshot.config;
        let digest = spec
            .seed
            .as_ref()
            .map(|seed| seed.summary.digest.to_string());
        if config.platform.identity(IdentityKey::SeedDigest) != digest.as_deref() {
            let message =
                "the VM in the snapshot was launched with another seed than the manifest's";
            let fix = "nothing, if that is meant: the guest reads the manifest's at its next boot";
            self.warnings.push(Diagnostic::warning(message).fix(fix));
        }
        if let Some(request) = &mut self.resources.cid {
            request.exactly = cid;
        }
        let networks = &spec.desired.networks;
        for (key, network) in nic_keys(networks).into_iter().zip(networks) {
            let nic = config
                .nics
                .iter()
                .find(|nic| nic.mac == network.mac_address);
            if let Some(slot) = nic.and_then(|nic| nic.slot) {
                self.nic_slots.insert(key, slot);
            }
        }
        let sockets = &mut self.resources.sockets;
        sockets.vsock = config.vsock.as_ref().and_then(|vsock| vsock.socket.clone());
        sockets.console = config.serial_socket().map(Path::to_owned);
        sockets.virtio_console = config.virtio_console_socket().map(Path::to_owned);
        Ok(())
    }
}

impl Snapshot<'_> {
    fn refusal(&self, cause: &str, fix: &str) -> Error {
        Error::invalid(format!("the snapshot in {} {cause}", self.folder.display())).fix(fix)
    }

    fn check_id(&self, spec: &Spec) -> Result<()> {
        if let Some(id) = self.config.platform.identity(IdentityKey::Id)
            && id != spec.id.to_string()
        {
            let cause = format!("is of the VM {id}, and the manifest is {}'s", spec.id);
            return Err(self.refusal(&cause, USE_SAME_MANIFEST));
        }
        Ok(())
    }

    fn check_disks(&self, spec: &Spec, plan: &Plan) -> Result<()> {
        for disk in &self.config.disks {
            let is_seed = disk.id.as_deref() == Some(SEED_DISK_ID);
            if is_seed && spec.seed.is_none() {
                let cause = "has a seed, and the manifest has no `cloud_init`";
                return Err(self.refusal(cause, USE_SAME_MANIFEST));
            }
            let Some(path) = &disk.path else {
                continue;
            };
            if is_seed && *path != plan.resources.folder.seed_link() {
                let cause = format!("has its seed at {}", path.display());
                return Err(
                    self.refusal(&cause, "use the ODOROBO_RUNTIME_DIR that it was taken with")
                );
            }
            if !is_seed && !(self.disk_exists)(path) {
                let cause = format!("needs the disk {}", path.display());
                return Err(self.refusal(&cause, "put it there"));
            }
        }
        Ok(())
    }

    /// Fails if the snapshot needs one of our taps that this start would not create.
    fn check_taps(&self, plan: &Plan) -> Result<()> {
        for nic in &self.config.nics {
            let mut planned_nics = plan.config.nics.iter();
            if let Some(tap) = &nic.tap
                && tap.starts_with(TAP_PREFIX)
                && !planned_nics.any(|planned| planned.tap == nic.tap)
            {
                let cause = format!("has a NIC on {tap}, which the manifest lacks");
                return Err(self.refusal(&cause, USE_SAME_MANIFEST));
            }
        }
        Ok(())
    }

    fn checked_cid(&self, spec: &Spec, plan: &Plan) -> Result<Option<Cid>> {
        let Some(number) = self.config.vsock.as_ref().and_then(|vsock| vsock.cid) else {
            if spec.desired.vsock.is_some() {
                let cause = "has no vsock device, and the manifest has one";
                return Err(self.refusal(cause, USE_SAME_MANIFEST));
            }
            return Ok(None);
        };
        let cid = Cid::try_from(i64::try_from(number).unwrap_or(i64::MAX))?;
        if let Some(vsock) = &spec.desired.vsock {
            if let Some(own) = vsock.guest_cid
                && own != cid
            {
                let cause = format!("has CID {cid}, and the manifest asks for {own}");
                return Err(self.refusal(&cause, "change or remove `guest_cid`"));
            }
        } else if plan.config.vsock.is_none() {
            let cause = format!("has CID {cid}, and the manifest has no `vsock`");
            return Err(self.refusal(&cause, USE_SAME_MANIFEST));
        }
        Ok(Some(cid))
    }
}
