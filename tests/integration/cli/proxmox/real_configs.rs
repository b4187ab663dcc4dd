//! Imports of real Proxmox configs, which are kept outside the repository.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::command::{NODE, import, json_report, keys_with_outcome, seed_files};
use crate::cli::inspect::has_extension;
use crate::rig::{Host, files_below, samples};

fn read_sample(name: &str) -> String {
    fs::read_to_string(samples().join(name)).unwrap()
}

/// A config without its snapshots and pending changes.
fn main_section(config: &str) -> &str {
    config.split("\n[").next().unwrap()
}

/// A host whose storage.cfg has every storage that the samples name.
fn sample_host() -> Host {
    let host = Host::idle();
    host.write(
        "storage.cfg",
        "zfspool: local-zfs\n pool rpool/data\nlvmthin: local-lvm\n vgname pve\nlvm: lvm\n vgname shared\n\
         lvmthin: nvme\n vgname nvme\nnfs: nfs\ndir: sda1\n path /mnt/sda1\n\
         rbd: rbd-store\n pool a\nrbd: krbd-store\n pool b\n krbd 1\n",
    );
    host
}

pub fn every_recorded_instance_id_is_reproduced() {
    let cases: Vec<Value> = serde_json::from_str(&read_sample("expected.json")).unwrap();
    let mut has_checked_sections = false;
    for case in &cases {
        if !case["instance_id"].is_string() {
            continue;
        }
        // The recorded ids are those of the main section alone.
        let name = case["config"].as_str().unwrap();
        assert_gives_recorded_id(main_section(&read_sample(name)), case);

        // Sample 06 with all its sections must give the id that its guest last saw.
        if name == "06-as-last-applied.conf" {
            assert_gives_recorded_id(&read_sample("06-pending-special-snapshot.conf"), case);
            has_checked_sections = true;
        }
    }
    assert!(has_checked_sections, "sample 06 has no recorded id");
}

/// Imports `config` on the node that a case of `expected.json` describes.
fn assert_gives_recorded_id(config: &str, case: &Value) {
    let host = sample_host();
    let mut resolv_conf = String::new();
    for server in case["host_nameservers"].as_array().unwrap() {
        resolv_conf += &format!("nameserver {}\n", server.as_str().unwrap());
    }
    if let Some(domain) = case["host_search"].as_str() {
        resolv_conf += &format!("search {domain}\n");
    }
    host.write("resolv.conf", resolv_conf);

    let flags = format!(
        "--assume-uefi --resolv-conf resolv.conf --vmid {} --pve-version {}",
        case["vmid"], case["pve"]
    );
    let report = json_report(import(&host, &flags).arg("-").input(config));
    let id = case["instance_id"].as_str().unwrap();
    assert_eq!(
        report["instance_id"], id,
        "{} {flags}\n{report:#}",
        case["config"]
    );
    let seed = seed_files(&host, report["manifest"].as_str().unwrap());
    assert_has!(seed["meta-data"], format!("instance-id: \"{id}\"\n"));
}

pub fn every_sample_gives_a_manifest_or_its_blockers() {
    let mut configs = files_below(&samples());
    configs.retain(|path| has_extension(path, "conf"));
    assert!(!configs.is_empty());
    for path in configs {
        let host = sample_host();
        host.write("resolv.conf", "");
        let config = fs::read_to_string(&path).unwrap();
        let import_sample = || {
            import(&host, NODE)
                .arg(&path)
                .arg("--vmid")
                .arg(vmid_of(&config))
        };
        let report = json_report(import_sample());
        assert_every_key_is_reported(&path, &config, &report);

        let mut blockers = keys_with_outcome(&report, "blocking");
        let has_uefi = main_section(&config).contains("bios: ovmf");
        assert_eq!(blockers.contains(&"bios"), !has_uefi, "{}", path.display());
        blockers.retain(|key| *key != "bios");
        assert_eq!(
            blockers.join(" "),
            expected_blockers(&path),
            "{}",
            path.display()
        );

        let mut unblocked = import_sample().arg("--assume-uefi");
        for key in blockers {
            unblocked = unblocked.arg("--drop").arg(key);
        }
        host.cli("check --strict -").input(unblocked.ok()).ok();
    }
}

/// The number in the name of a config's first volume, such as `vm-213-disk-0`. Without a volume,
/// any will do.
fn vmid_of(config: &str) -> &str {
    match config.split_once("vm-") {
        Some((_, rest)) => rest.split('-').next().unwrap(),
        None => "100",
    }
}

fn assert_every_key_is_reported(path: &Path, config: &str, report: &Value) {
    let mut reported = Vec::new();
    for outcome in ["translated", "dropped", "blocking"] {
        reported.extend(keys_with_outcome(report, outcome));
    }
    for line in main_section(config).lines() {
        if !line.starts_with('#')
            && let Some((key, _)) = line.split_once(':')
        {
            assert!(
                reported.contains(&key),
                "{}: {key} is not reported",
                path.display()
            );
        }
    }
}

/// The keys other than `bios` that block a sample's import.
fn expected_blockers(path: &Path) -> &'static str {
    let name = path.file_name().unwrap().to_str().unwrap();
    match &name[..2] {
        "09" => "tpmstate0",
        "10" => "hostpci0 usb0 usb1 virtiofs0 virtiofs1 virtiofs2",
        "12" => "scsi1 scsi2 scsi3 scsi5 scsi6 scsi7",
        _ => "",
    }
}
