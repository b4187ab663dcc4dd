//! Validates manifests and their payloads, without needing the host's disks or kernel.

use std::collections::HashSet;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use odorobo_host::env::{Dirs, Environment};
use odorobo_host::file_cache::FileCache;
use odorobo_host::identity::{self, Adopt};
use odorobo_host::launch::gather_facts;
use odorobo_host::manifest_folder::{FolderFiles, WHAT_COUNTS};
use odorobo_host::{files, manifest_file};
use odorobo_model::clashes::{Claims, ManifestClaims};
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::lint::{CloudConfigKeys, OtherReader};
use odorobo_model::plan::{Plan, StartOptions};
use odorobo_model::spec::{Checks, Spec};

use super::shared_faults::name_the_manifests;
use crate::machine::manifest_of;

const IGNITION_NOTE: &str = "this is an Ignition config, which cloud-init ignores. \
    Images built for the kubevirt (Ignition 2.24 or later), proxmoxve or ibmcloud platforms \
    read it from this seed";

const TALOS_NOTE: &str = "this is a Talos machine config, which cloud-init ignores. \
    Talos images built for the nocloud platform read it from this seed";

/// What was found in one file.
pub struct CheckResult {
    pub file: PathBuf,
    /// This is false for a file in a folder that is not a manifest.
    pub is_manifest: bool,
    pub findings: Vec<Diagnostic>,
    /// Remarks that are worth knowing, and are not faults.
    pub notes: Vec<String>,
}

impl CheckResult {
    fn new(file: &Path, findings: Vec<Diagnostic>) -> Self {
        Self {
            file: file.to_owned(),
            is_manifest: true,
            findings,
            notes: Vec::new(),
        }
    }
}

/// Checks manifests one after another, each by itself and against those before it.
pub struct Checker<'a> {
    checks: Checks,
    env: &'a Environment,
    claims: Claims,
    /// The manifests that `claims` has. One that is named twice must not clash with itself.
    claimed_files: HashSet<PathBuf>,
}

impl<'a> Checker<'a> {
    pub fn new(checks: Checks, env: &'a Environment) -> Self {
        Self {
            checks,
            env,
            claims: Claims::default(),
            claimed_files: HashSet::new(),
        }
    }

    /// Checks a manifest by its path or by the name of its VM, or checks a folder's manifests.
    ///
    /// If a VM and a folder have the same name, the VM is meant. A `/` at the end names the folder.
    pub fn check_named(&mut self, given: &Path) -> Vec<CheckResult> {
        let checked = manifest_of(given.to_owned(), self.env).and_then(|path| {
            if path.is_dir() {
                return self.check_folder(&path);
            }
            let loaded = manifest_file::load(&path, self.checks, self.env);
            Ok(vec![self.check(given, loaded)])
        });
        checked.unwrap_or_else(|error| vec![CheckResult::new(given, error.into_diagnostics())])
    }

    fn check_folder(&mut self, folder: &Path) -> Result<Vec<CheckResult>> {
        let cache = FileCache::default();
        let found = FolderFiles::find(folder, &cache)?;
        if found.manifests.is_empty() {
            return Err(
                Error::invalid(format!("{} has no manifests", folder.display())).fix(WHAT_COUNTS),
            );
        }
        let mut results = Vec::new();
        let mut have_all_loaded = true;
        for path in &found.manifests {
            let loaded = manifest_file::load_cached(path, self.checks, &cache, self.env);
            have_all_loaded &= loaded.is_ok();
            results.push(self.check(path, loaded.map(|(spec, _)| spec)));
        }
        let findings = results
            .iter_mut()
            .map(|result| (result.file.as_path(), &mut result.findings));
        name_the_manifests(&mut Vec::from_iter(findings));
        // If a manifest could not be loaded, it is not known which files it uses.
        if have_all_loaded {
            for (path, warning) in found.unused(&cache) {
                results.push(CheckResult {
                    is_manifest: false,
                    ..CheckResult::new(&path, vec![warning])
                });
            }
        }
        Ok(results)
    }

    fn check(&mut self, file: &Path, loaded: Result<Spec>) -> CheckResult {
        let mut result = CheckResult::new(file, Vec::new());
        let findings = loaded.and_then(|spec| {
            result.notes = notes(&spec);
            self.findings(&spec)
        });
        result.findings = findings.unwrap_or_else(|error| error.into_diagnostics());
        result
    }

    fn findings(&mut self, spec: &Spec) -> Result<Vec<Diagnostic>> {
        let mut findings = spec.warnings.clone();
        // The manifest may be meant for another host, so it is planned for a server's folders.
        let facts = gather_facts(spec, &Dirs::system());
        match Plan::new(spec, &StartOptions::default(), &facts) {
            Ok(plan) => {
                findings.extend_from_slice(&plan.warnings);
                findings.extend(self.clashes(spec, &plan));
            }
            Err(error) => findings.extend(error.into_diagnostics()),
        }

        // What this host would refuse may be right on the host that the manifest is meant for.
        if let Err(refusal) =
            identity::check_if_registered(spec, Adopt::No, self.env, &mut findings)
        {
            findings.extend(refusal.into_warnings());
        }

        if spec.seed.is_some()
            && let Some(cloud_init) = self.env.programs("cloud-init").next()
        {
            for config in spec.tasks.values().flat_map(|tasks| &tasks.configs) {
                if let Some(warning) = check_schema(&cloud_init, config)? {
                    findings.push(warning);
                }
            }
        }
        Ok(findings)
    }

    fn clashes(&mut self, spec: &Spec, plan: &Plan) -> Vec<Diagnostic> {
        if let Some(path) = &spec.origin.path
            && !self.claimed_files.insert(path.clone())
        {
            return Vec::new();
        }
        self.claims
            .add(ManifestClaims::of(spec, plan, files::real_path))
    }
}

fn notes(spec: &Spec) -> Vec<String> {
    let mut notes = Vec::new();
    for field in &spec.missing {
        notes.push(format!("{field} is not here, and was not checked"));
    }
    match spec.tasks.values().find_map(|tasks| tasks.other_reader) {
        Some(OtherReader::Ignition) => notes.push(IGNITION_NOTE.to_owned()),
        Some(OtherReader::Talos) => notes.push(TALOS_NOTE.to_owned()),
        None => {}
    }
    notes
}

/// Asks the host's cloud-init about a cloud-config.
///
/// Guests run other versions of it, so what it finds is only a warning. Its own words are not
/// passed on, because they quote the payload.
fn check_schema(cloud_init: &Path, config: &CloudConfigKeys) -> Result<Option<Diagnostic>> {
    let mut input = files::in_memory("payload")?;
    input
        .write_all(&config.bytes)
        .and_then(|()| input.rewind())
        .cannot("pass a payload to cloud-init")?;
    let output = Command::new(cloud_init)
        .args(["schema", "--config-file", "/dev/stdin"])
        .stdin(input)
        .output()
        .cannot("run `cloud-init schema`")?;
    if output.status.success() {
        return Ok(None);
    }

    let said = [output.stdout, output.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    let is_blamed =
        |key: &&str| said.contains(&format!(" {key}:")) || said.contains(&format!(" {key}."));
    let blamed: Vec<_> = config.keys.iter().copied().filter(is_blamed).collect();
    let mut message = "this host's `cloud-init schema` finds faults".to_owned();
    if !blamed.is_empty() {
        message.push_str(&format!(", in {}", blamed.join(", ")));
    }
    let fix = "run `cloud-init schema --annotate --config-file` on the payload to see them";
    Ok(Some(
        Diagnostic::warning(message)
            .fix(fix)
            .at(config.place.clone()),
    ))
}
