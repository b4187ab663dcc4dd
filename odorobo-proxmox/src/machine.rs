//! Translates what the guest is called and what it runs on: CPUs, memory, firmware, SMBIOS and `args`.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odorobo_model::lint::check_boot_hints;
use odorobo_model::values::Cid;

use super::Options;
use super::config::{Properties, Section, Setting, integer, list, unquoted};
use super::report::{ImportReport, Subject};

const WINDOWS: [&str; 9] = [
    "wxp", "w2k", "w2k3", "w2k8", "wvista", "win7", "win8", "win10", "win11",
];
const MAX_CPUS: u32 = 8192;

/// What `--drop` calls all of `args` but the vsock device.
pub const OTHER_ARGS: &str = "args.other";

pub struct Machine {
    pub name: String,
    pub description: Option<String>,
    pub tags: BTreeSet<String>,
    pub vcpus: u32,
    pub max_vcpus: u32,
    pub mebibytes: u32,
    pub uuid: Option<String>,
    pub cid: Option<Cid>,
}

/// `original` is the main section before `--drop`.
pub fn translate(
    keys: &Section,
    original: &Section,
    options: &Options,
    report: &mut ImportReport,
) -> Machine {
    platform(keys, options, report);
    if let Some(setting) = keys.get("name") {
        let valid = is_dns_name(&setting.value)
            .then_some(())
            .ok_or("is not a DNS name, so Proxmox ignores it".into());
        report
            .valid(setting, valid)
            .iter()
            .for_each(|_| report.translated(setting, "metadata.name"));
    }
    keys.get("tags")
        .iter()
        .for_each(|tags| report.translated(*tags, "metadata.labels"));
    let (vcpus, max_vcpus) = cpus(keys, report);
    Machine {
        name: name(keys, options.vmid),
        description: keys
            .get("description")
            .map(|setting| description(setting, original, report)),
        tags: keys
            .get("tags")
            .iter()
            .flat_map(|tags| list(&tags.value))
            .map(str::to_owned)
            .collect(),
        vcpus,
        max_vcpus,
        mebibytes: keys
            .get("memory")
            .and_then(|setting| memory(setting, report))
            .unwrap_or(512),
        uuid: keys
            .get("smbios1")
            .and_then(|setting| smbios(setting, report)),
        cid: keys
            .get("args")
            .and_then(|setting| args(setting, options, report)),
    }
}

pub fn name(keys: &Section, vmid: u32) -> String {
    let name = keys.get("name").filter(|name| is_dns_name(&name.value));
    name.map_or_else(|| format!("VM{vmid}"), |name| name.value.clone())
}

fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    text.len() <= 255 && text.split('.').all(is_label)
}

pub fn is_windows(keys: &Section) -> bool {
    keys.get("ostype")
        .is_some_and(|ostype| WINDOWS.contains(&&*ostype.value))
}

/// The SMBIOS UUID in lower case, if there is a valid one.
pub fn uuid_in(keys: &Section) -> Option<String> {
    Properties::parse(&keys.get("smbios1")?.value, None)
        .ok()?
        .read("uuid", uuid)
        .ok()?
}

fn uuid(text: &str) -> Result<String, String> {
    let is_hex = text.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    let valid = is_hex && text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    valid
        .then(|| text.to_ascii_lowercase())
        .ok_or("is not a UUID".into())
}

/// A setting that was commented out becomes description text, and people note passwords there too.
fn description(setting: &Setting, original: &Section, report: &mut ImportReport) -> String {
    let password = original
        .get("cipassword")
        .map(|password| unquoted(&password.value))
        .filter(|text| !text.is_empty());
    let is_secret = |line: &&str| {
        line.contains("cipassword") || password.is_some_and(|text| line.contains(text))
    };
    let (secret, plain): (Vec<_>, Vec<_>) = setting.value.split('\n').partition(is_secret);
    if !secret.is_empty() {
        report.warn(
            setting,
            "lines that hold `cipassword` or its value are left out",
            "keep them somewhere private",
        );
    }
    report.translated(setting, "metadata.annotations.description");
    plain.join("\n")
}

fn cpus(keys: &Section, report: &mut ImportReport) -> (u32, u32) {
    let mut count = |key: &str, max: u32| {
        let setting = keys.get(key)?;
        let count = report.valid(setting, integer(&setting.value, 1..=max))?;
        report.translated(setting, "compute.vcpus");
        Some(count)
    };
    let sockets = count(
        if keys.contains_key("sockets") {
            "sockets"
        } else {
            "smp"
        },
        MAX_CPUS,
    )
    .unwrap_or(1);
    let total = sockets * count("cores", MAX_CPUS / sockets).unwrap_or(1);
    let vcpus = count("vcpus", total).unwrap_or(total);
    if let Some(smp) = keys.get("smp").filter(|_| keys.contains_key("sockets")) {
        report.dropped(smp, "`sockets` replaces it");
    }
    (vcpus, total)
}

fn memory(setting: &Setting, report: &mut ImportReport) -> Option<u32> {
    let read = Properties::parse(&setting.value, Some("current")).and_then(|mut options| {
        let current = integer(options.take("current").unwrap_or_default(), 16..=u32::MAX);
        options
            .finish()
            .and(current.map_err(|_| "is not a whole number of MiB, 16 or more".into()))
    });
    report
        .valid(setting, read)
        .inspect(|_| report.translated(setting, "compute.memory_bytes"))
}

fn platform(keys: &Section, options: &Options, report: &mut ImportReport) {
    let bios = keys.get("bios");
    let subject = Subject::new("bios", bios.map(|bios| bios.line));
    match bios.map(|bios| &*bios.value) {
        Some("ovmf") => report.translated(subject, "boot through UEFI firmware"),
        None | Some("seabios") if options.assume_uefi => {
            report.translated(
                subject,
                "boot through UEFI firmware in place of SeaBIOS, by --assume-uefi",
            );
        }
        None | Some("seabios") => report.block(
            subject,
            "the guest boots through SeaBIOS, and the VMM has only UEFI",
            "if its disk has an EFI system partition, as most cloud images do, add --assume-uefi",
        ),
        Some(_) => report.block(subject, "is neither seabios nor ovmf", "correct it"),
    }
    match keys.get("arch") {
        Some(arch) if arch.value == options.arch => {
            report.translated(arch, "the host's architecture")
        }
        Some(arch) => {
            let cause = format!(
                "is not this host's {}, and the VMM does not emulate",
                options.arch
            );
            report.block(
                arch,
                cause,
                "import it on a host of its architecture, or for one with --drop arch",
            );
        }
        None => {}
    }
    match keys.get("ostype") {
        Some(ostype) if is_windows(keys) => report.dropped_with_warning(
            ostype,
            "Windows boots only if its virtio block driver starts at boot, and it gets no display",
            "install the virtio drivers and turn on remote access before the move",
        ),
        Some(ostype) => report.dropped(ostype, "the VMM treats all systems alike"),
        None => {}
    }
}

fn smbios(setting: &Setting, report: &mut ImportReport) -> Option<String> {
    let mut options = report.valid(setting, Properties::parse(&setting.value, None))?;
    let uuid = report.valid(setting, options.read("uuid", uuid))?;
    let encoded = report.valid(setting, options.flag("base64"))?;
    for name in [
        "manufacturer",
        "product",
        "version",
        "serial",
        "sku",
        "family",
    ] {
        let Some(value) = options.take(name) else {
            continue;
        };
        let decoded = STANDARD.decode(value).ok().filter(|_| encoded);
        let text = decoded
            .as_deref()
            .map_or(value.into(), String::from_utf8_lossy);
        if name == "serial" && check_boot_hints(&text).is_some() {
            report.block(
                Subject::option(setting, name),
                "steers cloud-init with `ds=`, so the guest's instance-id and data may not be the seed's",
                "give the guest's /var/lib/cloud/data/instance-id to --instance-id, with --drop smbios1.serial",
            );
        } else if name == "serial" && text.contains("ds=nocloud") {
            report.dropped(
                Subject::option(setting, name),
                "cloud-init finds the seed by its label, without `ds=`",
            );
        } else {
            report.dropped(
                Subject::option(setting, name),
                "the guest sees the VMM's own value",
            );
        }
    }
    report.valid(setting, options.finish())?;
    match uuid {
        Some(_) => report.translated(setting, "vmm_args: --platform uuid"),
        None => report.dropped(setting, "it has no UUID to keep"),
    }
    uuid
}

/// The CID of a `-device` value, if that is a vsock device.
fn vsock_cid(device: &str) -> Option<Result<Cid, String>> {
    let mut parts = device.split(',');
    parts.next().filter(|driver| {
        driver
            .trim_start_matches("driver=")
            .starts_with("vhost-vsock-")
    })?;
    let cid = parts
        .find_map(|part| part.strip_prefix("guest-cid="))
        .and_then(|cid| cid.parse().ok());
    Some(cid.ok_or("its vsock device has no `guest-cid` from 3 to 4294967294".into()))
}

fn args(setting: &Setting, options: &Options, report: &mut ImportReport) -> Option<Cid> {
    // QEMU's words have no comments, so `#` is hidden from a splitter that knows them.
    let words = shlex::split(&setting.value.replace('#', "_"))
        .ok_or("has a quote that is not closed".into());
    let mut words = report.valid(setting, words)?;
    let found = words.windows(2).enumerate().find_map(|(at, pair)| {
        matches!(&*pair[0], "-device" | "--device").then(|| Some((at, vsock_cid(&pair[1])?)))?
    });
    // Values may be secrets, so only the options' names are shown.
    let describe = |words: &[String]| {
        let names = words
            .iter()
            .filter(|word| word.starts_with('-') && !word.contains(['=', ',', ' ']));
        format!(
            "gives QEMU options whose effect is unknown ({})",
            names.cloned().collect::<Vec<_>>().join(" ")
        )
    };
    let Some((at, cid)) = found else {
        report.block_or_drop(setting, describe(&words), "remove them in Proxmox");
        return None;
    };
    let cid = report.valid(setting, cid)?;
    words.drain(at..at + 2);
    report.translated(setting, format!("vsock.guest_cid: {cid}"));
    report.warn(
        setting,
        "the host's end of vsock becomes a Unix socket, so its programs can no longer use AF_VSOCK",
        "have them use `ch-odorobo connect`, or the socket that `ch-odorobo info` shows",
    );
    let other = Subject::new(OTHER_ARGS, Some(setting.line));
    match words.is_empty() {
        true => {}
        false if options.drop.iter().any(|key| key == OTHER_ARGS) => {
            report.dropped(other, "by --drop")
        }
        false => report.block_or_drop(other, describe(&words), "remove them in Proxmox"),
    }
    Some(cid)
}
