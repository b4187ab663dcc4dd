//! `import`: prints the manifest for another hypervisor's guest, and reports on every key of its
//! config.

use std::path::PathBuf;
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use odorobo_model::text::printable;
use odorobo_model::values::InstanceId;
use odorobo_proxmox::Version;
use serde_json::{Value, json};

use super::shared::succeeds_if;
use crate::ops::import::{Delivered, Import, ImportRequest, import};
use crate::output;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Source {
    /// Print the manifest for a Proxmox VE guest, and a report on standard error
    Proxmox(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// /etc/pve/qemu-server/VMID.conf, or the output of `qm config --current`; - for standard input
    conf: PathBuf,
    /// The guest's VMID in Proxmox. It is needed unless the file is named VMID.conf
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    vmid: Option<u32>,
    /// The node's storage.cfg, which says where volumes are [default: /etc/pve/storage.cfg]
    #[arg(long, value_name = "FILE")]
    storage_cfg: Option<PathBuf>,
    /// Read the `cicustom` snippets from this folder, instead of from their storage
    #[arg(long, value_name = "DIR")]
    snippets_dir: Option<PathBuf>,
    /// Where to write the password and snippets, as private files that the manifest refers to
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// The guest's instance-id, from its /var/lib/cloud/data/instance-id
    #[arg(long, value_name = "ID", value_parser = |id: &str| id.trim().parse::<InstanceId>())]
    instance_id: Option<InstanceId>,
    /// The guest's cloud-init volume, in raw format. It supplies the instance-id, and any missing
    /// password, snippet or DNS setting
    #[arg(long, value_name = "IMAGE")]
    seed_from: Option<PathBuf>,
    /// The resolv.conf of the node that last started the guest
    #[arg(long, value_name = "FILE")]
    resolv_conf: Option<PathBuf>,
    /// The version of qemu-server that last started the guest; 7, 8 or 9 alone means its last release
    #[arg(long, value_name = "VERSION")]
    pve_version: Option<Version>,
    /// Import a SeaBIOS guest anyway, because you know that its disk also boots through UEFI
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
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let request = ImportRequest {
            conf: self.conf,
            vmid: self.vmid,
            storage_cfg: self.storage_cfg,
            snippets_dir: self.snippets_dir,
            secrets_dir: self.secrets_dir,
            instance_id: self.instance_id,
            seed_from: self.seed_from,
            resolv_conf: self.resolv_conf,
            pve_version: self.pve_version,
            assume_uefi: self.assume_uefi,
            drop: self.drop,
        };
        let import = import(&request, env);
        if self.json {
            output::json(&to_json(&import))?;
        } else {
            output::to_stderr(report_text(&import));
            if let Some(Delivered { manifest, .. }) = &import.delivered {
                output::bytes(manifest.as_bytes())?;
            }
        }
        Ok(succeeds_if(import.delivered.is_some()))
    }
}

fn to_json(import: &Import) -> Value {
    let guest = import.guest.as_ref();
    let seed = guest.and_then(|guest| guest.seed.as_ref());
    let delivered = import.delivered.as_ref();
    let private_files = delivered.map(|delivered| delivered.private_files.as_slice());
    json!({
        "file": import.report.file,
        "ok": delivered.is_some(),
        "vmid": guest.map(|guest| guest.vmid),
        "id": guest.map(|guest| guest.id),
        "instance_id": seed.and_then(|seed| seed.instance_id.as_ref()),
        "manifest": delivered.map(|delivered| &delivered.manifest),
        "private_files": private_files.unwrap_or_default(),
        "keys": import.report.keys,
        "findings": import.report.findings,
    })
}

fn report_text(import: &Import) -> String {
    let report = &import.report;
    let mut text = report.table();
    for finding in &report.findings {
        text.push_str(&format!("{finding}\n"));
    }
    if let Some(delivered) = &import.delivered {
        for path in &delivered.private_files {
            text.push_str(&format!("wrote {}\n", printable(&path.to_string_lossy())));
        }
    } else if !report.keys.is_empty() {
        text.push_str(&format!("no manifest: {} blocking\n", report.blockers()));
    }
    text
}
