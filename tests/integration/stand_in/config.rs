//! Reads the VMM's arguments into its `VmConfig`, sharing no code with the product that wrote them.
//!
//! The config stays JSON, because the API takes and returns it in that form.

use serde_json::{Map, Value, json};

use super::error::Result;

const SIZE_UNITS: [(char, u64); 3] = [('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];

pub struct Arguments {
    /// This is `None` if there is nothing to boot.
    pub config: Option<Value>,
    pub api_socket: String,
    pub no_shutdown: bool,
    /// The options of `--event-monitor`, or null.
    pub event_monitor: Value,
    /// The options of `--restore`, or null.
    pub restore: Value,
    pub is_verbose: bool,
}

/// The config's `disks` or `net`. A config that has no such devices lacks the key.
pub fn devices<'a>(config: &'a Value, key: &str) -> &'a [Value] {
    match config[key].as_array() {
        Some(devices) => devices,
        None => &[],
    }
}

pub fn parse(arguments: &[String]) -> Result<Arguments> {
    let mut config = json!({});
    let mut api_socket = None;
    let mut no_shutdown = false;
    let mut event_monitor = Value::Null;
    let mut restore = Value::Null;
    let mut is_verbose = false;

    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let (flag, attached_value) = match argument.split_once('=') {
            Some((flag, value)) => (flag, Some(value)),
            None => (argument, None),
        };
        let mut take_value = || {
            attached_value
                .or_else(|| arguments.next())
                .ok_or(format!("{flag} needs a value"))
        };
        let name = flag.trim_start_matches('-');
        match flag {
            "--no-shutdown" => no_shutdown = true,
            "-v" => is_verbose = true,
            "--event-monitor" => event_monitor = parse_options(flag, take_value()?)?,
            "--restore" => restore = parse_options(flag, take_value()?)?,
            // Landlock is reported, and is not enforced.
            "--landlock" => config["landlock_enable"] = true.into(),
            "--landlock-rules" => add_device(
                &mut config,
                "landlock_rules",
                parse_options(flag, take_value()?)?,
            ),
            // The next two flags are accepted, and have no effect.
            "--watchdog" => {}
            "--seccomp" => {
                take_value()?;
            }
            "--api-socket" => {
                let options = parse_options(flag, take_value()?)?;
                api_socket = options["path"].as_str().map(str::to_owned);
            }
            "--kernel" | "--initramfs" | "--firmware" | "--cmdline" => {
                config["payload"][name] = take_value()?.into();
            }
            "--cpus" | "--memory" | "--platform" | "--vsock" | "--serial" | "--console" => {
                config[name] = parse_options(flag, take_value()?)?;
            }
            "--disk" => add_device(&mut config, "disks", parse_options(flag, take_value()?)?),
            "--net" => add_device(&mut config, "net", parse_options(flag, take_value()?)?),
            _ => return Err(format!("unexpected argument {flag}").into()),
        }
    }

    let has_payload = config.get("payload").is_some();
    Ok(Arguments {
        config: has_payload.then_some(config),
        api_socket: api_socket.ok_or("--api-socket path= is needed")?,
        no_shutdown,
        event_monitor,
        restore,
        is_verbose,
    })
}

pub fn add_device(config: &mut Value, key: &str, device: Value) {
    let mut all = devices(config, key).to_vec();
    all.push(device);
    config[key] = all.into();
}

/// Turns a flag's `key=value,...` into an object.
fn parse_options(flag: &str, text: &str) -> Result<Value> {
    let mut fields = Map::new();
    for option in split_at_commas(text) {
        // A word by itself is a console's mode, as in `--serial tty`.
        let (key, value) = option.split_once('=').unwrap_or(("mode", &option));
        let value = parse_value(key, value).map_err(|error| format!("{flag} {option}: {error}"))?;
        fields.insert(field_name(flag, key).into(), value);
    }
    if let Some(boot_vcpus) = fields.get("boot_vcpus").cloned() {
        fields.entry("max_vcpus").or_insert(boot_vcpus);
    }
    Ok(fields.into())
}

/// The name that the API has for an option of a flag.
fn field_name<'a>(flag: &str, key: &'a str) -> &'a str {
    match (flag, key) {
        ("--cpus", "boot") => "boot_vcpus",
        ("--cpus", "max") => "max_vcpus",
        ("--net", "socket") => "vhost_socket",
        _ => key,
    }
}

fn parse_value(key: &str, value: &str) -> Result<Value> {
    Ok(match (key, value) {
        ("boot" | "max" | "cid" | "pci_device_id", _) => json!(value.parse::<u64>()?),
        ("hotplug_method", "virtio-mem") => json!("VirtioMem"),
        ("size" | "hotplug_size", _) => json!(parse_size(value)?),
        ("image_type", "raw") => json!("Raw"),
        ("image_type", "qcow2") => json!("Qcow2"),
        ("image_type", _) => return Err("the stand-in has no such image type".into()),
        ("iommu", "virtio") => json!("Virtio"),
        ("oem_strings", _) => json!(split_at_commas(value.trim_matches(['[', ']']))),
        ("mode", _) => json!(value),
        (_, "on") => json!(true),
        (_, "off") => json!(false),
        _ => json!(value),
    })
}

fn parse_size(text: &str) -> Result<u64> {
    for (suffix, unit) in SIZE_UNITS {
        if let Some(number) = text.strip_suffix(suffix) {
            return Ok(number.parse::<u64>()? * unit);
        }
    }
    Ok(text.parse()?)
}

/// Splits at the commas outside quotes and brackets, and drops the quotes. Within quotes, `""` is
/// one quote.
fn split_at_commas(text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut in_quotes = false;
    let mut open_brackets = 0;

    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if in_quotes && characters.peek() == Some(&'"') => {
                characters.next();
                part.push('"');
            }
            '"' => in_quotes = !in_quotes,
            ',' if !in_quotes && open_brackets == 0 => parts.push(std::mem::take(&mut part)),
            '[' if !in_quotes => {
                open_brackets += 1;
                part.push('[');
            }
            ']' if !in_quotes => {
                open_brackets -= 1;
                part.push(']');
            }
            _ => part.push(character),
        }
    }
    parts.push(part);
    parts
}
