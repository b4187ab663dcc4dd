//! The guest's seed: its instance-id, its snippets and its password.

use super::fixture::{Import, complete_options, import, import_dropping, import_with};
use crate::Outcome::{Blocking, Dropped};

/// The config of a guest that has a cloud-init drive, with `more` at its end.
fn with_drive(more: &str) -> String {
    format!(
        "name: web\n\
         ide2: thin:vm-7-cloudinit,media=cdrom\n\
         net0: virtio=02:00:00:00:00:0A,bridge=br0\n\
         ipconfig0: ip=dhcp\n\
         {more}"
    )
}

#[test]
fn without_a_drive_there_is_no_seed() {
    let imported = import("ciuser: a\ncipassword: hunter2\nipconfig0: ip=dhcp");
    assert_eq!(
        imported.keys(Dropped),
        ["cipassword", "ciuser", "ipconfig0"]
    );
    assert!(imported.desired().get("cloud_init").is_none());
}

#[test]
fn edits_that_the_guest_has_not_received_change_the_payloads_but_not_the_id() {
    let unedited = import(&with_drive(""));
    let edited = import(&with_drive(
        "name: new\n\
         ciuser: a\n\
         [PENDING]\n\
         ciuser: b\n\
         [special:cloudinit]\n\
         name: web\n\
         added: ciuser\n",
    ));
    assert_eq!(
        edited.instance_id().unwrap(),
        unedited.instance_id().unwrap()
    );
    assert!(edited.manifest().contains(" hostname: \"new\""));
    assert!(edited.manifest().contains(" user: \"a\""));
}

#[test]
fn dropping_a_nic_changes_the_payloads_but_not_the_id() {
    let kept = import(&with_drive(""));
    let dropped = import_dropping(&with_drive(""), "net0");
    assert_eq!(dropped.instance_id().unwrap(), kept.instance_id().unwrap());
    assert!(kept.manifest().contains("eth0"));
    assert!(!dropped.manifest().contains("eth0"));
}

/// Checks what the id's own blockers ask for when the node's DNS and version are not known.
#[track_caller]
fn assert_id_depends_on(more: &str, expected_inputs: &[&str]) {
    let mut options = complete_options();
    options.node_dns = None;
    options.version = None;
    let imported = import_with(&with_drive(more), &options);

    let mut fixes = Vec::new();
    for finding in &imported.report.findings {
        if finding.is_error() && finding.place.as_ref().unwrap().field == "instance-id" {
            fixes.push(finding.fix.as_ref().unwrap());
        }
    }
    assert_eq!(fixes.len(), expected_inputs.len(), "{fixes:?}");
    for (fix, input) in fixes.iter().zip(expected_inputs) {
        assert!(fix.contains(input), "{fix}");
    }
    assert_eq!(imported.instance_id().is_some(), expected_inputs.is_empty());
}

#[test]
fn only_the_inputs_that_the_id_depends_on_are_asked_for() {
    assert_id_depends_on("", &["--resolv-conf", "--pve-version"]);

    let same_in_all_versions = "searchdomain: example.org\nciupgrade: 1\n";
    assert_id_depends_on(same_in_all_versions, &["--resolv-conf"]);

    let complete = format!("{same_in_all_versions}nameserver: 192.0.2.1\n");
    assert_id_depends_on(&complete, &[]);

    let masked_password = format!("{complete}cipassword: **********");
    assert_id_depends_on(&masked_password, &["VMID.conf"]);

    let absent_snippet = format!("{complete}cicustom: user=local:snippets/gone");
    assert_id_depends_on(&absent_snippet, &["--snippets-dir"]);

    let snippets_replace_all = "cicustom: user=local:snippets/user,network=local:snippets/net\n\
                                cipassword: **********";
    assert_id_depends_on(snippets_replace_all, &[]);
}

#[test]
fn a_meta_snippet_brings_its_own_id() {
    let config = with_drive("cicustom: meta=local:snippets/meta");
    assert_eq!(import(&config).instance_id(), Some("own-id"));

    let mut other_id = complete_options();
    other_id.instance_id = Some("other".parse().unwrap());
    let imported = import_with(&config, &other_id);
    assert_eq!(imported.keys(Blocking), ["cicustom.meta"]);
}

#[test]
fn a_user_snippet_gets_meta_data_that_does_not_rename_the_guest() {
    let imported = import(&with_drive("ciuser: a\ncicustom: user=local:snippets/user"));
    let id = imported.instance_id().unwrap();
    let id_alone = format!("meta_data: |\n      instance-id: \"{id}\"\n    network_config");
    let manifest = imported.manifest();
    assert!(manifest.contains(&id_alone), "{manifest}");
    assert_eq!(imported.keys(Dropped), ["ciuser"]);
}

fn private_texts(imported: &Import) -> Vec<&str> {
    let files = imported.guest.private_files();
    files
        .map(|(_, bytes)| str::from_utf8(bytes).unwrap())
        .collect()
}

#[test]
fn passwords_reach_private_files_alone() {
    let in_the_config = "cipassword: hunter2\n\
                         #login is hunter2\n\
                         #cipassword%3A hunter1\n\
                         [PENDING]\n\
                         cipassword: hunter3";
    let in_a_snippet = "cicustom: user=local:snippets/user";
    let mut no_secrets_dir = complete_options();
    no_secrets_dir.secrets_dir = None;

    for more in [in_the_config, in_a_snippet] {
        let config = with_drive(more);
        let imported = import(&config);
        assert!(!imported.manifest().contains("hunter"), "{more}");
        assert!(!imported.report_text().contains("hunter"), "{more}");
        let private = private_texts(&imported);
        assert_eq!(private.len(), 1, "{more}");
        assert!(private[0].contains("hunter2"), "{more}");

        let refused = import_with(&config, &no_secrets_dir);
        assert_eq!(refused.report.blockers(), 1, "{more}");
        assert!(refused.report_text().contains("--secrets-dir"), "{more}");
        assert!(!refused.report_text().contains("hunter"), "{more}");
    }
}

/// The generated network-config of a guest with this config, which must draw no finding.
#[track_caller]
fn network_config(config: &str) -> String {
    let imported = import(config);
    assert_eq!(imported.seed_warnings(), [""; 0]);
    imported.network_config()
}

#[test]
fn network_config_has_no_name_server_entry_without_an_address() {
    for dns in ["", "nameserver:  ", "searchdomain: example.org"] {
        let text = network_config(&with_drive(dns));
        assert!(!text.contains("nameserver"), "{text}");
    }
    let only_domains = network_config(&with_drive("searchdomain: a.example,b.example"));
    let expected = "  dns_search:\n        - \"a.example\"\n        - \"b.example\"\n";
    assert!(only_domains.ends_with(expected), "{only_domains}");

    let no_nic = network_config("ide2: thin:vm-7-cloudinit,media=cdrom");
    assert_eq!(no_nic, "version: 1\nconfig: []\n");
}

#[test]
fn each_name_server_is_one_address() {
    let config = with_drive("nameserver: 192.0.2.1,192.0.2.2;dns.example ::1");
    let expected = "address:\n      - \"192.0.2.1\"\n      - \"192.0.2.2\"\n      - \"::1\"\n";
    assert!(network_config(&config).ends_with(expected));
    let report = import(&config).report_text();
    assert!(
        report.contains("7.conf:5:1: nameserver: a name server that is not"),
        "{report}"
    );
}

#[test]
fn blank_values_change_the_id_as_in_proxmox_but_not_the_payloads() {
    let plain = import(&with_drive(""));
    for key in ["ciuser", "cipassword", "searchdomain"] {
        let blank = import(&with_drive(&format!("{key}:  \r\n")));
        assert!(blank.keys(Dropped).contains(&key));
        assert_ne!(blank.instance_id().unwrap(), plain.instance_id().unwrap());
        assert_eq!(
            blank.desired()["cloud_init"]["user_data"],
            plain.desired()["cloud_init"]["user_data"]
        );
    }
}

#[test]
fn a_nic_that_cloud_init_does_not_name_is_warned_of() {
    let warned_nics = |config: &str| -> Vec<String> {
        let report = import(config).report_text();
        let lines = report
            .lines()
            .filter(|line| line.contains("name in the guest changes"));
        lines
            .map(|line| line.split(": ").nth(2).unwrap().to_owned())
            .collect()
    };
    let second_nic = "net1: virtio=02:00:00:00:00:0B,bridge=br0";
    assert_eq!(warned_nics(second_nic), ["net1"]);
    assert_eq!(warned_nics(&with_drive(second_nic)), ["net1"]);
    assert_eq!(warned_nics(&with_drive("")), [""; 0]);
}
