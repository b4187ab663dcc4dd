//! Reads the files that an import is given.

use std::path::{Path, PathBuf};

use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Place, Position, Result};
use odorobo_model::text;
use odorobo_model::values::InstanceId;
use odorobo_proxmox::{Config, Dns, MAX_INPUT, OldSeed, Options, Storages, Version};

const STORAGE_CFG: &str = "/etc/pve/storage.cfg";

/// The limit on Proxmox's cloud-init volume. It has 4 MiB, which a storage may round up.
const MAX_OLD_SEED: usize = 64 << 20;

/// What the user says about an import. Each field is the flag of that name.
pub struct ImportRequest {
    pub conf: PathBuf,
    pub vmid: Option<u32>,
    pub storage_cfg: Option<PathBuf>,
    pub snippets_dir: Option<PathBuf>,
    pub secrets_dir: Option<PathBuf>,
    pub instance_id: Option<InstanceId>,
    pub seed_from: Option<PathBuf>,
    pub resolv_conf: Option<PathBuf>,
    pub pve_version: Option<Version>,
    pub assume_uefi: bool,
    pub drop: Vec<String>,
}

impl ImportRequest {
    pub(super) fn read_config(&self) -> Result<Config> {
        let text = read_text(
            &self.conf,
            "name /etc/pve/qemu-server/VMID.conf, or - for a pipe",
        )?;
        let config = Config::parse(&text);
        let has_no_keys = config.main.keys().all(|key| key == "description");
        if has_no_keys && config.bad_lines.is_empty() {
            return Err(Error::invalid("this config has no keys")
                .fix("name /etc/pve/qemu-server/VMID.conf, or pipe `qm config` in")
                .at(place(&self.conf, None)));
        }
        if config.main.contains_key("rootfs") {
            return Err(Error::invalid("this is a container's config")
                .fix("name a VM's, from /etc/pve/qemu-server")
                .at(place(&self.conf, None)));
        }
        Ok(config)
    }

    pub(super) fn read_options(
        &self,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Options> {
        let mut options = Options {
            vmid: self.find_vmid(warnings)?,
            arch: std::env::consts::ARCH,
            storages: self.read_storages()?,
            snippets_dir: self.snippets_dir.clone(),
            secrets_dir: None,
            instance_id: self.instance_id.clone(),
            old_seed: None,
            node_dns: None,
            version: self.pve_version,
            assume_uefi: self.assume_uefi,
            drop: self.drop.iter().map(|key| key.trim().to_owned()).collect(),
        };
        if let Some(folder) = &self.secrets_dir {
            options.secrets_dir = Some(secrets_folder(folder, env)?);
        }
        if let Some(path) = &self.seed_from {
            options.old_seed = Some(read_old_seed(path)?);
        }
        if let Some(path) = &self.resolv_conf {
            options.node_dns = Some(read_node_dns(path, warnings)?);
        }
        Ok(options)
    }

    fn find_vmid(&self, warnings: &mut Vec<Diagnostic>) -> Result<u32> {
        let in_file_name = vmid_in_file_name(&self.conf);
        if let (Some(given), Some(named)) = (self.vmid, in_file_name)
            && given != named
        {
            let warning = Diagnostic::warning(format!(
                "the file is named for VM {named}, and --vmid {given} counts"
            ));
            warnings.push(
                warning
                    .fix("check that it is the right file")
                    .at(place(&self.conf, None)),
            );
        }
        self.vmid.or(in_file_name).ok_or_else(|| {
            Error::invalid("a config does not hold its VMID, and this one is not named VMID.conf")
                .fix("give the guest's number with --vmid")
                .at(place(&self.conf, None))
        })
    }

    fn read_storages(&self) -> Result<Storages> {
        let fix = "give the node's /etc/pve/storage.cfg to --storage-cfg";
        let path = self
            .storage_cfg
            .as_deref()
            .unwrap_or(Path::new(STORAGE_CFG));
        // On a host that is no Proxmox node the usual file is absent, which matters only to a guest
        // that has volumes.
        let is_off_node = self.storage_cfg.is_none() && matches!(path.try_exists(), Ok(false));
        let text = if is_off_node {
            None
        } else {
            Some(read_text(path, fix)?)
        };
        Storages::parse(name_of(path), text.as_deref()).map_err(|line| {
            Error::invalid("this is neither `type: id`, nor an option below that")
                .fix(fix)
                .at(place(path, Some(line)))
        })
    }
}

/// What messages call a file.
pub(super) fn name_of(path: &Path) -> String {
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

fn vmid_in_file_name(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_str()?;
    name.strip_suffix(".conf")?.parse().ok()
}

fn read(path: &Path, limit: usize, fix: &str) -> Result<Vec<u8>> {
    let source = if path == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        path
    };
    files::read_bounded(source, limit)
        .cannot(format_args!("read {}", name_of(path)))
        .map_err(|error| error.fix(fix))
}

fn read_text(path: &Path, fix: &str) -> Result<String> {
    let text = text::decode(read(path, MAX_INPUT, fix)?).map_err(|line| {
        Error::invalid("this line is neither UTF-8 nor UTF-16")
            .fix("save the file as UTF-8")
            .at(place(path, Some(line)))
    })?;
    if text.contains('\n') {
        return Ok(text);
    }
    // Lines that end in CR alone would otherwise be read as one.
    Ok(text.replace('\r', "\n"))
}

fn read_node_dns(path: &Path, warnings: &mut Vec<Diagnostic>) -> Result<Dns> {
    let fix = "give --resolv-conf the node's /etc/resolv.conf";
    let dns = Dns::from_resolv_conf(&read_text(path, fix)?);
    // A node may have no DNS settings, but a failed copy is likelier, and gives another
    // instance-id.
    if dns == Dns::default() {
        let warning = Diagnostic::warning(
            "has no name server and no search domain, so the node is taken to have none",
        );
        warnings.push(warning.fix(fix).at(place(path, None)));
    }
    Ok(dns)
}

fn read_old_seed(path: &Path) -> Result<OldSeed> {
    let fix = "give --seed-from the volume vm-VMID-cloudinit, or a copy of it";
    let image = read(path, MAX_OLD_SEED, fix)?;
    OldSeed::read(image).map_err(|error| error.at(place(path, None)))
}

/// The path is made absolute, because the manifest that refers to it may be saved anywhere.
fn secrets_folder(path: &Path, env: &Environment) -> Result<PathBuf> {
    let path = env.absolute(path)?;
    if path.to_str().is_none() {
        return Err(Error::invalid("the path of --secrets-dir is not UTF-8").fix("name another"));
    }
    Ok(path)
}
