//! `import`: prints the manifest for another hypervisor's guest, and reports on every key of its config.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Place, Position, Result};
use odorobo_model::text;
use odorobo_model::values::InstanceId;
use odorobo_proxmox::{
    self as proxmox, Config, Dns, Guest, ImportReport, MAX_INPUT, OldSeed, Options, Storages,
    Version,
};
use serde_json::json;

use crate::deliver::{Delivered, deliver};
use crate::output;

const STORAGE_CFG: &str = "/etc/pve/storage.cfg";
/// Proxmox's volume is 4 MiB, which a storage may round up.
const MAX_SEED: usize = 64 << 20;

#[derive(clap::Subcommand)]
pub enum Source {
    /// Print the manifest for a Proxmox VE guest, and a report on standard error
    Proxmox(Args),
}

impl Source {
    pub fn run(self) -> Result<ExitCode> {
        let Self::Proxmox(args) = self;
        args.run()
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// /etc/pve/qemu-server/VMID.conf, or the output of `qm config --current`; - for standard input
    conf: PathBuf,
    /// The guest's number in Proxmox, unless the file is named VMID.conf
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    vmid: Option<u32>,
    /// The node's storage.cfg, which says where volumes are [default: /etc/pve/storage.cfg]
    #[arg(long, value_name = "FILE")]
    storage_cfg: Option<PathBuf>,
    /// The folder that holds the `cicustom` snippets, in place of their storage's
    #[arg(long, value_name = "DIR")]
    snippets_dir: Option<PathBuf>,
    /// Where to write the password and snippets, as private files that the manifest refers to
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// The id in the guest's /var/lib/cloud/data/instance-id
    #[arg(long, value_name = "ID", value_parser = |id: &str| id.trim().parse::<InstanceId>())]
    instance_id: Option<InstanceId>,
    /// The guest's cloud-init volume, raw: for the id, and for a password, snippet or DNS setting that is missing
    #[arg(long, value_name = "IMAGE")]
    seed_from: Option<PathBuf>,
    /// The resolv.conf of the node that last started the guest
    #[arg(long, value_name = "FILE")]
    resolv_conf: Option<PathBuf>,
    /// The version of qemu-server that last started the guest; 7, 8 or 9 alone means its last release
    #[arg(long, value_name = "VERSION")]
    pve_version: Option<Version>,
    /// The guest boots through SeaBIOS, but its disk boots through UEFI too
    #[arg(long)]
    assume_uefi: bool,
    /// Leave out a key, or one of its options as KEY.OPTION. Repeat it, or separate keys with commas
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    drop: Vec<String>,
    /// Print one JSON object, with the report and the manifest
    #[arg(long)]
    json: bool,
}

impl Args {
    fn run(self) -> Result<ExitCode> {
        let mut report = ImportReport::new(name_of(&self.conf));
        let mut guest = None;
        let delivered = match self.import(&mut guest, &mut report) {
            Ok(delivered) => delivered,
            Err(error) => {
                report.findings.extend(error.into_diagnostics());
                None
            }
        };
        report.sort();
        if self.json {
            output::json(&json!({
                "file": report.file,
                "ok": delivered.is_some(),
                "vmid": guest.as_ref().map(|guest| guest.vmid),
                "id": guest.as_ref().map(|guest| guest.id),
                "instance_id": guest.as_ref().and_then(|guest| guest.seed.as_ref()?.instance_id.as_ref()),
                "manifest": delivered.as_ref().map(|delivered| &delivered.manifest),
                "private_files": delivered.as_ref().map_or(&[][..], |delivered| &delivered.private_files),
                "keys": report.keys,
                "findings": report.findings,
            }))?;
        } else {
            print_report(&report, delivered.as_ref());
            delivered
                .iter()
                .try_for_each(|delivered| output::bytes(delivered.manifest.as_bytes()))?;
        }
        Ok(super::succeeds_if(delivered.is_some()))
    }

    /// None when the report has blockers.
    fn import(
        &self,
        guest: &mut Option<Guest>,
        report: &mut ImportReport,
    ) -> Result<Option<Delivered>> {
        let config = Config::parse(&read_text(
            &self.conf,
            "name /etc/pve/qemu-server/VMID.conf, or - for a pipe",
        )?);
        let refuse = |cause, fix| Err(Error::invalid(cause).fix(fix).at(place(&self.conf, None)));
        if config.main.keys().all(|key| key == "description") && config.bad_lines.is_empty() {
            return refuse(
                "this config has no keys",
                "name /etc/pve/qemu-server/VMID.conf, or pipe `qm config` in",
            );
        }
        if config.main.contains_key("rootfs") {
            return refuse(
                "this is a container's config",
                "name a VM's, from /etc/pve/qemu-server",
            );
        }
        let options = self.options(report)?;
        let read = |path: &Path| files::read_bounded(path, MAX_INPUT);
        let guest = guest.insert(proxmox::translate(&config, &options, &read, report));
        if report.blockers() > 0 {
            return Ok(None);
        }
        deliver(guest, options.secrets_dir.as_deref(), report).map(Some)
    }

    fn options(&self, report: &mut ImportReport) -> Result<Options> {
        Ok(Options {
            vmid: self.vmid(report)?,
            arch: std::env::consts::ARCH,
            storages: self.storages()?,
            snippets_dir: self.snippets_dir.clone(),
            secrets_dir: self.secrets_dir.as_deref().map(secrets_dir).transpose()?,
            instance_id: self.instance_id.clone(),
            old_seed: self.seed_from.as_deref().map(old_seed).transpose()?,
            node_dns: self
                .resolv_conf
                .as_deref()
                .map(|path| node_dns(path, report))
                .transpose()?,
            version: self.pve_version,
            assume_uefi: self.assume_uefi,
            drop: self.drop.iter().map(|key| key.trim().to_owned()).collect(),
        })
    }

    fn vmid(&self, report: &mut ImportReport) -> Result<u32> {
        let named = self
            .conf
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".conf")?.parse().ok());
        if let Some((given, named)) = self.vmid.zip(named).filter(|(given, named)| given != named) {
            let warning = Diagnostic::warning(format!(
                "the file is named for VM {named}, and --vmid {given} counts"
            ));
            report.findings.push(
                warning
                    .fix("check that it is the right file")
                    .at(place(&self.conf, None)),
            );
        }
        self.vmid.or(named).ok_or_else(|| {
            Error::invalid("a config does not hold its VMID, and this one is not named VMID.conf")
                .fix("give the guest's number with --vmid")
                .at(place(&self.conf, None))
        })
    }

    /// Off the node the usual file is absent, which matters only to a guest that has volumes.
    fn storages(&self) -> Result<Storages> {
        const FIX: &str = "give the node's /etc/pve/storage.cfg to --storage-cfg";
        let path = self
            .storage_cfg
            .as_deref()
            .unwrap_or(Path::new(STORAGE_CFG));
        let is_absent = self.storage_cfg.is_none() && matches!(path.try_exists(), Ok(false));
        let text = (!is_absent).then(|| read_text(path, FIX)).transpose()?;
        Storages::parse(name_of(path), text.as_deref()).map_err(|line| {
            Error::invalid("this is neither `type: id`, nor an option below that")
                .fix(FIX)
                .at(place(path, Some(line)))
        })
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

fn place(path: &Path, line: Option<usize>) -> Place {
    Place {
        file: name_of(path),
        position: line.map(|line| Position { line, column: 1 }),
        field: String::new(),
    }
}

fn read(path: &Path, limit: usize, fix: &str) -> Result<Vec<u8>> {
    let bytes = files::read_bounded(
        if path == Path::new("-") {
            Path::new("/dev/stdin")
        } else {
            path
        },
        limit,
    );
    bytes
        .cannot(format_args!("read {}", name_of(path)))
        .map_err(|error| error.fix(fix))
}

fn read_text(path: &Path, fix: &str) -> Result<String> {
    let text = text::decode(read(path, MAX_INPUT, fix)?).map_err(|line| {
        Error::invalid("this line is neither UTF-8 nor UTF-16")
            .fix("save the file as UTF-8")
            .at(place(path, Some(line)))
    })?;
    // Lines that end in CR alone would read as one.
    Ok(if text.contains('\n') {
        text
    } else {
        text.replace('\r', "\n")
    })
}

/// A node may have no DNS settings, but a failed copy is likelier, and gives another instance-id.
fn node_dns(path: &Path, report: &mut ImportReport) -> Result<Dns> {
    const FIX: &str = "give --resolv-conf the node's /etc/resolv.conf";
    let dns = Dns::from_resolv_conf(&read_text(path, FIX)?);
    if dns == Dns::default() {
        let warning = Diagnostic::warning(
            "has no name server and no search domain, so the node is taken to have none",
        );
        report.findings.push(warning.fix(FIX).at(place(path, None)));
    }
    Ok(dns)
}

fn old_seed(path: &Path) -> Result<OldSeed> {
    let image = read(
        path,
        MAX_SEED,
        "give --seed-from the volume vm-VMID-cloudinit, or a copy of it",
    )?;
    OldSeed::read(image).map_err(|error| error.at(place(path, None)))
}

/// Absolute, because the manifest may be saved anywhere.
fn secrets_dir(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).cannot_at("resolve", path)?;
    let is_text = path.to_str().is_some();
    is_text
        .then_some(path)
        .ok_or_else(|| Error::invalid("the path of --secrets-dir is not UTF-8").fix("name another"))
}

fn print_report(report: &ImportReport, delivered: Option<&Delivered>) {
    let mut lines: Vec<_> = report.findings.iter().map(Diagnostic::to_string).collect();
    let written = delivered
        .iter()
        .flat_map(|delivered| &delivered.private_files);
    lines.extend(written.map(|path| format!("wrote {}", text::printable(&path.to_string_lossy()))));
    if delivered.is_none() && !report.keys.is_empty() {
        lines.push(format!("no manifest: {} blocking", report.blockers()));
    }
    let text = lines
        .iter()
        .fold(report.table(), |text, line| text + line + "\n");
    // Nothing can be done when standard error fails.
    let _ = std::io::stderr().write_all(text.as_bytes());
}
