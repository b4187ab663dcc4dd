//! Lists the fields in which two manifests differ.
//!
//! Each function takes its struct apart without `..`, and an unused variable is an error here. So
//! a new field does not compile until it is compared, and for that it needs a [`Field`].
#![deny(unused_variables)]

use std::collections::HashMap;

use super::field::{DiskField, Field, NicField};
use crate::manifest::{
    Agent, Boot, CloudInit, Compute, Desired, Metadata, Network, SeedFile, Storage, Vsock, nic_keys,
};
use crate::seed::FileSummary;
use crate::spec::EffectiveDesired;

/// The edited fields, in the manifest's order.
pub fn edits_between(old: &EffectiveDesired, new: &EffectiveDesired) -> Vec<Field> {
    let Desired {
        state,
        metadata,
        compute,
        storage,
        networks,
        placement,
        boot,
        cloud_init,
        vsock,
        vmm_args,
    } = old;
    let mut edits = Edits(Vec::new());
    edits.compare(state, &new.state, Field::State);
    edits.metadata(metadata, &new.metadata);
    edits.compute(compute, &new.compute);
    edits.disks(storage, &new.storage);
    edits.nics(networks, &new.networks);
    edits.compare(placement, &new.placement, Field::Placement);
    edits.boot(boot, &new.boot);
    match (cloud_init, &new.cloud_init) {
        (Some(old), Some(new)) => edits.cloud_init(old, new),
        (None, Some(_)) => edits.0.push(Field::CloudInitAdded),
        (Some(_), None) => edits.0.push(Field::CloudInitRemoved),
        (None, None) => {}
    }
    match (vsock, &new.vsock) {
        (Some(old), Some(new)) => edits.vsock(old, new),
        (None, Some(_)) | (Some(_), None) => edits.0.push(Field::Vsock),
        (None, None) => {}
    }
    edits.compare(vmm_args, &new.vmm_args, Field::VmmArgs);
    edits.0
}

/// The edited fields of the NIC with this key.
pub(super) fn nic_edits(key: &str, old: &Network, new: &Network) -> Vec<Field> {
    let mut edits = Edits(Vec::new());
    edits.nic(key, old, new);
    edits.0
}

struct Edits(Vec<Field>);

impl Edits {
    fn compare<T: PartialEq>(&mut self, old: &T, new: &T, field: Field) {
        if old != new {
            self.0.push(field);
        }
    }

    fn metadata(&mut self, old: &Metadata, new: &Metadata) {
        let Metadata {
            name,
            labels,
            annotations,
        } = old;
        self.compare(name, &new.name, Field::Name);
        self.compare(labels, &new.labels, Field::Labels);
        self.compare(annotations, &new.annotations, Field::Annotations);
    }

    fn compute(&mut self, old: &Compute, new: &Compute) {
        let Compute {
            vcpus,
            max_vcpus,
            memory_bytes,
            max_memory_bytes,
        } = old;
        self.compare(vcpus, &new.vcpus, Field::Vcpus);
        self.compare(max_vcpus, &new.max_vcpus, Field::MaxVcpus);
        self.compare(memory_bytes, &new.memory_bytes, Field::Memory);
        self.compare(max_memory_bytes, &new.max_memory_bytes, Field::MaxMemory);
    }

    fn disks(&mut self, old: &[Storage], new: &[Storage]) {
        let old_ids: Vec<&str> = old.iter().map(|disk| &*disk.id).collect();
        let new_ids: Vec<&str> = new.iter().map(|disk| &*disk.id).collect();
        self.compare(&old_ids, &new_ids, Field::Disks);

        let new_by_id: HashMap<_, _> = new_ids.into_iter().zip(new).collect();
        for old_disk in old {
            if let Some(new_disk) = new_by_id.get(&*old_disk.id) {
                self.disk(old_disk, new_disk);
            }
        }
    }

    fn disk(&mut self, old: &Storage, new: &Storage) {
        let Storage {
            id,
            uri,
            read_only,
            format,
            base,
            size,
        } = old;
        let field = |field| Field::Disk(id.to_string(), field);
        self.compare(uri, &new.uri, field(DiskField::Uri));
        self.compare(read_only, &new.read_only, field(DiskField::ReadOnly));
        self.compare(format, &new.format, field(DiskField::Format));
        self.compare(base, &new.base, field(DiskField::Base));
        self.compare(size, &new.size, field(DiskField::Size));
    }

    fn nics(&mut self, old: &[Network], new: &[Network]) {
        let old_keys = nic_keys(old);
        let new_keys = nic_keys(new);
        self.compare(&old_keys, &new_keys, Field::Nics);

        let new_by_key: HashMap<_, _> = new_keys.iter().zip(new).collect();
        for (key, old_nic) in old_keys.iter().zip(old) {
            if let Some(new_nic) = new_by_key.get(key) {
                self.nic(key, old_nic, new_nic);
            }
        }
    }

    fn nic(&mut self, key: &str, old: &Network, new: &Network) {
        let Network {
            id,
            mac_address,
            bridge,
            vlan,
            mtu,
            tap,
            user,
            forward,
            ip,
        } = old;
        let field = |field| Field::Nic(key.to_owned(), field);
        self.compare(id, &new.id, field(NicField::Id));
        self.compare(mac_address, &new.mac_address, field(NicField::MacAddress));
        self.compare(bridge, &new.bridge, field(NicField::Bridge));
        self.compare(vlan, &new.vlan, field(NicField::Vlan));
        self.compare(mtu, &new.mtu, field(NicField::Mtu));
        self.compare(tap, &new.tap, field(NicField::Tap));
        self.compare(user, &new.user, field(NicField::User));
        self.compare(forward, &new.forward, field(NicField::Forward));
        self.compare(ip, &new.ip, field(NicField::Ip));
    }

    fn boot(&mut self, old: &Boot, new: &Boot) {
        let Boot {
            start,
            firmware,
            kernel,
            initramfs,
            cmdline,
        } = old;
        self.compare(start, &new.start, Field::Start);
        self.compare(firmware, &new.firmware, Field::Firmware);
        self.compare(kernel, &new.kernel, Field::Kernel);
        self.compare(initramfs, &new.initramfs, Field::Initramfs);
        self.compare(cmdline, &new.cmdline, Field::Cmdline);
    }

    fn cloud_init(&mut self, old: &CloudInit<FileSummary>, new: &CloudInit<FileSummary>) {
        let CloudInit {
            user_data,
            meta_data,
            vendor_data,
            network_config,
            ssh_authorized_keys,
            merge,
            instance_id,
            on_change,
            apply_mode,
            filesystem,
            unchecked,
        } = old;
        for (old, new, file) in [
            (user_data, &new.user_data, SeedFile::UserData),
            (meta_data, &new.meta_data, SeedFile::MetaData),
            (vendor_data, &new.vendor_data, SeedFile::VendorData),
            (network_config, &new.network_config, SeedFile::NetworkConfig),
        ] {
            self.compare(old, new, Field::Payload(file));
        }
        self.compare(
            ssh_authorized_keys,
            &new.ssh_authorized_keys,
            Field::SshKeys,
        );
        self.compare(merge, &new.merge, Field::Merge);
        self.compare(instance_id, &new.instance_id, Field::InstanceId);
        self.compare(on_change, &new.on_change, Field::OnChange);
        self.compare(apply_mode, &new.apply_mode, Field::ApplyMode);
        self.compare(filesystem, &new.filesystem, Field::Filesystem);
        self.compare(unchecked, &new.unchecked, Field::Unchecked);
    }

    fn vsock(&mut self, old: &Vsock, new: &Vsock) {
        let Vsock {
            guest_cid,
            socket,
            agent,
        } = old;
        self.compare(guest_cid, &new.guest_cid, Field::GuestCid);
        self.compare(socket, &new.socket, Field::VsockSocket);
        match (agent, &new.agent) {
            (Some(old), Some(new)) => self.agent(old, new),
            (Some(only), None) | (None, Some(only)) => {
                self.0.push(Field::AgentPort);
                if only.setup {
                    self.0.push(Field::AgentSetup);
                }
                if only.builtin {
                    self.0.push(Field::AgentBuiltin);
                }
            }
            (None, None) => {}
        }
    }

    fn agent(&mut self, old: &Agent, new: &Agent) {
        let Agent {
            port,
            setup,
            builtin,
        } = old;
        self.compare(port, &new.port, Field::AgentPort);
        self.compare(setup, &new.setup, Field::AgentSetup);
        self.compare(builtin, &new.builtin, Field::AgentBuiltin);
    }
}
