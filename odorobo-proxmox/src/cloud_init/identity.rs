//! The instance-id that the guest last saw: given, read from its seed, or computed as Proxmox computes it.
//!
//! An input is asked for only when the id depends on it, and none has a default.

use std::collections::BTreeSet;

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::manifest::SeedFile;
use odorobo_model::yaml;
use odorobo_model::yaml::Dialect;
use sha1::{Digest, Sha1};

use super::generate::{self, Reader};
use super::settings::{Dns, Format, Settings};
use super::version::{Generator, Version};
use super::{Sources, snippet_name};
use crate::config::Config;
use crate::report::{ImportReport, Subject};

/// cloud-init's own, for a seed that has none.
const OPEN_NEBULA_ID: &str = "iid-dsopennebula";
const NO_CLOUD_ID: &str = "nocloud";

const OTHER_WAYS: &str = "or give the id itself, with --instance-id or --seed-from";

pub fn subject() -> Subject {
    Subject::new("instance-id", None)
}

/// The id that cloud-init takes from this meta-data.
pub fn in_meta_data(format: Format, bytes: &[u8]) -> Option<String> {
    match format {
        Format::OpenNebula => Some(OPEN_NEBULA_ID.into()),
        Format::ConfigDrive => Some(
            serde_json::from_slice::<serde_json::Value>(bytes).ok()?["uuid"]
                .as_str()?
                .into(),
        ),
        Format::NoCloud => {
            let root = yaml::parse(str::from_utf8(bytes).ok()?, Dialect::Guest)
                .ok()?
                .root;
            root.get("instance-id")
                .map_or(Some(NO_CLOUD_ID), |id| id.text().filter(|_| !id.is_null()))
                .map(Into::into)
        }
    }
}

/// `--drop` plays no part here: it changes what the guest gets next, and not what it had.
pub fn find(config: &Config, sources: &Sources<'_>, report: &mut ImportReport) -> Option<String> {
    let Sources { options, .. } = sources;
    if let Some(id) = &options.instance_id {
        report.translated(subject(), format!("{id}, from --instance-id"));
        return Some(id.to_string());
    }
    let last_applied = config.last_applied();
    let (mut settings, faults) = Settings::read(&last_applied, options.vmid);
    sources.unmask(&mut settings);

    if let Some(seed) = &options.old_seed {
        let Some(id) = seed
            .files
            .get(&SeedFile::MetaData)
            .and_then(|bytes| in_meta_data(seed.format, bytes))
        else {
            report.block(
                subject(),
                "the meta-data in --seed-from has no id that can be read",
                "use --instance-id",
            );
            return None;
        };
        report.translated(subject(), format!("{id}, from --seed-from"));
        let fits = |generator| {
            compute(&settings, sources, Version::only(generator)).is_ok_and(|own| own == id)
        };
        if !Version::ANY.generators().any(fits) {
            report.warn(
                subject(),
                "this config does not give the seed in --seed-from: it was edited since, or the seed is another guest's",
                "check the image; the id is the seed's, and the payloads follow the config",
            );
        }
        return Some(id);
    }

    let unreadable =
        |key| Diagnostic::error(format!("cannot be computed, since `{key}` cannot be read"));
    let computed = match faults.first() {
        Some((setting, _)) => Err(vec![
            unreadable(&setting.key).fix(format!("correct it, {OTHER_WAYS}")),
        ]),
        None => compute(&settings, sources, options.version.unwrap_or(Version::ANY)),
    };
    match computed {
        Ok(id) => {
            report.translated(subject(), format!("{id}, as Proxmox gives it"));
            report.warn(
                subject(),
                "is right only if the config, its snippets and the node's DNS are as they were at the guest's last start",
                "compare it with /var/lib/cloud/data/instance-id in the guest, or use --seed-from",
            );
            Some(id)
        }
        Err(lacks) => {
            lacks.into_iter().for_each(|lack| {
                report.block(subject(), lack.message, lack.fix.unwrap_or_default())
            });
            None
        }
    }
}

/// The error has every input that is lacking.
fn compute(
    settings: &Settings,
    sources: &Sources<'_>,
    version: Version,
) -> Result<String, Vec<Diagnostic>> {
    if settings.format == Format::OpenNebula {
        return Ok(OPEN_NEBULA_ID.into());
    }
    let mut lacks = Vec::new();
    let lack = |what: &str, fix: &str| {
        Diagnostic::error(format!("depends on {what}")).fix(format!("{fix}, {OTHER_WAYS}"))
    };
    let mut snippet = |file| {
        let bytes = sources.snippet(file, settings.snippets.get(&file)?);
        let what = format!("the `{}` snippet, which cannot be read", snippet_name(file));
        Some(
            bytes
                .map_err(|_| lacks.push(lack(&what, "name its folder with --snippets-dir")))
                .unwrap_or_default(),
        )
    };
    if let Some(meta_data) = snippet(SeedFile::MetaData) {
        let unreadable = || {
            vec![lack(
                "the `meta` snippet, in which no id can be read",
                "correct it",
            )]
        };
        return if lacks.is_empty() {
            in_meta_data(settings.format, &meta_data).ok_or_else(unreadable)
        } else {
            Err(lacks)
        };
    }
    let (user, network) = (
        snippet(SeedFile::UserData),
        snippet(SeedFile::NetworkConfig),
    );
    if user.is_none() && settings.is_masked() {
        lacks.push(lack(
            "the password, which `qm config` masks",
            "import the file /etc/pve/qemu-server/VMID.conf",
        ));
    }
    let nameless = settings
        .interfaces
        .iter()
        .find(|interface| interface.mac.is_none());
    if let Some(nic) = nameless.filter(|_| network.is_none() && settings.format == Format::NoCloud)
    {
        lacks.push(lack(
            &format!("the MAC address of net{}", nic.index),
            "write it into the config",
        ));
    }

    let id = |generator: Generator, node: &Dns| {
        let user = user
            .clone()
            .unwrap_or_else(|| generate::user_data(settings, generator, Reader::Hash).into());
        let network = network
            .clone()
            .unwrap_or_else(|| generate::hashed_network(settings, node, generator).into());
        let hash = Sha1::new()
            .chain_update(user)
            .chain_update(network)
            .finalize();
        hash.iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    let known = sources.node_dns();
    let node = known.clone().unwrap_or_default();
    let other = Dns {
        servers: vec!["any".into()],
        domains: vec!["any".into()],
    };
    if known.is_none()
        && version
            .generators()
            .any(|generator| id(generator, &node) != id(generator, &other))
    {
        lacks.push(lack(
            "the node's DNS settings",
            "name the node's /etc/resolv.conf with --resolv-conf",
        ));
    }
    if version
        .generators()
        .map(|generator| id(generator, &node))
        .collect::<BTreeSet<_>>()
        .len()
        > 1
    {
        let fix = "give --pve-version what `dpkg-query -W qemu-server` shows on the node";
        lacks.push(lack(
            "the version of Proxmox that last started the guest",
            fix,
        ));
    }
    if lacks.is_empty() {
        Ok(id(version.newest, &node))
    } else {
        Err(lacks)
    }
}
