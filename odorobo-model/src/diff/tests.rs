//! Tests that each edit of a manifest is found, and gets the right class.

use std::path::Path;

use serde_json::json;

use super::*;
use crate::config::{VmConfig, VmInfo, VmState};
use crate::manifest::SeedFile;
use crate::plan::{Plan, StartOptions};
use crate::seed::{GuestKeys, KeyChanges};
use crate::spec::Spec;
use crate::testing::vm_from;
use crate::testing_host::{RECORDED, Recorded, facts_for, stock_flags};
use crate::values::{Arch, Cid};

/// A manifest with every field, each written so that one replacement of text edits it.
const MANIFEST: &str = "\
api_version: 1
id: 01J8ZQ4M7T3V9XKD2B6RN5WC0H
desired:
  metadata: {name: web, labels: {tier: a}, annotations: {note: a}}
  compute: {vcpus: 1, max_vcpus: 4, memory_bytes: 1G, max_memory_bytes: 4G}
  storage:
    - {id: root, uri: root.img, read_only: false, base: base.img, size: 8G}
    - {id: data, uri: data.img, format: raw}
  networks:
    - {id: lan, mac_address: '02:00:00:00:00:01', bridge: br0, vlan: 5, mtu: 1400, tap: tap0}
    - {id: wan, user: true, forward: [{host: 2222, guest: 22}]}
  placement: {node: n1}
  boot: {start: true, kernel: vmlinux, initramfs: initrd, cmdline: quiet}
  cloud_init: {user_data: '#!/u', vendor_data: '#!/v', network_config: 'version: 2', \
ssh_authorized_keys: [k AAAA], instance_id: one, on_change: keep, apply_mode: manual, \
filesystem: iso9660, unchecked: []}
  vsock: {guest_cid: 42, socket: v.sock, agent: {port: 1024, setup: false, builtin: false}}
  vmm_args: [--watchdog]
";

/// A running VM, made up from a manifest.
struct Vm {
    launched: Spec,
    flags: &'static str,
    info: Option<VmInfo>,
    seeds: Seeds,
    abilities: Abilities,
}

fn planned_config(spec: &Spec, flags: &str, leased: Option<Cid>) -> VmConfig {
    let options = StartOptions {
        stock_flags: stock_flags(flags).unwrap(),
        incoming: None,
    };
    let plan = Plan::new(spec, &options, &facts_for(spec)).unwrap();
    let cid = plan
        .resources
        .cid
        .as_ref()
        .and_then(|request| request.exactly.or(leased));
    plan.config_with(cid)
}

impl Vm {
    /// A VM whose VMM reports exactly what it was given.
    fn started_from(manifest: &str, flags: &'static str) -> Self {
        let spec = vm_from(manifest).unwrap();
        let json = planned_config(&spec, flags, None).to_json().json;
        let info = VmInfo::from_json(&json!({"state": "Running", "config": json})).unwrap();
        Self::with_info(spec, flags, info)
    }

    fn recorded(case: &Recorded) -> Self {
        Self::with_info(vm_from(case.manifest).unwrap(), case.flags, case.info())
    }

    fn with_info(launched: Spec, flags: &'static str, info: VmInfo) -> Self {
        let seed = launched.seed.as_ref().map(|seed| seed.summary.clone());
        let seeds = Seeds {
            staged: seed.clone(),
            booted: seed,
            ..Seeds::default()
        };
        Self {
            launched,
            flags,
            info: Some(info),
            seeds,
            abilities: Abilities {
                arch: Arch::X86_64,
                has_acpi_without_firmware: false,
            },
        }
    }

    fn diff_with(&self, manifest: &str) -> Vec<Change> {
        let classed = self.classed(manifest).into_iter();
        classed.map(|(change, _)| change).collect()
    }

    fn classed(&self, manifest: &str) -> Vec<(Change, Verdict)> {
        let spec = vm_from(manifest).unwrap();
        let vsock = self
            .info
            .as_ref()
            .and_then(|info| info.config.vsock.as_ref());
        let leased = vsock.map(|vsock| vsock.cid.unwrap().to_string().parse().unwrap());
        let launched = &self.launched.desired;
        let disk_ids: Vec<_> = launched
            .storage
            .iter()
            .map(|disk| disk.id.to_string())
            .collect();
        let observed = Observed {
            launched,
            live: &LiveChanges::default(),
            nics: &launched.nics_by_key(),
            disk_ids: &disk_ids,
            info: self.info.as_ref(),
            actual_vcpus: None,
            seeds: &self.seeds,
            real_path: Path::to_path_buf,
        };
        let mut keys = KeyChanges::default();
        if launched.cloud_init.is_some() && spec.seed.is_some() {
            let in_guest = GuestKeys::new(Some("one"), launched.authorized_keys());
            keys = in_guest.changes_for(spec.desired.authorized_keys());
        }
        let wanted = Wanted {
            desired: &spec.desired,
            config: &planned_config(&spec, self.flags, leased),
            seed: spec.seed.as_ref().map(|seed| &seed.summary),
            growths: &[],
            keys: &keys,
            keys_go_live: false,
        };
        let mut classed = Vec::new();
        for change in diff(observed, wanted) {
            let verdict = classify(&change, observed, wanted, self.abilities);
            classed.push((change, verdict));
        }
        classed
    }
}

#[track_caller]
fn edited(manifest: &str, old: &str, new: &str) -> String {
    assert_eq!(manifest.matches(old).count(), 1, "{old}");
    manifest.replace(old, new)
}

fn transition<T>(from: T, to: T) -> Transition<T> {
    Transition {
        from: Some(from),
        to: Some(to),
    }
}

/// For each field: the text to replace, its replacement, the field, and the class of the edit.
fn edits_of_every_field() -> Vec<(&'static str, &'static str, Field, Class)> {
    use Class::{Live, Never, Reboot, Restart};
    let root = |field| Field::Disk("root".into(), field);
    let data = |field| Field::Disk("data".into(), field);
    let lan = |field| Field::Nic("lan".into(), field);
    let wan = |field| Field::Nic("wan".into(), field);
    let payload = Field::Payload;
    let generated = "ssh_authorized_keys: [k AAAA], instance_id: one, on_change: keep";
    let forwarding = "user: true, forward: [{host: 2222, guest: 22}]";
    vec![
        ("name: web", "name: db", Field::Name, Live),
        ("tier: a", "tier: b", Field::Labels, Live),
        ("note: a", "note: b", Field::Annotations, Live),
        ("{vcpus: 1", "{vcpus: 2", Field::Vcpus, Restart),
        ("max_vcpus: 4", "max_vcpus: 8", Field::MaxVcpus, Restart),
        ("1G", "2G", Field::Memory, Restart),
        ("4G", "8G", Field::MaxMemory, Restart),
        ("id: data", "id: logs", Field::Disks, Restart),
        ("root.img", "other.img", root(DiskField::Uri), Restart),
        (
            "only: false",
            "only: true",
            root(DiskField::ReadOnly),
            Restart,
        ),
        ("raw", "qcow2", data(DiskField::Format), Restart),
        ("base.img", "new.img", root(DiskField::Base), Never),
        ("8G", "9G", root(DiskField::Size), Never),
        ("id: wan", "id: dmz", Field::Nics, Restart),
        ("id: lan", "id: 'net://lan'", lan(NicField::Id), Restart),
        (":01'", ":02'", lan(NicField::MacAddress), Restart),
        ("br0", "br1", lan(NicField::Bridge), Restart),
        ("vlan: 5", "vlan: 6", lan(NicField::Vlan), Restart),
        ("1400", "1500", lan(NicField::Mtu), Restart),
        ("tap0", "tap1", lan(NicField::Tap), Restart),
        (forwarding, "user: false", wan(NicField::User), Restart),
        ("2222", "2223", wan(NicField::Forward), Restart),
        ("n1", "n2", Field::Placement, Never),
        ("start: true", "start: false", Field::Start, Never),
        ("kernel: vmlinux", "firmware: f", Field::Firmware, Restart),
        ("vmlinux", "Image", Field::Kernel, Restart),
        ("initrd", "other", Field::Initramfs, Restart),
        ("quiet", "debug", Field::Cmdline, Restart),
        (
            "  cloud_init:",
            "# cloud_init:",
            Field::CloudInitRemoved,
            Restart,
        ),
        ("#!/u", "#!/w", payload(SeedFile::UserData), Reboot),
        ("#!/v", "#!/w", payload(SeedFile::VendorData), Reboot),
        (
            "version: 2",
            "version:  2",
            payload(SeedFile::NetworkConfig),
            Reboot,
        ),
        (
            generated,
            "meta_data: 'instance-id: a'",
            payload(SeedFile::MetaData),
            Reboot,
        ),
        ("k AAAA", "l AAAA", Field::SshKeys, Reboot),
        (
            "instance_id: one",
            "instance_id: two",
            Field::InstanceId,
            Reboot,
        ),
        ("keep", "reprovision", Field::OnChange, Reboot),
        ("manual", "reboot", Field::ApplyMode, Live),
        ("iso9660", "vfat", Field::Filesystem, Reboot),
        (
            "unchecked: []",
            "unchecked: [user_data]",
            Field::Unchecked,
            Live,
        ),
        ("  vsock:", "# vsock:", Field::Vsock, Restart),
        ("cid: 42", "cid: 43", Field::GuestCid, Restart),
        ("v.sock", "w.sock", Field::VsockSocket, Restart),
        ("1024", "1025", Field::AgentPort, Live),
        ("setup: false", "setup: true", Field::AgentSetup, Reboot),
        (
            "builtin: false",
            "builtin: true",
            Field::AgentBuiltin,
            Reboot,
        ),
        ("watchdog", "pvpanic", Field::VmmArgs, Restart),
    ]
}

#[test]
fn an_edit_of_any_field_is_named_with_its_class() {
    let mut without_vm = Vm::started_from(MANIFEST, "");
    without_vm.info = None;
    assert_eq!(without_vm.diff_with(MANIFEST), []);
    for (old, new, field, class) in edits_of_every_field() {
        let changes = without_vm.diff_with(&edited(MANIFEST, old, new));
        assert_eq!(field.verdict().class, class, "{field:?}");
        assert!(
            changes.contains(&Change::Edited(field)),
            "{new}: {changes:?}"
        );
    }
}

#[test]
fn no_edit_is_lost_where_the_vm_itself_is_compared() {
    let vm = Vm::started_from(MANIFEST, "");
    assert_eq!(vm.diff_with(MANIFEST), []);
    for (old, new, field, mut class) in edits_of_every_field() {
        if matches!(
            field,
            Field::Vcpus | Field::Memory | Field::Nic(_, NicField::Bridge | NicField::Vlan)
        ) {
            class = Class::Live;
        }
        let classed = vm.classed(&edited(MANIFEST, old, new));
        assert!(
            classed.iter().any(|(_, verdict)| verdict.class == class),
            "{new}: {classed:?}"
        );
    }
}

const NEW_DISK: (&str, &str) = ("  networks:", "    - {id: new, uri: new/disk}\n  networks:");
const NEW_NIC: (&str, &str) = ("  placement:", "    - {id: new}\n  placement:");
const MORE_VCPUS: (&str, &str) = ("{vcpus: 1", "{vcpus: 2");
const MORE_MEMORY: (&str, &str) = ("1G", "1536M");

/// The edit must give one change, of this class, whose reason has these words.
#[track_caller]
fn assert_verdict(vm: &Vm, (old, new): (&str, &str), class: Class, words: &str) {
    let classed = vm.classed(&edited(MANIFEST, old, new));
    let [(_, verdict)] = classed[..] else {
        panic!("{classed:?}");
    };
    assert_eq!(verdict.class, class, "{classed:?}");
    assert!(verdict.reason.contains(words), "{classed:?}");
}

#[test]
fn memory_is_live_only_between_the_start_and_its_ceiling() {
    let vm = Vm::started_from(MANIFEST, "");
    for size in ["1026M", "3G", "4G"] {
        assert_verdict(&vm, ("1G", size), Class::Live, "within");
    }
    assert_verdict(&vm, ("1G", "512M"), Class::Restart, "less than");
    assert_verdict(&vm, ("1G", "1025M"), Class::Restart, "steps of 2 MiB");
    let raised = vm.classed(&edited(
        MANIFEST,
        "1G, max_memory_bytes: 4G",
        "5G, max_memory_bytes: 8G",
    ));
    assert!(raised[0].1.reason.contains("more than"), "{raised:?}");
}

#[test]
fn the_architecture_and_the_release_rule_changes_out() {
    let mut vm = Vm::started_from(MANIFEST, "");
    for edit in [NEW_DISK, NEW_NIC] {
        vm.abilities.has_acpi_without_firmware = false;
        vm.abilities.arch = Arch::X86_64;
        assert_verdict(&vm, edit, Class::Live, "plug it in");
        vm.abilities.arch = Arch::Riscv64;
        assert_verdict(&vm, edit, Class::Restart, "no hotplug on riscv64");
        vm.abilities.arch = Arch::Aarch64;
        assert_verdict(&vm, edit, Class::Restart, "before v54");
        vm.abilities.has_acpi_without_firmware = true;
        assert_verdict(&vm, edit, Class::Restart, "acpi=on");
    }
    assert_verdict(&vm, MORE_VCPUS, Class::Restart, "only on x86_64");
    assert_verdict(&vm, MORE_MEMORY, Class::Live, "within");

    for flags in ["--firmware fw", "--cmdline acpi=on"] {
        let mut with_acpi = Vm::started_from(MANIFEST, flags);
        with_acpi.abilities = vm.abilities;
        assert_verdict(&with_acpi, NEW_DISK, Class::Live, "plug it in");
    }
}

#[test]
fn landlock_admits_a_new_disk_only_under_a_rule() {
    for (flags, class) in [
        ("--landlock", Class::Restart),
        (
            "--landlock --landlock-rules path=new,access=r",
            Class::Restart,
        ),
        (
            "--landlock --landlock-rules path=ne,access=rw",
            Class::Restart,
        ),
        (
            "--landlock --landlock-rules path=new,access=rw",
            Class::Live,
        ),
    ] {
        assert_verdict(&Vm::started_from(MANIFEST, flags), NEW_DISK, class, "");
    }
}

#[test]
fn a_device_that_only_changes_its_id_is_never_unplugged() {
    let vm = Vm::started_from(MANIFEST, "");
    for (old, new) in [("id: data", "id: logs"), ("id: lan", "id: dmz")] {
        let classed = vm.classed(&edited(MANIFEST, old, new));
        let classes: Vec<_> = classed.iter().map(|(_, verdict)| verdict.class).collect();
        assert_eq!(classes, [Class::Restart; 2], "{classed:?}");
    }
}

#[test]
fn nothing_is_unplugged_ahead_of_a_nic_that_is_not_pinned() {
    let edit = ("    - {id: data, uri: data.img, format: raw}\n", "");
    let mut vm = Vm::started_from(MANIFEST, "");
    vm.info.as_mut().unwrap().slots = [("data".into(), 2), ("lan".into(), 4)].into();
    assert_verdict(&vm, edit, Class::Live, "--unplug");
    vm.info.as_mut().unwrap().config.nics[0].slot = None;
    assert_verdict(&vm, edit, Class::Restart, "would move");
}

#[test]
fn a_seed_that_is_new_to_the_vm_needs_a_restart() {
    let vm = Vm::started_from(&edited(MANIFEST, "  cloud_init:", "# cloud_init:"), "");
    assert_eq!(
        vm.diff_with(MANIFEST),
        [Change::Edited(Field::CloudInitAdded)]
    );
}

#[test]
fn what_the_stock_vmm_fills_in_is_no_change() {
    for case in &RECORDED {
        assert_eq!(
            Vm::recorded(case).diff_with(case.manifest),
            [],
            "{}",
            case.name
        );
    }
}

#[test]
fn edits_are_found_against_the_stock_vmms_replies() {
    let changed = |id: &str, setting| DeviceChange::Changed(Some(id.into()), setting);
    for (name, old, new, expected) in [
        (
            "minimal",
            "64MiB",
            "1GiB",
            Drift::Memory(transition(64 << 20, 1 << 30)),
        ),
        (
            "minimal",
            "tiny.elf",
            "k",
            Drift::Kernel(transition("/vms/tiny.elf".into(), "/vms/k".into())),
        ),
        (
            "disks",
            ", read_only: true",
            "",
            Drift::Disk(changed("data", DeviceSetting::Readonly)),
        ),
        (
            "disks",
            "root.raw",
            "new.raw",
            Drift::Disk(changed("root", DeviceSetting::Path)),
        ),
        (
            "nics",
            "tap7",
            "tap8",
            Drift::Nic(changed("named", DeviceSetting::Tap)),
        ),
        (
            "nics",
            ":aa",
            ":ab",
            Drift::Nic(changed("named", DeviceSetting::Mac)),
        ),
    ] {
        let case = Recorded::named(name);
        let changes = Vm::recorded(case).diff_with(&edited(case.manifest, old, new));
        assert_eq!(changes[0], Change::Hardware(expected));
    }
}

#[test]
fn disks_are_matched_by_id_and_their_order_counts() {
    let case = Recorded::named("disks");
    let root = "    - {id: root, uri: root.raw}\n";
    let manifest = edited(case.manifest, root, "");
    let manifest = edited(&manifest, "id: data", "id: logs");
    let manifest = edited(&manifest, "  cloud_init", &format!("{root}  cloud_init"));
    let expected = [
        DeviceChange::Added(Some("logs".into())),
        DeviceChange::Removed(Some("data".into())),
        DeviceChange::Reordered,
    ];
    assert_eq!(
        Vm::recorded(case).diff_with(&manifest),
        expected.map(|change| Change::Hardware(Drift::Disk(change)))
    );
}

#[test]
fn the_vmm_is_believed_over_the_manifest_of_the_launch() {
    let two_vcpus = edited(MANIFEST, "{vcpus: 1", "{vcpus: 2");
    let overridden = Vm::started_from(MANIFEST, "--cpus boot=3");
    assert_eq!(
        overridden.diff_with(&two_vcpus),
        [Change::Overridden(Field::Vcpus)]
    );

    let mut resized = Vm::started_from(MANIFEST, "");
    resized.info.as_mut().unwrap().config.cpus.boot = Some(2);
    assert_eq!(resized.diff_with(&two_vcpus), []);
    assert_eq!(
        resized.diff_with(MANIFEST),
        [Change::Hardware(Drift::Vcpus(transition(2, 1)))]
    );
}

#[test]
fn what_the_vmm_drops_beside_firmware_is_no_change() {
    let manifest = edited(MANIFEST, "kernel: vmlinux", "firmware: f");
    let mut vm = Vm::started_from(&manifest, "");
    let payload = &mut vm.info.as_mut().unwrap().config.payload;
    payload.cmdline = None;
    payload.initramfs = None;
    assert_eq!(vm.diff_with(&manifest), []);
}

#[test]
fn a_seed_is_staged_and_then_booted() {
    let manifest = edited(MANIFEST, "#!/u", "#!/w");
    let new_seed = vm_from(&manifest).unwrap().seed.map(|seed| seed.summary);
    let mut vm = Vm::started_from(MANIFEST, "");
    assert_eq!(
        vm.diff_with(&manifest),
        [Change::StageSeed, Change::BootSeed]
    );

    vm.seeds.staged = new_seed.clone();
    vm.seeds.staged_by_apply = true;
    assert_eq!(vm.diff_with(&manifest), [Change::BootSeed]);
    // Going back to the seed that the guest has needs no reboot.
    assert_eq!(vm.diff_with(MANIFEST), [Change::StageSeed]);

    vm.seeds.booted = new_seed;
    assert_eq!(vm.diff_with(&manifest), []);
}

#[test]
fn a_vm_that_has_not_booted_needs_no_reboot() {
    let mut vm = Vm::started_from(MANIFEST, "");
    vm.info.as_mut().unwrap().state = VmState::Created;
    vm.seeds.booted = None;
    assert_eq!(
        vm.diff_with(&edited(MANIFEST, "#!/u", "#!/w")),
        [Change::StageSeed]
    );
}

#[test]
fn a_resumed_guest_with_an_unknown_seed_gets_an_image_to_reboot_on() {
    let mut vm = Vm::started_from(MANIFEST, "");
    vm.seeds.booted = None;
    assert_eq!(
        vm.diff_with(MANIFEST),
        [Change::StageSeed, Change::BootSeed]
    );
}
