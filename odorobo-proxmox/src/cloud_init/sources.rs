//! Finds the inputs of a seed that the config lacks: snippets, DNS settings and a masked password.

use odorobo_model::manifest::SeedFile;

use super::settings::Settings;
use crate::dns::Dns;
use crate::options::{Options, ReadFile};

/// Where those inputs come from. The old seed stands in for any that is not found otherwise.
pub struct Sources<'a> {
    /// What the user gave beside the config.
    pub options: &'a Options,
    /// Reads a snippet's file.
    pub read: ReadFile<'a>,
}

impl Sources<'_> {
    /// The contents of the snippet that replaces `file`. The error says why it cannot be read.
    pub fn snippet(&self, file: SeedFile, volume_id: &str) -> Result<Vec<u8>, String> {
        let from_file = self.read_snippet_file(volume_id);
        if from_file.is_err()
            && let Some(old_seed) = &self.options.old_seed
            && let Some(bytes) = old_seed.file(file)
        {
            return Ok(bytes.to_vec());
        }
        from_file
    }

    /// The DNS settings of the node, if they are known.
    pub fn node_dns(&self) -> Option<Dns> {
        if let Some(dns) = &self.options.node_dns {
            return Some(dns.clone());
        }
        self.options.old_seed.as_ref()?.dns()
    }

    /// Replaces a password that `qm config` has masked with the old seed's, if there is one.
    pub fn unmask_password(&self, settings: &mut Settings) {
        if settings.is_password_masked()
            && let Some(old_seed) = &self.options.old_seed
            && let Some(password) = old_seed.password()
        {
            settings.password = Some(password.to_owned());
        }
    }

    fn read_snippet_file(&self, volume_id: &str) -> Result<Vec<u8>, String> {
        let folder = self.options.snippets_dir.as_deref();
        let found = self.options.storages.find_snippet(volume_id, folder);
        let path = found.map_err(|error| error.cause)?;
        (self.read)(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    }
}
