//! Translates the guest's CPUs and memory.

use crate::config::{Properties, Section, parse_integer};
use crate::report::ImportReport;

const MAX_CPUS: u32 = 8192;
const MIN_MEMORY_MIB: u32 = 16;
const DEFAULT_MEMORY_MIB: u32 = 512;

/// How many CPUs a guest has.
pub struct Cpus {
    /// The number that it starts with.
    pub at_boot: u32,
    /// The number that hotplug can raise that to.
    pub max: u32,
}

/// Translates `sockets`, its older name `smp`, `cores` and `vcpus`.
pub fn translate_cpus(keys: &Section, report: &mut ImportReport) -> Cpus {
    let has_sockets = keys.contains_key("sockets");
    let sockets_key = if has_sockets { "sockets" } else { "smp" };
    let sockets = translate_count(keys, sockets_key, MAX_CPUS, report).unwrap_or(1);
    let cores = translate_count(keys, "cores", MAX_CPUS / sockets, report).unwrap_or(1);
    let max = sockets * cores;
    let at_boot = translate_count(keys, "vcpus", max, report).unwrap_or(max);

    if has_sockets && let Some(smp) = keys.get("smp") {
        report.dropped(smp, "`sockets` replaces it");
    }
    Cpus { at_boot, max }
}

/// Returns the number under `key`, unless the key is absent or its value is not valid.
fn translate_count(keys: &Section, key: &str, max: u32, report: &mut ImportReport) -> Option<u32> {
    let setting = keys.get(key)?;
    let count = report.value_or_block(setting, parse_integer(&setting.value, 1..=max))?;
    report.translated(setting, "compute.vcpus");
    Some(count)
}

/// Translates `memory`, and returns it in MiB.
pub fn translate_memory(keys: &Section, report: &mut ImportReport) -> u32 {
    if let Some(setting) = keys.get("memory")
        && let Some(mebibytes) = report.value_or_block(setting, parse_memory(&setting.value))
    {
        report.translated(setting, "compute.memory_bytes");
        return mebibytes;
    }
    DEFAULT_MEMORY_MIB
}

/// Reads `N` or `current=N`.
fn parse_memory(text: &str) -> Result<u32, String> {
    let mut options = Properties::parse(text, Some("current"))?;
    let current = options.take("current").unwrap_or_default();
    options.finish()?;
    parse_integer(current, MIN_MEMORY_MIB..=u32::MAX)
        .map_err(|_| format!("is not a whole number of MiB, {MIN_MEMORY_MIB} or more"))
}
