//! Runs an import in memory, and gives the tests its results.

use std::io;
use std::path::Path;

use odorobo_model::manifest::{Origin, SeedFile};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec, desired_json};
use serde_json::Value;

use crate::{Config, Dns, Guest, ImportReport, Options, Outcome, Storages, translate};

/// Options for VM 7 with which no input is missing. The node has the storages `local` and `thin`.
pub fn complete_options() -> Options {
    let storage_cfg = "lvmthin: thin\n\tvgname pve\n";
    Options {
        vmid: 7,
        arch: "x86_64",
        storages: Storages::parse("storage.cfg".into(), Some(storage_cfg)).unwrap(),
        snippets_dir: None,
        secrets_dir: Some("/secrets".into()),
        instance_id: None,
        old_seed: None,
        node_dns: Some(Dns::default()),
        version: Some("9".parse().unwrap()),
        assume_uefi: true,
        drop: Vec::new(),
    }
}

/// Imports a config with the complete options.
pub fn import(config: &str) -> Import {
    import_with(config, &complete_options())
}

/// Imports a config with `--drop name`.
pub fn import_dropping(config: &str, name: &str) -> Import {
    let mut options = complete_options();
    options.drop = vec![name.to_owned()];
    import_with(config, &options)
}

/// Imports a config, and checks that each of its keys has an entry in the report.
pub fn import_with(config: &str, options: &Options) -> Import {
    let config = Config::parse(config);
    let mut report = ImportReport::new("7.conf".into());
    let guest = translate(&config, options, &read_snippet, &mut report);
    for setting in config.main.values() {
        let key = &setting.key;
        assert!(report.has_entry_for(setting), "{key} has no entry");
    }
    Import { guest, report }
}

/// Serves the three snippets on the storage `local`.
fn read_snippet(path: &Path) -> io::Result<Vec<u8>> {
    let text = match path.to_str().unwrap() {
        "/var/lib/vz/snippets/user" => "#cloud-config\npassword: hunter2\n",
        "/var/lib/vz/snippets/net" => "version: 2\n",
        "/var/lib/vz/snippets/meta" => "instance-id: own-id\n",
        _ => return Err(io::ErrorKind::NotFound.into()),
    };
    Ok(text.into())
}

/// The results of one import.
pub struct Import {
    pub guest: Guest,
    pub report: ImportReport,
}

impl Import {
    /// The keys of the entries that have this outcome.
    pub fn keys(&self, outcome: Outcome) -> Vec<&str> {
        let mut keys = Vec::new();
        for entry in &self.report.keys {
            if entry.outcome == outcome {
                keys.push(entry.key.as_str());
            }
        }
        keys
    }

    /// The text of the manifest. This panics if the report has a blocker.
    pub fn manifest(&self) -> String {
        assert_eq!(self.report.blockers(), 0, "{}", self.report.table());
        self.guest.manifest(&|name| format!("/secrets/{name}"))
    }

    /// The manifest's `desired`, as its reader understands it. This panics if it is refused.
    pub fn desired(&self) -> Value {
        desired_json(&self.spec().desired)
    }

    /// The warnings that `check` would give about the payloads in the manifest.
    pub fn seed_warnings(&self) -> Vec<String> {
        let warnings = self.spec().warnings;
        let texts = warnings.iter().map(ToString::to_string);
        texts.filter(|text| text.contains("cloud_init")).collect()
    }

    /// The network-config that the guest gets.
    pub fn network_config(&self) -> String {
        let seed = self.spec().seed.unwrap();
        String::from_utf8(seed.files[&SeedFile::NetworkConfig].to_vec()).unwrap()
    }

    fn spec(&self) -> Spec {
        let spec = Spec::from_bytes(
            self.manifest().into(),
            Origin::new("manifest".into(), None, "/".into()),
            Checks::AllowMissing,
            &PayloadReader::NO_FILES,
        );
        spec.unwrap()
    }

    /// The guest's instance-id, if it has a seed and the id was found.
    pub fn instance_id(&self) -> Option<&str> {
        self.guest.seed.as_ref()?.instance_id.as_deref()
    }

    /// The report as the user sees it: the table, and then the findings.
    pub fn report_text(&self) -> String {
        let mut text = self.report.table();
        for finding in &self.report.findings {
            text.push_str(&format!("{finding}\n"));
        }
        text
    }
}
