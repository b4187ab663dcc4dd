//! Tests that a `VmConfig` survives its arguments and its JSON, and that the VMM's replies are read.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::{any_text, seeded};
use crate::testing_host::{Recorded, stock_flags};

fn written(config: &VmConfig) -> String {
    config.to_arguments().join(" ")
}

/// A configuration in which every field that describes the VM is set, with `text` wherever text
/// goes.
fn full_config(text: &str) -> VmConfig {
    let path = PathBuf::from(format!("/{text}"));
    let mut platform = Platform {
        oem_strings: vec!["a=b".into()],
        serial_number: Some(text.into()),
        system_serial_number: Some(text.into()),
        options: Options::default(),
    };
    platform.add_identity(IdentityKey::Name, text);
    VmConfig {
        cpus: Cpus {
            boot: Some(2),
            max: Some(4),
            options: Options::default(),
        },
        memory: Memory {
            hotplug_method: Some(HotplugMethod::VirtioMem),
            hotplug_size: Some(1 << 30),
            hotplugged_size: Some(2 << 20),
            size: Some(1 << 30),
            shared: Some(true),
            hugepages: Some(false),
            options: Options::default(),
        },
        payload: BootPayload {
            firmware: Some("/f".into()),
            kernel: Some("/k".into()),
            initramfs: Some("/i".into()),
            cmdline: Some(text.into()),
            igvm: None,
        },
        disks: vec![Disk {
            slot: Some(7),
            id: Some(text.into()),
            path: Some(path.clone()),
            image_type: Some(ImageType::FixedVhd),
            readonly: Some(true),
            backing_files: Some(false),
            sparse: Some(true),
            serial: Some(text.into()),
            options: Options::default(),
        }],
        nics: vec![Nic {
            slot: Some(31),
            id: Some(text.into()),
            mac: "02:00:00:00:00:aa".parse().ok(),
            tap: Some(text.into()),
            vhost_user: Some(true),
            vhost_socket: Some(path.clone()),
            options: Options::default(),
        }],
        platform,
        serial: Some(Console::socket(path.clone())),
        console: Some(Console::file(path.clone())),
        vsock: Some(Vsock {
            cid: Some(3),
            socket: Some(path.clone()),
            id: Some(text.into()),
            options: Options::default(),
        }),
        landlock: true,
        landlock_rules: vec![LandlockRule {
            path: Some(path),
            access: Some(Access::ReadWrite),
            options: Options::default(),
        }],
        ..VmConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_field_survives_the_arguments_and_the_json(text in any_text()) {
        let config = full_config(&text);
        let parsed = VmConfig::from_arguments(&config.to_arguments(), Path::new("/")).unwrap();
        let ConfigJson { json, left_out } = parsed.to_json();
        prop_assert_eq!(left_out, [""; 0]);
        prop_assert_eq!(VmConfig::from_json(&json), config);
    }
}

#[test]
fn arguments_fill_the_typed_fields() {
    let config = stock_flags(
        "--cpus boot=2,max=4 --memory size=2G,shared=TRUE --disk path=a,readonly=on,image_type=QCOW2 \
         --serial tty --api-socket fd=5 --no-shutdown --restore source_url=file:///s",
    )
    .unwrap();
    assert_eq!(config.cpus.boot, Some(2));
    assert_eq!(config.cpus.max, Some(4));
    assert_eq!(config.memory.size, Some(2 << 30));
    assert_eq!(config.memory.shared, Some(true));
    assert_eq!(config.disks[0].path, Some("/vms/a".into()));
    assert_eq!(config.disks[0].readonly, Some(true));
    assert_eq!(config.disks[0].image_type, Some(ImageType::Qcow2));
    assert_eq!(config.serial.unwrap().mode, Some(ConsoleMode::Tty));
    assert_eq!(config.api_socket.unwrap().descriptor, Some(5));
    assert_eq!(config.restore.unwrap().source_url.unwrap(), "file:///s");
    assert!(config.no_shutdown);
}

#[test]
fn what_is_not_modelled_passes_through_as_it_was_written() {
    let flags = "--future a b --net mac=nonsense,tap= --watchdog --disk direct=on,path=\"/a\" -vv \
                 --cpus boot=many --memory shared=true,size=1G --net fd=[3,4]";
    let config = stock_flags(flags).unwrap();
    assert_eq!(written(&config), flags);
    assert_eq!(config.cpus.boot, None);
    assert_eq!(
        config.to_json().left_out,
        ["--future", "--net tap", "--cpus boot", "--net fd"]
    );
}

#[test]
fn a_changed_field_changes_only_its_own_option() {
    let mut config =
        stock_flags("--serial tty --memory size=1G,shared=true,thp=off --cpus boot=1,max=2")
            .unwrap();
    config.memory.size = Some(4096);
    config.cpus.max = None;
    config.serial.as_mut().unwrap().mode = Some(ConsoleMode::Null);
    assert_eq!(
        written(&config),
        "--serial null --memory shared=true,thp=off,size=4096 --cpus boot=1"
    );
}

#[test]
fn each_flag_is_added_by_its_own_rule() {
    let mut config =
        stock_flags("--cpus boot=1,max=2 --disk path=/a --rng src=/a --kernel /k").unwrap();
    config.add(&stock_flags("--rng src=/b --disk path=/b --cpus boot=2 --kernel /l").unwrap());
    assert_eq!(
        written(&config),
        "--cpus max=2,boot=2 --disk path=/a --rng src=/b --kernel /l --disk path=/b"
    );
}

#[test]
fn the_process_and_the_vm_can_be_taken_apart() {
    let config = stock_flags("-v --watchdog --api-socket /s --cpus boot=1 --no-shutdown").unwrap();
    assert_eq!(
        written(&config.process_part()),
        "-v --api-socket path=/s --no-shutdown"
    );
    assert_eq!(written(&config.vm_part()), "--watchdog --cpus boot=1");
}

#[test]
fn descriptors_are_found_in_every_form() {
    let config = stock_flags(
        "--net fd=[3,4] --api-socket fd=5 --restore net_fds=[net1@[6,7]] \
         --disk path=/proc/self/fd/8 --kernel /dev/fd/9",
    )
    .unwrap();
    let numbers: Vec<_> = config
        .descriptors()
        .iter()
        .map(|descriptor| descriptor.number)
        .collect();
    assert_eq!(numbers, [3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn the_stock_vmms_replies_are_read() {
    assert_eq!(Recorded::named("created").info().state, VmState::Created);
    assert_eq!(Recorded::named("paused").info().state, VmState::Paused);

    let disks = Recorded::named("disks").info().config.disks;
    let ids: Vec<_> = disks
        .iter()
        .map(|disk| disk.id.as_deref().unwrap())
        .collect();
    assert_eq!(ids, ["root", "data", "overlay", "_disk0", "cloud-init"]);
    assert_eq!(disks[1].readonly, Some(true));
    assert_eq!(disks[2].image_type, Some(ImageType::Qcow2));

    let config = Recorded::named("nics").info().config;
    assert_eq!(config.nics[1].tap.as_deref(), Some("tap7"));
    assert_eq!(config.nics[1].mac, "02:00:00:00:00:aa".parse().ok());
    assert_eq!(config.platform.identity(IdentityKey::Name), Some("nics"));
    assert_eq!(config.serial.unwrap().mode, Some(ConsoleMode::Socket));
    assert!(Recorded::named("landlock").info().config.landlock);
}

#[test]
fn a_reply_of_another_release_is_read_as_far_as_it_is_known() {
    let config = json!({"new": 1, "cpus": {"boot_vcpus": 2, "max_vcpus": "many"}, "disks": 7});
    let info = VmInfo::from_json(&json!({"state": "Dozing", "config": config})).unwrap();
    assert_eq!(info.state.to_string(), "Dozing");
    assert_eq!(info.config.cpus.boot, Some(2));
    assert_eq!(info.config.cpus.max, None);
    assert_eq!(info.config.disks, []);

    assert_eq!(VmInfo::from_json(&json!({"state": "Running"})), None);
    assert_eq!(VmInfo::from_json(&json!({"config": {}})), None);
}
