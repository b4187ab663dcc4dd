//! Checks a kernel command line or an SMBIOS serial number for options that override the seed.

use crate::diagnostic::Diagnostic;

/// Warns of the first option in `text` that makes cloud-init ignore the seed, or a part of it.
pub fn check_boot_hints(text: &str) -> Option<Diagnostic> {
    let cause = text.split_ascii_whitespace().find_map(harm_of_word)?;
    Some(Diagnostic::warning(cause).fix("remove the option: the seed's label is enough"))
}

/// Says how one word overrides the seed, if it does.
fn harm_of_word(word: &str) -> Option<&'static str> {
    let word = word.trim_matches(['"', '\'']);
    if word == "cloud-init=disabled" {
        return Some("`cloud-init=disabled` keeps the guest from reading the seed");
    }

    // The other words that matter have the form `[ci.]ds=DATASOURCE[;KEY=VALUE]...`.
    let word = word.strip_prefix("ci.").unwrap_or(word);
    let value = word.strip_prefix("ds=")?;
    let (datasource, settings) = value.split_once(';').unwrap_or((value, ""));
    if !datasource.to_lowercase().starts_with("nocloud") {
        return Some("`ds=` names another datasource, so the guest ignores the seed");
    }
    settings.split(';').find_map(harm_of_setting)
}

/// Says how one `KEY=VALUE` of the NoCloud datasource overrides the seed, if it does.
fn harm_of_setting(setting: &str) -> Option<&'static str> {
    let key = setting.split('=').next()?;
    match key {
        "i" | "instance-id" => {
            Some("`ds=` sets the instance-id, which overrides the seed's and freezes its content")
        }
        "h" | "local-hostname" => Some("`ds=` sets the host name, which overrides the seed's"),
        "s" | "seedfrom" => Some("`ds=` names another seed, which replaces this one"),
        _ => None,
    }
}
