//! Generates user-data in Proxmox's layout. Any change to its bytes changes instance-ids.

use odorobo_model::text::yaml_quote;

use super::purpose::Purpose;
use super::settings::Settings;
use crate::config::split_list;
use crate::version::Generator;

/// The user-data that `generator` makes of these settings.
pub fn generate(settings: &Settings, generator: Generator, purpose: Purpose) -> String {
    let is_root = settings.user.as_deref() == Some("root");

    let mut lines = vec![
        "#cloud-config".into(),
        format!("hostname: {}", scalar(hostname(settings), purpose)),
        "manage_etc_hosts: true".into(),
    ];
    if let Some(fqdn) = fqdn(settings, generator, purpose) {
        lines.push(format!("fqdn: {}", scalar(&fqdn, purpose)));
    }
    if let Some(user) = &settings.user {
        lines.push(format!("user: {}", scalar(user, purpose)));
    }
    if is_root {
        lines.push("disable_root: False".into());
    }
    if let Some(password) = &settings.password
        && purpose == Purpose::Hash
    {
        lines.push(format!("password: {password}"));
    }
    if let Some(ssh_keys) = &settings.ssh_keys {
        write_ssh_keys(&mut lines, ssh_keys, purpose);
    }
    lines.push("chpasswd:".into());
    lines.push("  expire: False".into());
    if !is_root {
        lines.push("users:".into());
        lines.push("  - default".into());
    }
    if upgrades_packages(settings, generator, purpose) {
        lines.push("package_upgrade: true".into());
    }
    lines.join("\n") + "\n"
}

/// A part of user-data that holds only the password. cloud-init merges it with the other parts.
pub fn password_part(password: &str) -> String {
    format!("#cloud-config\npassword: {}\n", yaml_quote(password))
}

/// Writes text as a YAML value.
fn scalar(text: &str, purpose: Purpose) -> String {
    match purpose {
        Purpose::Hash => text.to_owned(),
        Purpose::Manifest => yaml_quote(text.trim()),
    }
}

fn hostname(settings: &Settings) -> &str {
    match settings.name.split_once('.') {
        Some((hostname, _domain)) => hostname,
        None => &settings.name,
    }
}

fn fqdn(settings: &Settings, generator: Generator, purpose: Purpose) -> Option<String> {
    let name = &settings.name;
    if name.contains('.') {
        return Some(name.clone());
    }
    let domains = settings.searchdomain.as_deref();
    let domain = match purpose {
        // Proxmox appends the whole value, even if that is blank or a list.
        Purpose::Hash => domains,
        Purpose::Manifest => domains.and_then(|list| split_list(list).next()),
    };
    if let Some(domain) = domain {
        return Some(format!("{name}.{domain}"));
    }
    if generator == Generator::V7 {
        return None;
    }
    Some(name.clone())
}

fn write_ssh_keys(lines: &mut Vec<String>, ssh_keys: &[String], purpose: Purpose) {
    let mut items = Vec::new();
    for key in ssh_keys {
        // Unquoted, such a line was a YAML comment. Quoted, it would be taken for a key.
        let is_comment = key.trim_start().starts_with('#');
        if purpose == Purpose::Hash || !is_comment {
            items.push(format!("  - {}", scalar(key, purpose)));
        }
    }
    // Proxmox writes this heading even when nothing follows it.
    if purpose == Purpose::Hash || !items.is_empty() {
        lines.push("ssh_authorized_keys:".into());
    }
    lines.extend(items);
}

fn upgrades_packages(settings: &Settings, generator: Generator, purpose: Purpose) -> bool {
    // Version 7 did not know `ciupgrade`. The manifest respects that key all the same.
    if generator == Generator::V7 && purpose == Purpose::Hash {
        return true;
    }
    let upgrades_by_default = generator != Generator::V8_0_2;
    settings.upgrade.unwrap_or(upgrades_by_default)
}

#[cfg(test)]
mod tests {
    use odorobo_model::yaml::{self, Dialect, Node};

    use super::*;

    fn hashed_text(config: &str, generator: Generator) -> String {
        generate(&Settings::for_test(config), generator, Purpose::Hash)
    }

    #[test]
    fn only_version_7_has_no_fqdn_for_a_name_without_a_domain() {
        assert!(!hashed_text("", Generator::V7).contains("fqdn"));
        for generator in [Generator::V8_0_2, Generator::V8_0_6, Generator::V8_2_4] {
            let text = hashed_text("", generator);
            assert!(text.contains("\nfqdn: VM7\n"), "{generator:?}");
        }
    }

    #[test]
    fn releases_differ_in_when_they_upgrade_packages() {
        for (config, generator, expected) in [
            ("ciupgrade: 0", Generator::V7, true),
            ("", Generator::V8_0_2, false),
            ("ciupgrade: 1", Generator::V8_0_2, true),
            ("", Generator::V8_0_6, true),
            ("ciupgrade: 0", Generator::V8_2_4, false),
        ] {
            let upgrades = hashed_text(config, generator).contains("package_upgrade");
            assert_eq!(upgrades, expected, "{generator:?} with `{config}`");
        }
    }

    #[test]
    fn the_guest_reads_values_as_text() {
        let settings = Settings::for_test(
            "name: 010\n\
             ciuser: a: [b\n\
             sshkeys: %23old%0Akey%20%23c%0D%0A",
        );
        let text = generate(&settings, Generator::V8_2_4, Purpose::Manifest);
        // Unquoted, this name would be a number to the guest.
        assert!(text.contains("hostname: \"010\"\n"), "{text}");

        let root = yaml::parse(&text, Dialect::Guest).unwrap().root;
        assert_eq!(root.get("user").and_then(Node::text), Some("a: [b"));
        let ssh_keys = root.get("ssh_authorized_keys").unwrap().items().unwrap();
        assert_eq!(ssh_keys.len(), 1);
        assert_eq!(ssh_keys[0].text(), Some("key #c"));
    }

    #[test]
    fn the_password_is_hashed_but_stays_out_of_the_manifest() {
        let settings = Settings::for_test("cipassword: hunter2");
        let hashed = generate(&settings, Generator::V8_2_4, Purpose::Hash);
        let in_manifest = generate(&settings, Generator::V8_2_4, Purpose::Manifest);
        assert!(hashed.contains("\npassword: hunter2\n"));
        assert!(!in_manifest.contains("hunter2"));
    }
}
