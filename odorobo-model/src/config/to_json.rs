//! Writes a `VmConfig` as the JSON that `vm.create` takes.
//!
//! The JSON is translated from the flags, so it says what the arguments say, also in the options
//! that have no typed field. The VMM's own defaults are left out.

use serde_json::{Map, Value, json};

use super::flag::Flag;
use super::json_schema::{FlagSchema, Type};
use super::option_value::{Bytes, read};
use super::options::Options;
use super::sections::CONSOLE_MODES;
use super::types::VmConfig;

/// A VM as the VMM's JSON.
#[derive(Debug)]
pub struct ConfigJson {
    /// The body of `vm.create`.
    pub json: Value,
    /// The flags and options that have no translation, or whose value is not of their type.
    pub left_out: Vec<String>,
}

impl VmConfig {
    /// The VM as the VMM's JSON. What configures the VMM's process has no place in it.
    pub fn to_json(&self) -> ConfigJson {
        let mut translated = ConfigJson {
            json: json!({}),
            left_out: Vec::new(),
        };
        for flag in self.flags() {
            if !flag.configures_process() {
                translated.add(&flag);
            }
        }
        translated
    }
}

impl ConfigJson {
    fn add(&mut self, flag: &Flag) {
        let name = flag.name.as_str();
        let without_dashes = name.trim_start_matches('-');
        match name {
            "--kernel" | "--firmware" | "--initramfs" | "--cmdline" => {
                self.json["payload"][without_dashes] = json!(flag.text());
            }
            "--watchdog" | "--pvpanic" => self.json[without_dashes] = json!(true),
            "--landlock" => self.json["landlock_enable"] = json!(true),
            _ => self.add_section(flag),
        }
    }

    fn add_section(&mut self, flag: &Flag) {
        let (Some(schema), Some(options)) = (FlagSchema::of(&flag.name), flag.options()) else {
            self.left_out.push(flag.name.clone());
            return;
        };
        let section = self.translate_options(&flag.name, schema, options);
        let field = &mut self.json[schema.field];
        if let Value::Array(list) = field {
            list.push(section);
        } else if schema.is_list {
            *field = json!([section]);
        } else {
            *field = section;
        }
    }

    fn translate_options(&mut self, flag: &str, schema: &FlagSchema, options: &Options) -> Value {
        let mut section = Map::new();
        let is_console = matches!(flag, "--serial" | "--console");
        for key in options.keys() {
            if is_console && CONSOLE_MODES.iter().any(|(mode, _)| *mode == key) {
                section.insert("mode".into(), capitalised(key).into());
                if options.get(key).is_none() {
                    continue;
                }
            }
            let value = schema
                .type_of(key)
                .and_then(|option_type| convert(options, key, option_type));
            if let Some(value) = value {
                section.insert(schema.json_key(key).to_owned(), value);
            } else {
                self.left_out.push(format!("{flag} {key}"));
            }
        }
        add_required_defaults(flag, &mut section);
        section.into()
    }
}

/// Fills in the options for which the flag has a default, and the JSON has none.
fn add_required_defaults(flag: &str, section: &mut Map<String, Value>) {
    let (key, default) = match flag {
        "--cpus" => ("max_vcpus", section.get("boot_vcpus").cloned()),
        "--balloon" => ("size", Some(json!(0))),
        "--rng" => ("src", Some(json!("/dev/urandom"))),
        _ => return,
    };
    if let Some(default) = default {
        section.entry(key).or_insert(default);
    }
}

fn convert(options: &Options, key: &str, option_type: Type) -> Option<Value> {
    let text = options.get(key)?;
    Some(match option_type {
        Type::Text => text.into(),
        Type::Texts => options.list(key).into(),
        Type::Mac => text.to_lowercase().into(),
        Type::Number => read::<u64>(options, key)?.into(),
        Type::Size => read::<Bytes>(options, key)?.0.into(),
        Type::Toggle => read::<bool>(options, key)?.into(),
        // Every release accepts a boolean here, so `on` and `off` stay booleans.
        Type::Iommu => match read::<bool>(options, key) {
            Some(toggle) => toggle.into(),
            None => iommu_kind(&text)?.into(),
        },
        Type::Choice => capitalised(&text).into(),
        Type::Topology => topology(&text)?,
    })
}

/// Spells a choice as the JSON does: `virtio-mem` becomes `VirtioMem`.
fn capitalised(word: &str) -> String {
    let word = word.to_lowercase();
    let in_full = match word.as_str() {
        "vhd" => "fixed-vhd",
        "vmdk" => "flat-vmdk",
        other => other,
    };
    let mut spelt = String::new();
    for part in in_full.split('-') {
        if let Some((first, rest)) = part.split_at_checked(1) {
            spelt.push_str(&first.to_uppercase());
            spelt.push_str(rest);
        }
    }
    spelt
}

fn iommu_kind(word: &str) -> Option<&'static str> {
    ["Virtio", "Smmuv3"]
        .into_iter()
        .find(|kind| kind.eq_ignore_ascii_case(word))
}

fn topology(text: &str) -> Option<Value> {
    let mut counts: Vec<u16> = Vec::new();
    for count in text.split(':') {
        counts.push(count.parse().ok()?);
    }
    let [threads, cores, dies, packages] = counts.try_into().ok()?;
    Some(json!({
        "threads_per_core": threads,
        "cores_per_die": cores,
        "dies_per_package": dies,
        "packages": packages,
    }))
}
