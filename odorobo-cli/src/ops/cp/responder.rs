//! A guest's files, through the builtin agent (the responder), which discards an unfinished file
//! when the connection ends.

use std::path::{Path, PathBuf};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::tree::{Chunk, Chunks, Entry, MAX_NAMES, Tree, too_many_names};
use crate::guest::client::AgentClient;
use crate::guest::excerpt::excerpt;
use crate::guest::protocol::{Base64, Failure, Reply, Request};

pub struct Responder {
    pub vm_name: String,
    pub client: AgentClient,
    /// How long one request may take.
    pub timeout: Duration,
}

#[derive(Deserialize)]
struct Described {
    name: Base64,
    mode: u32,
    size: u64,
}

impl From<Described> for Entry {
    fn from(described: Described) -> Self {
        Self {
            name: described.name.into_path(),
            mode: described.mode,
            size: described.size,
        }
    }
}

#[derive(Deserialize)]
struct ChunkRead {
    last: bool,
}

impl Responder {
    fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request<'_>,
        attachment: &[u8],
    ) -> Result<Reply<T>> {
        match self
            .client
            .call(request, attachment, Deadline::after(self.timeout))
        {
            Ok(reply) => Ok(reply),
            Err(Failure::Refused(reason)) => Err(Error::guest(excerpt(&reason))),
            Err(failure) => Err(self.client.agent.error(failure)),
        }
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request<'_>) -> Result<T> {
        Ok(self.call(request, &[])?.value)
    }
}

impl Tree for Responder {
    fn describe(&self, path: &Path) -> String {
        format!("{}:{}", self.vm_name, path.display())
    }

    fn resolve(&mut self, path: &Path) -> Result<Option<Entry>> {
        let path = Base64::of_path(path);
        let mut found: Vec<Described> = self.ask(&Request::OdoroboResolve { path })?;
        Ok(found.pop().map(Entry::from))
    }

    fn list(&mut self, folder: &Path) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut weight = 0;
        loop {
            let page: Vec<Described> = self.ask(&Request::OdoroboList {
                path: Base64::of_path(folder),
                first: entries.is_empty(),
            })?;
            if page.is_empty() {
                return Ok(entries);
            }
            for entry in page.into_iter().map(Entry::from) {
                weight += entry.weight();
                entries.push(entry);
            }
            if weight > MAX_NAMES {
                return Err(too_many_names());
            }
        }
    }

    fn read<'a>(&'a mut self, file: &'a Path) -> Result<Chunks<'a>> {
        let mut first = true;
        Ok(Box::new(move || {
            let path = Base64::of_path(file);
            let reply = self.call::<ChunkRead>(&Request::OdoroboRead { path, first }, &[])?;
            first = false;
            Ok(Chunk {
                bytes: reply.attachment,
                is_last: reply.value.last,
            })
        }))
    }

    fn read_link(&mut self, link: &Path) -> Result<PathBuf> {
        let path = Base64::of_path(link);
        let target: Base64 = self.ask(&Request::OdoroboReadLink { path })?;
        Ok(target.into_path())
    }

    fn write(&mut self, file: &Path, mode: u32, mut chunks: Chunks<'_>) -> Result<()> {
        let mut first = true;
        loop {
            let chunk = chunks()?;
            let request = Request::OdoroboWrite {
                path: Base64::of_path(file),
                mode,
                first,
                last: chunk.is_last,
            };
            self.call::<IgnoredAny>(&request, &chunk.bytes)?;
            if chunk.is_last {
                return Ok(());
            }
            first = false;
        }
    }

    fn make_link(&mut self, link: &Path, target: &Path) -> Result<()> {
        self.ask::<IgnoredAny>(&Request::OdoroboMakeLink {
            path: Base64::of_path(link),
            target: Base64::of_path(target),
        })?;
        Ok(())
    }

    fn make_folder(&mut self, folder: &Path) -> Result<bool> {
        let path = Base64::of_path(folder);
        self.ask(&Request::OdoroboMakeFolder { path })
    }

    fn set_mode(&mut self, folder: &Path, mode: u32) -> Result<()> {
        let path = Base64::of_path(folder);
        self.ask::<IgnoredAny>(&Request::OdoroboSetMode { path, mode })?;
        Ok(())
    }
}
