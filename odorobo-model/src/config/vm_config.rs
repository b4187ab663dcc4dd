//! The VMM's `VmConfig` JSON for a list of flags. The VMM's own defaults are left out.

use serde_json::{Map, Value, json};

use super::flags::{Flag, Flags};
use super::options::Options;

/// Each flag with options: its name, where they go in the JSON, and whether that is a list.
const SECTIONS: [(&str, &str, bool); 17] = [
    ("--cpus", "cpus", false),
    ("--memory", "memory", false),
    ("--platform", "platform", false),
    ("--vsock", "vsock", false),
    ("--serial", "serial", false),
    ("--console", "console", false),
    ("--rng", "rng", false),
    ("--balloon", "balloon", false),
    ("--tpm", "tpm", false),
    ("--disk", "disks", true),
    ("--net", "net", true),
    ("--fs", "fs", true),
    ("--pmem", "pmem", true),
    ("--device", "devices", true),
    ("--user-device", "user_devices", true),
    ("--vdpa", "vdpa", true),
    ("--landlock-rules", "landlock_rules", true),
];

#[derive(Clone, Copy)]
enum Type {
    Text,
    Number,
    Size,
    Toggle,
    /// A word that the JSON spells with capitals.
    Choice,
    Texts,
    Topology,
}

/// The keys of each flag. `key:field` is a key that has another name in the JSON.
const KEYS: [(&str, Type, &str); 32] = [
    (
        "--cpus",
        Type::Number,
        "boot:boot_vcpus max:max_vcpus max_phys_bits",
    ),
    ("--cpus", Type::Toggle, "kvm_hyperv nested"),
    ("--cpus", Type::Choice, "core_scheduling"),
    ("--cpus", Type::Topology, "topology"),
    (
        "--memory",
        Type::Size,
        "size hotplug_size hotplugged_size hugepage_size",
    ),
    (
        "--memory",
        Type::Toggle,
        "mergeable shared hugepages prefault reserve thp",
    ),
    ("--memory", Type::Choice, "hotplug_method"),
    (
        "--platform",
        Type::Number,
        "num_pci_segments iommu_address_width:iommu_address_width_bits",
    ),
    ("--platform", Type::Texts, "oem_strings"),
    (
        "--platform",
        Type::Text,
        "uuid serial_number system_uuid system_serial_number system_manufacturer system_product_name system_version \
         system_sku_number system_family chassis_asset_tag",
    ),
    ("--vsock", Type::Number, "cid"),
    (
        "--vsock --fs --tpm --user-device --serial",
        Type::Text,
        "socket",
    ),
    ("--serial --console --pmem", Type::Text, "file"),
    ("--rng", Type::Text, "src"),
    ("--balloon --pmem", Type::Size, "size"),
    (
        "--balloon",
        Type::Toggle,
        "deflate_on_oom free_page_reporting",
    ),
    (
        "--disk --device --vdpa --landlock-rules",
        Type::Text,
        "path",
    ),
    ("--disk", Type::Text, "serial"),
    (
        "--disk",
        Type::Toggle,
        "readonly direct backing_files sparse",
    ),
    ("--disk", Type::Choice, "image_type lock_granularity"),
    ("--disk --net", Type::Text, "socket:vhost_socket"),
    ("--disk --net", Type::Toggle, "vhost_user"),
    ("--disk --net --fs", Type::Number, "queue_size"),
    ("--disk --net --fs --vdpa", Type::Number, "num_queues"),
    ("--net", Type::Text, "tap ip mask mac host_mac"),
    ("--net", Type::Number, "mtu"),
    (
        "--net",
        Type::Toggle,
        "offload_tso offload_ufo offload_csum",
    ),
    ("--net", Type::Choice, "vhost_mode"),
    ("--fs", Type::Text, "tag"),
    ("--pmem", Type::Toggle, "discard_writes"),
    ("--landlock-rules", Type::Text, "access"),
    (
        "--disk --net --vsock --pmem --device --vdpa --rng --console",
        Type::Toggle,
        "iommu",
    ),
];

const PCI_DEVICES: &str = "--disk --net --vsock --fs --pmem --device --user-device --vdpa";
const PCI_KEYS: [(&str, Type, &str); 2] = [
    (PCI_DEVICES, Type::Text, "id"),
    (PCI_DEVICES, Type::Number, "pci_segment pci_device_id"),
];

pub struct VmConfig {
    pub json: Value,
    /// The flags and keys that have no translation here, or a value that is not of their type.
    pub left_out: Vec<String>,
}

impl VmConfig {
    pub fn new(flags: &Flags) -> Self {
        let mut config = Self {
            json: json!({}),
            left_out: Vec::new(),
        };
        flags
            .0
            .iter()
            .filter(|flag| !flag.configures_process())
            .for_each(|flag| config.add(flag));
        config
    }

    fn add(&mut self, flag: &Flag) {
        let name = flag.name.as_str();
        let bare = name.trim_start_matches('-');
        match (
            name,
            SECTIONS
                .iter()
                .find(|(section, ..)| *section == name)
                .zip(flag.options()),
        ) {
            ("--kernel" | "--firmware" | "--initramfs" | "--cmdline", _) => {
                self.json["payload"][bare] = json!(flag.text())
            }
            ("--watchdog" | "--pvpanic", _) => self.json[bare] = json!(true),
            ("--landlock", _) => self.json["landlock_enable"] = json!(true),
            (_, Some(((_, field, is_list), options))) => {
                let section = self.section(name, options);
                match &mut self.json[field] {
                    Value::Array(list) => list.push(section),
                    absent => *absent = if *is_list { json!([section]) } else { section },
                }
            }
            _ => self.left_out.push(name.to_owned()),
        }
    }

    fn section(&mut self, flag: &str, options: &Options) -> Value {
        let mut section = Map::new();
        let has_mode = matches!(flag, "--serial" | "--console");
        for key in options.keys() {
            if has_mode && ["off", "pty", "tty", "null", "file", "socket"].contains(&key) {
                section.insert("mode".into(), capitalised(key).into());
                if options.get(key).is_none() {
                    continue;
                }
            }
            match field(flag, key)
                .and_then(|(field, kind)| Some((field.to_owned(), convert(options, key, kind)?)))
            {
                Some(entry) => section.extend([entry]),
                None => self.left_out.push(format!("{flag} {key}")),
            }
        }
        // The flag has a default for this, and the JSON has none.
        if let Some(boot) = section.get("boot_vcpus").cloned() {
            section.entry("max_vcpus").or_insert(boot);
        }
        section.into()
    }
}

fn field(flag: &str, key: &str) -> Option<(&'static str, Type)> {
    let rows = KEYS
        .iter()
        .chain(&PCI_KEYS)
        .filter(|(flags, ..)| flags.split(' ').any(|name| name == flag));
    let mut keys =
        rows.flat_map(|(_, kind, keys)| keys.split_ascii_whitespace().map(|names| (names, *kind)));
    keys.find_map(|(names, kind)| {
        let (name, field) = names.split_once(':').unwrap_or((names, names));
        (name == key).then_some((field, kind))
    })
}

fn capitalised(word: &str) -> String {
    let capital = |part: &str| {
        part.split_at_checked(1)
            .map(|(first, rest)| first.to_uppercase() + rest)
    };
    if word == "vhd" {
        "FixedVhd".into()
    } else {
        word.to_lowercase().split('-').filter_map(capital).collect()
    }
}

fn convert(options: &Options, key: &str, kind: Type) -> Option<Value> {
    let text = options.get(key)?;
    Some(match kind {
        Type::Text if key.ends_with("mac") => text.to_lowercase().into(),
        Type::Text => text.into(),
        Type::Number => text.parse::<u64>().ok()?.into(),
        Type::Size => {
            let unit = [('K', 10), ('M', 20), ('G', 30)]
                .iter()
                .find_map(|(unit, shift)| Some((text.strip_suffix(*unit)?, *shift)));
            let (number, shift) = unit.unwrap_or((&text, 0));
            number.parse::<u64>().ok()?.checked_mul(1 << shift)?.into()
        }
        Type::Toggle => options.toggle(key)?.into(),
        Type::Choice => capitalised(&text).into(),
        Type::Texts => options.list(key).into(),
        Type::Topology => {
            let counts: Vec<u16> = text
                .split(':')
                .map(|count| count.parse().ok())
                .collect::<Option<_>>()?;
            let [threads, cores, dies, packages] = counts.try_into().ok()?;
            json!({"threads_per_core": threads, "cores_per_die": cores, "dies_per_package": dies, "packages": packages})
        }
    })
}

/// The value of an `odorobo.*` OEM string in a `VmConfig`, still percent-encoded.
pub fn oem_value<'a>(config: &'a Value, key: &str) -> Option<&'a str> {
    let strings = config["platform"]["oem_strings"].as_array()?;
    strings.iter().find_map(|string| {
        string
            .as_str()?
            .strip_prefix("odorobo.")?
            .strip_prefix(key)?
            .strip_prefix('=')
    })
}

/// The items of a list in a `VmConfig`, such as `disks`, which is `null` when empty.
pub fn items<'a>(config: &'a Value, list: &str) -> &'a [Value] {
    config[list].as_array().map_or(&[], Vec::as_slice)
}
