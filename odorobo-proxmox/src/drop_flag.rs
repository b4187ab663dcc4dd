//! Applies `--drop`, which leaves whole keys or single options out of the config.

use std::collections::HashSet;

use crate::config::Section;
use crate::report::{ImportReport, Subject};

/// The name by which `--drop` means all of `args` except the vsock device.
///
/// It is not a real option, so the code that translates `args` applies it.
pub const OTHER_ARGS: &str = "args.other";

/// Returns the main section without the keys and options in `names`, and reports on each name.
pub fn apply(main: &Section, names: &[String], report: &mut ImportReport) -> Section {
    let mut keys = main.clone();

    // Options go first, so that an option is still found when its whole key is dropped too.
    let (options, whole_keys): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.contains('.'));
    let mut seen = HashSet::new();
    for name in options.into_iter().chain(whole_keys) {
        let is_repeat = !seen.insert(name);
        if is_repeat || name == OTHER_ARGS {
            continue;
        }
        let line = match name.split_once('.') {
            Some((key, option)) => remove_option(&mut keys, key, option),
            None => keys.remove(name).map(|setting| setting.line),
        };
        let subject = Subject::new(name, line);
        if line.is_some() {
            report.dropped(subject, "by --drop");
        } else {
            report.warn(
                subject,
                "--drop names this, and the config lacks it",
                "check its spelling",
            );
        }
    }

    for setting in keys.values() {
        if setting.value.is_empty() {
            report.dropped(setting, "--drop has left nothing of it");
        }
    }
    keys.retain(|_, setting| !setting.value.is_empty());
    keys
}

/// Removes `option=...` from the value of `key`. Returns the key's line, if it had that option.
fn remove_option(keys: &mut Section, key: &str, option: &str) -> Option<usize> {
    let setting = keys.get_mut(key)?;
    let (removed, kept): (Vec<&str>, Vec<&str>) = setting
        .value
        .split(',')
        .partition(|part| part.split_once('=').is_some_and(|(name, _)| name == option));
    if removed.is_empty() {
        return None;
    }
    setting.value = kept.join(",");
    Some(setting.line)
}
