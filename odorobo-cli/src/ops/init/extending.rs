//! Writes a short manifest that has a VM's id, name and addresses, and extends fragments for the
//! rest.

use std::path::{Path, PathBuf};

use odorobo_host::env::Environment;
use odorobo_host::{files, manifest_file};
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::Origin;
use odorobo_model::spec::Checks;
use odorobo_model::text::yaml_quote;
use odorobo_model::values::HostAddress;

use super::file::new_id;

/// What the new manifest is made from.
pub struct Extending<'a> {
    pub name: &'a str,
    pub fragments: &'a [PathBuf],
    /// The addresses of the fragments' first NIC.
    pub addresses: &'a [HostAddress],
    /// Where the manifest is to be saved. Without that, it is written for the current folder.
    pub file: Option<&'a Path>,
}

/// The text of the manifest, which has passed `check --allow-missing` with its fragments.
pub fn extending_manifest(
    new: &Extending<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<String> {
    let file = env.absolute(new.file.unwrap_or(Path::new("vm.yaml")))?;
    let folder = files::real_path(&file.with_file_name(""));
    let mut paths = Vec::new();
    for fragment in new.fragments {
        let path = path_from(&folder, &env.absolute(fragment)?);
        let path = path
            .to_str()
            .ok_or_else(|| Error::invalid("the fragment's path is not UTF-8").fix("rename it"))?;
        paths.push(yaml_quote(path));
    }
    let mut text = format!(
        "api_version: 1\nid: {}\nextends: [{}]\ndesired:\n  metadata: {{name: {}}}\n",
        new_id()?,
        paths.join(", "),
        yaml_quote(new.name)
    );

    let origin = Origin::new("the new manifest".into(), None, folder);
    if !new.addresses.is_empty() {
        let manifest = manifest_file::parse_text(&text, &mut origin.clone())?;
        let Some(nic) = manifest.desired.networks.first() else {
            return Err(
                Error::invalid("the fragments have no NIC to give an address to")
                    .fix("add one to their `networks`, or leave --address out"),
            );
        };
        let addresses: Vec<_> = new
            .addresses
            .iter()
            .map(|address| yaml_quote(&address.to_string()))
            .collect();
        text.push_str(&format!(
            "  networks:\n    - {{id: {}, ip: {{addresses: [{}]}}}}\n",
            yaml_quote(&nic.id),
            addresses.join(", ")
        ));
    }
    let spec = match manifest_file::load_text(&text, origin, Checks::AllowMissing, env) {
        Ok(spec) => spec,
        // The fragments give a gateway, which is an error without an address.
        Err(error) if new.addresses.is_empty() && error.to_string().contains(".ip.gateways") => {
            return Err(
                error.followed_by([Diagnostic::note("--address gives the new VM an address")])
            );
        }
        Err(error) => return Err(error),
    };
    warnings.extend(spec.warnings);
    Ok(text)
}

/// The relative path from `folder` to `file`, so that the two can move together. If `file` is itself
/// a link, that is kept.
fn path_from(folder: &Path, file: &Path) -> PathBuf {
    let mut target = files::real_path(&file.with_file_name(""));
    target.extend(file.file_name());
    let mut path = PathBuf::new();
    for ancestor in folder.ancestors() {
        if let Ok(below) = target.strip_prefix(ancestor) {
            // The two have only the root in common, so they will not move together.
            if ancestor.parent().is_none() {
                break;
            }
            return path.join(below);
        }
        path.push("..");
    }
    target
}
