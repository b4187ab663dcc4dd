//! The throwaway copy of a VM that `try` boots.
//!
//! The copy looks like the real VM from inside: it has the same host name, payloads, disk serials and
//! MAC addresses. On the host it shares nothing with it but files that it only reads.

use std::path::PathBuf;

use crate::config::{Access, Disk, ImageType, LandlockRule, VmConfig};
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::lint::OtherReader;
use crate::manifest::{
    Agent, CloudInit, DEFAULT_AGENT_PORT, Manifest, Network, Vsock, WrittenDesired,
};
use crate::plan::Plan;
use crate::spec::{Checks, Reading, SeedHistory, Spec};
use crate::values::{Digest, Name, VmId};

/// The most characters of the real VM's name that the copy's name starts with. This leaves room for
/// its suffix.
const MAX_NAME_CHARS: usize = 200;

/// The spec of a copy of `real`, which was made from `manifest`. It has no disks yet.
///
/// Its warnings are notes on what the copy lacks. `reading` must give the bytes that it gave to `real`.
pub fn copy_of(real: &Spec, manifest: Manifest, id: VmId, reading: Reading<'_>) -> Result<Spec> {
    check_agent_would_start(real)?;
    let mut notes = Vec::new();
    let mut desired = manifest.desired;
    desired.metadata.labels.clear();
    desired.storage.clear();
    desired.boot.start = Some(true);
    desired.networks = user_networks(real, &mut notes);
    desired.vsock = Some(Vsock {
        guest_cid: None,
        socket: None,
        agent: Some(builtin_agent(real)),
    });
    let flags = VmConfig::from_arguments(&real.desired.vmm_args, &real.origin.folder)?;
    desired.vmm_args = self_contained_flags(real, &flags, &mut notes);
    let lacks_a_nic =
        desired.networks.len() < real.desired.networks.len() || !flags.nics.is_empty();
    adjust_cloud_init(&mut desired, lacks_a_nic, real, &mut notes);

    let manifest = Manifest {
        id: Some(id),
        desired,
        ..manifest
    };
    // The file describes the real VM, so no command may take it for the copy's.
    let mut origin = real.origin.clone();
    origin.path = None;
    origin.forget_items_of("desired.vmm_args");
    let reading = Reading {
        checks: Checks::ReadOnly,
        history: &|_| SeedHistory::default(),
        ..reading
    };
    let mut copy = Spec::from_manifest(manifest, origin, reading)?;
    // The seed has been made by now, with the real name as its host name.
    copy.desired.metadata.name = name_of_copy(&real.desired.metadata.name, id)?;
    copy.public_keys = real.public_keys.clone();
    copy.warnings = notes;
    Ok(copy)
}

/// The builtin agent is a part of vendor-data, so only cloud-init can start it.
fn check_agent_would_start(real: &Spec) -> Result<()> {
    for (file, tasks) in &real.tasks {
        let cause = match tasks.other_reader {
            Some(OtherReader::Ignition) => "this is an Ignition config",
            Some(OtherReader::Talos) => "this is a Talos machine config",
            None if tasks.turns_off_vendor_data => "this turns vendor-data off",
            None => continue,
        };
        let message =
            format!("{cause}, and `try` needs cloud-init to start its agent from vendor-data");
        return Err(Error::invalid(message)
            .fix("use `check`, and `run` a manifest with another id and disks of its own")
            .at(real.origin.place(&file.field_path())));
    }
    Ok(())
}

/// The builtin agent for the copy. It avoids the port of any other agent that the real VM declares.
fn builtin_agent(real: &Spec) -> Agent {
    let port = match real.agent() {
        Some(agent) if agent.builtin => agent.port,
        Some(agent) if agent.port == DEFAULT_AGENT_PORT => DEFAULT_AGENT_PORT + 1,
        Some(_) | None => DEFAULT_AGENT_PORT,
    };
    Agent {
        port,
        setup: false,
        builtin: true,
    }
}

/// The copy's NICs, which are the real VM's `user` NICs without their forwarded ports. They come
/// from the spec and not from the manifest, because the spec has the derived MAC addresses filled
/// in.
fn user_networks(real: &Spec, notes: &mut Vec<Diagnostic>) -> Vec<Network> {
    let mut networks = Vec::new();
    for (index, nic) in real.desired.networks.iter().enumerate() {
        if nic.user {
            networks.push(Network {
                forward: Vec::new(),
                ..nic.clone()
            });
        } else {
            let note = Diagnostic::note(
                "the copy lacks this NIC, because it keeps only those with `user`",
            );
            notes.push(note.at(real.origin.place(&format!("desired.networks[{index}]"))));
        }
    }
    networks
}

fn self_contained_flags(real: &Spec, flags: &VmConfig, notes: &mut Vec<Diagnostic>) -> Vec<String> {
    let mut flags = flags.clone();
    // `disk_flags` adds an overlay in place of each disk that has a path.
    flags.disks.retain(|disk| disk.path.is_none());
    let (kept, left_out) = flags.self_contained_part();
    if !left_out.is_empty() {
        let message = format!(
            "the copy runs without {}, which could reach what belongs to the real VM",
            left_out.join(", ")
        );
        notes.push(Diagnostic::note(message).at(real.origin.place("desired.vmm_args")));
    }
    kept.to_arguments()
}

fn adjust_cloud_init(
    desired: &mut WrittenDesired,
    lacks_a_nic: bool,
    real: &Spec,
    notes: &mut Vec<Diagnostic>,
) {
    let cloud_init = desired.cloud_init.get_or_insert_with(CloudInit::empty);
    // With the copy's own id as its instance-id, cloud-init does its first-boot work on a used disk too.
    cloud_init.instance_id = None;
    // cloud-init fails on a network-config that names a NIC which is not there.
    if lacks_a_nic && cloud_init.network_config.take().is_some() {
        let note = Diagnostic::note("the copy boots without this, because it lacks a NIC");
        notes.push(note.at(real.origin.place("desired.cloud_init.network_config")));
    }
}

fn name_of_copy(real_name: &str, id: VmId) -> Result<Name> {
    let start: String = real_name.chars().take(MAX_NAME_CHARS).collect();
    let ending = Digest::of_parts(["try", &id.to_string()]).short();
    format!("{start}-try-{ending:.6}")
        .parse()
        .map_err(|_| Error::invalid("the copy cannot be named after this VM"))
}

/// The file that takes the copy's writes to one of the real VM's disks.
pub struct Overlay {
    /// The path of the overlay, which is a qcow2 image.
    pub path: PathBuf,
    /// The images that it lies on, from the top down.
    pub backing_files: Vec<PathBuf>,
}

/// The flags that give the copy an overlay in the place of each of the real VM's disks. `overlays`
/// are those of `storage`, and then those of stock flags.
pub fn disk_flags(real: &Plan, overlays: &[Overlay]) -> VmConfig {
    let mut flags = VmConfig::default();
    // The seed is the last disk and has no overlay, so `zip` leaves it out.
    let files = real.config.disks.iter().filter(|disk| disk.path.is_some());
    for (disk, overlay) in files.zip(overlays) {
        flags.disks.push(Disk {
            id: disk.id.clone(),
            path: Some(overlay.path.clone()),
            image_type: Some(ImageType::Qcow2),
            readonly: disk.readonly,
            backing_files: Some(true),
            serial: disk.serial.clone(),
            ..Disk::default()
        });
    }
    if real.config.landlock {
        for path in overlays.iter().flat_map(|overlay| &overlay.backing_files) {
            flags.landlock_rules.push(LandlockRule {
                path: Some(path.clone()),
                access: Some(Access::Read),
                ..LandlockRule::default()
            });
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::manifest::{self, FragmentReader, Origin, SeedFile};
    use crate::seed::PayloadReader;
    use crate::testing::{ID, manifest_with, vm_with};

    const COPY_ID: &str = "01J8ZQ4M7T3V9XKD2B6RN5WC0J";

    const NO_FRAGMENTS: FragmentReader<'_> = FragmentReader {
        read_file: PayloadReader::NO_FILES.read_file,
        real_path: &Path::to_owned,
    };

    fn real_and_copy(lines: &str) -> (Spec, Spec) {
        let mut origin = Origin::new("vm.yaml".into(), None, "/vms".into());
        let manifest =
            manifest::parse(manifest_with(lines).into(), &mut origin, NO_FRAGMENTS).unwrap();
        let real = vm_with(lines).unwrap();
        let id = COPY_ID.parse().unwrap();
        let reading = Reading {
            checks: Checks::All,
            reader: &PayloadReader::NO_FILES,
            state_folder: Path::new("/state"),
            history: &|_| SeedHistory::default(),
        };
        let copy = copy_of(&real, manifest, id, reading).unwrap();
        (real, copy)
    }

    #[test]
    fn a_copy_has_the_real_host_name_and_an_identity_of_its_own() {
        let (_, copy) = real_and_copy(&format!(
            "cloud_init: {{instance_id: {ID}}}\nvsock: {{guest_cid: 9, socket: /real.sock}}"
        ));
        assert!(copy.desired.metadata.name.starts_with("web01-try-"));
        let vsock = copy.desired.vsock.as_ref().unwrap();
        assert_eq!((vsock.guest_cid, &vsock.socket), (None, &None));
        assert!(copy.agent().unwrap().builtin);

        let meta_data = &copy.seed.unwrap().files[&SeedFile::MetaData];
        let expected = format!("instance-id: \"{COPY_ID}\"\nlocal-hostname: \"web01\"\n");
        assert_eq!(str::from_utf8(meta_data).unwrap(), expected);
    }

    #[test]
    fn only_user_networks_stay_and_they_forward_nothing() {
        let (real, copy) = real_and_copy(
            "networks: [{id: a, bridge: br0}, {id: b, user: true, forward: [{host: 2222, guest: 22}]}]",
        );
        let [nic] = &copy.desired.networks[..] else {
            panic!("{:?}", copy.desired.networks);
        };
        assert!(nic.user && nic.forward.is_empty());
        assert_eq!(nic.mac_address, real.desired.networks[1].mac_address);
    }

    #[test]
    fn flags_that_reach_the_host_are_left_out_with_a_note() {
        let (_, copy) = real_and_copy(
            "vmm_args: [--watchdog, --net, tap=t, --serial, file=/log, --fs, 'tag=a,socket=/s']",
        );
        assert_eq!(copy.desired.vmm_args, ["--watchdog"]);
        let note = &copy.warnings[0].message;
        assert!(note.contains("without --fs, --net, --serial"), "{note}");
    }
}
