//! Reads the VMM's arguments into its `VmConfig`, sharing no code with the product that wrote them.

use serde_json::{Map, Value, json};

use super::Result;

pub struct Parsed {
    /// Absent when there is nothing to boot.
    pub config: Option<Value>,
    pub api_socket: String,
    pub no_shutdown: bool,
}

pub fn list<'a>(config: &'a Value, name: &str) -> &'a [Value] {
    config[name].as_array().map_or(&[], Vec::as_slice)
}

/// Splits at commas outside quotes and brackets, and drops the quotes.
fn split(text: &str) -> Vec<String> {
    let (mut parts, mut part, mut quoted, mut depth) = (Vec::new(), String::new(), false, 0);
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => part.push(c),
            '"' => quoted = !quoted,
            ',' if !quoted && depth == 0 => parts.push(std::mem::take(&mut part)),
            _ => {
                depth += i32::from(c == '[' && !quoted) - i32::from(c == ']' && !quoted);
                part.push(c);
            }
        }
    }
    parts.push(part);
    parts
}

fn options(flag: &str, text: &str) -> Value {
    let mut fields = Map::new();
    for part in split(text) {
        let (key, value) = part.split_once('=').unwrap_or(("mode", &part));
        let (key, value) = match (key, value) {
            ("boot" | "max", _) => (format!("{key}_vcpus"), json!(value.parse::<u64>().ok())),
            ("size" | "cid", _) => (key.into(), json!(value.parse::<u64>().ok())),
            ("socket", _) if flag == "--net" => ("vhost_socket".into(), json!(value)),
            ("image_type", _) => (
                key.into(),
                json!(if value == "raw" { "Raw" } else { "Qcow2" }),
            ),
            ("oem_strings", _) => (key.into(), json!(split(value.trim_matches(['[', ']'])))),
            (_, "on" | "off") if key != "mode" => (key.into(), json!(value == "on")),
            _ => (key.into(), json!(value)),
        };
        fields.insert(key, value);
    }
    if let Some(boot) = fields.get("boot_vcpus").cloned() {
        fields.entry("max_vcpus").or_insert(boot);
    }
    fields.into()
}

pub fn parse(arguments: &[String]) -> Result<Parsed> {
    let (mut config, mut api_socket, mut no_shutdown) = (json!({}), None, false);
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        let (flag, joined) = argument
            .split_once('=')
            .map_or((&**argument, None), |(flag, value)| (flag, Some(value)));
        let mut value = || {
            joined
                .or_else(|| arguments.next().map(String::as_str))
                .ok_or(format!("{flag} needs a value"))
        };
        let name = flag.trim_start_matches('-');
        match flag {
            "--no-shutdown" => no_shutdown = true,
            "--watchdog" | "--landlock" => {}
            "--landlock-rules" | "--seccomp" | "--restore" => drop(value()?),
            "--api-socket" => {
                api_socket = options(flag, value()?)["path"].as_str().map(str::to_owned)
            }
            "--kernel" | "--initramfs" | "--firmware" | "--cmdline" => {
                config["payload"][name] = value()?.into()
            }
            "--cpus" | "--memory" | "--platform" | "--vsock" | "--serial" | "--console" => {
                config[name] = options(flag, value()?)
            }
            "--disk" | "--net" => {
                let name = if flag == "--disk" { "disks" } else { name };
                config[name] = [list(&config, name), &[options(flag, value()?)]]
                    .concat()
                    .into();
            }
            _ => return Err(format!("unexpected argument {flag}").into()),
        }
    }
    let api_socket = api_socket.ok_or("--api-socket path= is needed")?;
    Ok(Parsed {
        config: config.get("payload").is_some().then_some(config),
        api_socket,
        no_shutdown,
    })
}
