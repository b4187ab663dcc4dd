use std::fs;
use std::path::PathBuf;

use odorobo_model::diagnostic::{ErrorKind, Result};
use odorobo_model::values::{Cid, VmId};
use tempfile::TempDir;

use super::*;
use crate::deadline::Deadline;
use crate::env::Dirs;

/// A record that the first release wrote.
const FORMAT_1: &str = include_str!(
    "../../../tests/integration/fixtures/format-1/state/registry/vms/6RFCTENTS86DGCMMJNWVY5W28C/record.json"
);

/// A registry in a folder of its own.
struct Host {
    folder: TempDir,
    registry: Registry,
}

fn id(name: &str) -> VmId {
    VmId::derived("name", name)
}

fn cid(number: i64) -> Cid {
    Cid::try_from(number).unwrap()
}

impl Host {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let registry = Registry::open(&Dirs::new(folder.path().into(), "/run".into())).unwrap();
        Self { folder, registry }
    }

    /// A host that has the VM `web01`, with this text as its record.
    fn with_record(text: &str) -> Self {
        let host = Self::new();
        host.registry.lock(id("web01")).unwrap();
        fs::write(host.record_path("web01"), text).unwrap();
        host
    }

    fn record_path(&self, name: &str) -> PathBuf {
        self.registry.record_path(id(name))
    }

    /// Does what a start does to the registry.
    fn start(&self, name: &str, requested: Option<Cid>) -> Result<Cid> {
        let mut entry = self.registry.lock(id(name))?;
        let cid = entry.assign(requested, &mut Vec::new())?;
        entry.commit(
            &Record {
                id: id(name),
                name: name.into(),
                cid: Some(cid),
                ..released_record()
            },
            &mut Vec::new(),
        )?;
        Ok(cid)
    }

    fn claims(&self) -> Vec<String> {
        let mut names = crate::files::names_in(&self.registry.claims_folder()).unwrap();
        names.sort();
        names
    }

    fn write_agent_file(&self, text: &str) {
        fs::write(self.folder.path().join("vsock-cids.json"), text).unwrap();
    }
}

fn released_record() -> Record {
    let host = Host::with_record(FORMAT_1);
    host.registry
        .read(id("web01"))
        .unwrap()
        .into_result()
        .unwrap()
        .unwrap()
}

#[test]
fn a_released_record_is_read_into_its_types_and_written_back_unchanged() {
    let record = released_record();
    assert_eq!(record.cid, Some(cid(42)));
    assert_eq!(
        record
            .launched
            .manifest
            .desired
            .compute
            .memory_bytes
            .bytes(),
        1 << 30
    );
    assert_eq!(record.stock_flags().unwrap().to_arguments(), ["--watchdog"]);
    assert_eq!(record.applied.agent_port, Some(1024));

    let host = Host::new();
    host.registry
        .lock(record.id)
        .unwrap()
        .commit(&record, &mut Vec::new())
        .unwrap();
    assert_eq!(
        fs::read_to_string(host.record_path("web01")).unwrap(),
        FORMAT_1
    );
}

#[test]
fn what_was_applied_is_stored_apart_from_what_was_launched() {
    let host = Host::with_record(FORMAT_1);
    let applied = Applied {
        manifest_path: None,
        seed: None,
        agent_port: Some(7),
        agent_port_until_reboot: Some(8),
        desired: Some(released_record().launched.manifest.desired),
    };
    let record = Record {
        applied,
        ..released_record()
    };
    host.registry
        .lock(record.id)
        .unwrap()
        .commit(&record, &mut Vec::new())
        .unwrap();

    let stored = host.registry.read(record.id).unwrap();
    assert_eq!(stored.valid(), Some(&record));
    assert!(record.launched.seed.is_some());
}

#[test]
fn a_damaged_record_may_be_replaced_and_a_newer_one_may_not() {
    let of_another_vm = FORMAT_1.replacen("6RFC", "5RFC", 1);
    for text in ["", &FORMAT_1[..500], &of_another_vm] {
        let stored = Host::with_record(text).registry.read(id("web01")).unwrap();
        let error = stored.into_result().unwrap_err();
        assert!(error.cause().contains("record.json is damaged"), "{error}");
    }

    let newer = r#"{"version": 2}"#;
    let host = Host::with_record(newer);
    let error = host.start("web01", None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Stored);
    assert!(error.cause().contains("has format 2"), "{error}");
    assert_eq!(
        fs::read_to_string(host.record_path("web01")).unwrap(),
        newer
    );
}

#[test]
fn a_vm_keeps_its_cid_until_it_asks_for_another_or_is_removed() {
    let host = Host::new();
    let predicted = host.registry.predict_cid(id("a"), None).unwrap();
    assert_eq!(host.start("a", None).unwrap(), predicted);
    assert_eq!(host.start("a", Some(cid(5))).unwrap(), cid(5));
    assert_eq!(host.start("a", None).unwrap(), cid(5));
    assert_eq!(host.claims(), ["5"]);

    host.registry.lock(id("a")).unwrap().remove().unwrap();
    assert_eq!(host.claims(), [""; 0]);
    assert_eq!(host.registry.ids().unwrap(), []);
}

#[test]
fn a_name_is_found_from_its_hint_without_reading_other_records() {
    let host = Host::new();
    host.start("a", None).unwrap();
    host.start("b", None).unwrap();
    // Only a search of all records could find this second VM of the same name.
    let renamed = fs::read_to_string(host.record_path("b")).unwrap();
    let renamed = renamed.replace(r#""name": "b""#, r#""name": "a""#);
    fs::write(host.record_path("b"), renamed).unwrap();
    assert_eq!(host.registry.ids_named("a").unwrap(), [id("a")]);
    assert_eq!(host.registry.ids_named("b").unwrap(), []);

    // A registry of an earlier release is searched, until the next change has made its hints.
    fs::remove_dir(host.registry.index_folder().join("complete/names")).unwrap();
    assert_eq!(host.registry.ids_named("a").unwrap().len(), 2);
    host.start("c", None).unwrap();
    assert!(host.registry.has_hints_for_names());
    assert_eq!(host.registry.ids_named("a").unwrap().len(), 2);
}

#[test]
fn a_vm_that_an_earlier_release_has_added_since_is_found_by_its_name() {
    let host = Host::with_record(FORMAT_1);
    assert!(host.registry.has_hints_for_names());
    assert_eq!(host.registry.ids_named("web01").unwrap(), [id("web01")]);
}

#[test]
fn a_cid_that_is_taken_is_refused_or_passed_over() {
    let host = Host::new();
    let first_choice = host.registry.predict_cid(id("b"), None).unwrap();
    host.start("a", Some(first_choice)).unwrap();

    let error = host.start("b", Some(first_choice)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert_eq!(
        error.cause(),
        format!("CID {first_choice} is taken by the VM a ({})", id("a"))
    );
    assert_ne!(host.start("b", None).unwrap(), first_choice);
}

#[test]
fn a_claim_is_taken_over_only_once_its_start_has_crashed() {
    let host = Host::new();
    let unfinished = host.registry.lock(id("a")).unwrap();
    unfinished.assign(Some(cid(5)), &mut Vec::new()).unwrap();
    let error = host.start("b", Some(cid(5))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);

    drop(unfinished);
    assert_eq!(host.start("b", Some(cid(5))).unwrap(), cid(5));
}

#[test]
fn a_vm_whose_record_is_damaged_keeps_its_cid() {
    let host = Host::new();
    host.start("a", Some(cid(5))).unwrap();
    fs::write(host.record_path("a"), "{").unwrap();
    assert_eq!(
        host.start("b", Some(cid(5))).unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!(host.start("a", None).unwrap(), cid(5));
}

#[test]
fn a_vm_runs_exactly_while_its_lease_is_held() {
    let host = Host::new();
    let entry = host.registry.lock(id("a")).unwrap();
    assert!(!host.registry.is_leased(id("a")).unwrap());

    let lease = entry.lease().unwrap().unwrap();
    assert!(host.registry.is_leased(id("a")).unwrap());
    assert!(entry.lease().unwrap().is_none());

    drop(lease);
    assert!(!host.registry.is_leased(id("a")).unwrap());
}

#[test]
fn an_entry_has_one_holder_even_within_a_process() {
    let host = Host::new();
    let _held = host.registry.lock(id("a")).unwrap();
    let error = host
        .registry
        .lock_before(id("a"), Deadline::in_seconds(0))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
}

#[test]
fn of_many_threads_that_ask_for_one_cid_one_gets_it() {
    let host = Host::new();
    let names: Vec<_> = (0..16).map(|number| format!("vm{number}")).collect();
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = names
            .iter()
            .map(|name| scope.spawn(|| host.start(name, Some(cid(5)))))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let refusals: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert_eq!(refusals.len(), names.len() - 1);
    for error in refusals {
        assert!(error.cause().starts_with("CID 5 is taken"), "{error}");
    }
}

#[test]
fn the_agents_assignments_count_as_taken() {
    let host = Host::new();
    host.write_agent_file(&format!(
        r#"{{"version": 2, "assignments": {{"{}": 9}}}}"#,
        id("a")
    ));
    let error = host.start("b", Some(cid(9))).unwrap_err();
    assert!(error.cause().contains("the Odorobo agent's VM"), "{error}");
    assert_eq!(host.start("a", None).unwrap(), cid(9));
}

#[test]
fn damage_to_the_agents_file_stops_only_new_assignments() {
    let host = Host::new();
    host.start("a", Some(cid(5))).unwrap();
    host.write_agent_file("{");
    assert_eq!(host.start("b", None).unwrap_err().kind(), ErrorKind::Stored);

    let mut warnings = Vec::new();
    let entry = host.registry.lock(id("a")).unwrap();
    assert_eq!(entry.assign(None, &mut warnings).unwrap(), cid(5));
    assert_eq!(warnings.len(), 1);
}
