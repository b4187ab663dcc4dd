//! The steps of an import, in order.

use std::path::Path;

use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_model::diagnostic::Result;
use odorobo_proxmox::{Guest, ImportReport, MAX_INPUT};

use super::deliver::{Delivered, deliver};
use super::inputs::{ImportRequest, name_of};

/// How far an import has come.
pub struct Import {
    /// What became of each key, and every error and warning.
    pub report: ImportReport,
    /// The guest, if its config could be read.
    pub guest: Option<Guest>,
    /// The manifest, if nothing has blocked it.
    pub delivered: Option<Delivered>,
}

/// Imports a guest. A failure is not returned, but becomes part of the report.
pub fn import(request: &ImportRequest, env: &Environment) -> Import {
    let mut import = Import {
        report: ImportReport::new(name_of(&request.conf)),
        guest: None,
        delivered: None,
    };
    if let Err(error) = import.run(request, env) {
        import.report.findings.extend(error.into_diagnostics());
    }
    import.report.sort();
    import
}

impl Import {
    fn run(&mut self, request: &ImportRequest, env: &Environment) -> Result<()> {
        let config = request.read_config()?;
        let options = request.read_options(env, &mut self.report.findings)?;
        let read_snippet = |path: &Path| files::read_bounded(path, MAX_INPUT);
        let guest = odorobo_proxmox::translate(&config, &options, &read_snippet, &mut self.report);
        let guest = self.guest.insert(guest);
        if self.report.blockers() == 0 {
            let secrets_dir = options.secrets_dir.as_deref();
            self.delivered = Some(deliver(guest, secrets_dir, &mut self.report.findings)?);
        }
        Ok(())
    }
}
