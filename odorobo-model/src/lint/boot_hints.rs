//! Checks a kernel command line or an SMBIOS serial for options that outrank the seed.

use crate::diagnostic::Diagnostic;

pub fn check_boot_hints(text: &str) -> Option<Diagnostic> {
    let cause = text.split_ascii_whitespace().find_map(|word| {
        let word = word.trim_matches(['"', '\'']);
        if word == "cloud-init=disabled" {
            return Some("`cloud-init=disabled` keeps the guest from reading the seed");
        }
        let mut options = word
            .strip_prefix("ci.")
            .unwrap_or(word)
            .strip_prefix("ds=")?
            .split(';');
        if !options.next()?.to_lowercase().starts_with("nocloud") {
            return Some("`ds=` names another datasource, so the guest ignores the seed");
        }
        options.find_map(|option| match option.split('=').next()? {
            "i" | "instance-id" => Some(
                "`ds=` sets the instance-id, which overrides the seed's and freezes its content",
            ),
            "h" | "local-hostname" => Some("`ds=` sets the host name, which overrides the seed's"),
            "s" | "seedfrom" => Some("`ds=` names another seed, which replaces this one"),
            _ => None,
        })
    })?;
    Some(Diagnostic::warning(cause).fix("remove the option: the seed's label is enough"))
}
