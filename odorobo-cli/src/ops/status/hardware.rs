//! A VM's vCPUs, memory, disks and NICs, for people to read.

use std::path::PathBuf;

use odorobo_host::registry::Record;
use odorobo_model::config::{VmConfig, VmInfo};
use odorobo_model::manifest::{Network, SEED_DISK_ID};
use odorobo_model::values::Mac;

#[derive(Default)]
pub struct Hardware {
    pub vcpus: Option<u32>,
    pub memory_bytes: Option<u64>,
    /// The seed is not among them.
    pub disks: Vec<DiskSummary>,
    pub nics: Vec<NicSummary>,
}

pub struct DiskSummary {
    pub id: Option<String>,
    pub path: Option<PathBuf>,
    pub is_read_only: bool,
}

pub struct NicSummary {
    pub id: Option<String>,
    pub mac: Option<Mac>,
    pub tap: Option<String>,
    /// What the manifest says of it. A stock flag's NIC has none.
    pub network: Option<Network>,
}

impl Hardware {
    /// What the VMM has, or else what the manifest that was last started or applied asks for.
    pub fn of(record: &Record, info: Option<&VmInfo>) -> Self {
        match info {
            Some(info) => Self::in_vmm(&info.config, record),
            None => Self::in_manifest(record),
        }
    }

    fn in_vmm(config: &VmConfig, record: &Record) -> Self {
        let mut disks = Vec::new();
        for disk in &config.disks {
            if disk.id.as_deref() != Some(SEED_DISK_ID) {
                disks.push(DiskSummary {
                    id: disk.id.clone(),
                    path: disk.path.clone(),
                    is_read_only: disk.readonly == Some(true),
                });
            }
        }
        let networks = record.nics();
        let mut nics = Vec::new();
        for nic in &config.nics {
            let network = networks
                .values()
                .find(|network| network.mac_address == nic.mac);
            nics.push(NicSummary {
                id: nic.id.clone(),
                mac: nic.mac,
                tap: nic.tap.clone(),
                network: network.cloned(),
            });
        }
        Self {
            vcpus: config.cpus.boot,
            memory_bytes: config.memory.requested(),
            disks,
            nics,
        }
    }

    fn in_manifest(record: &Record) -> Self {
        let desired = record.desired();
        let disks = record.applied_disks().into_iter().map(|disk| DiskSummary {
            id: disk.id,
            path: Some(disk.path),
            is_read_only: disk.read_only,
        });
        let nics = desired.networks.iter().map(|network| NicSummary {
            id: Some(network.id.to_string()),
            mac: network.mac_address,
            tap: network.tap.as_ref().map(ToString::to_string),
            network: Some(network.clone()),
        });
        Self {
            vcpus: Some(desired.compute.vcpus.get()),
            memory_bytes: Some(desired.compute.memory_bytes.bytes()),
            disks: disks.collect(),
            nics: nics.collect(),
        }
    }
}
