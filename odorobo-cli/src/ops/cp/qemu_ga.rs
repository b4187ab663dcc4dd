//! A guest's files, through qemu-guest-agent. The agent itself reads files, and scripts in the
//! guest's shell do everything else. The scripts work with GNU's tools and with BusyBox, and get
//! all paths as arguments.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::tree::{Chunk, Chunks, DRAFT_PREFIX, Entry, Tree};
use crate::guest::agent::Agent;
use crate::guest::client::AgentClient;
use crate::guest::excerpt::excerpt;
use crate::guest::program::Program;
use crate::guest::protocol::{Base64, CHUNK, Failure, LARGEST_REPLY, Request};
use crate::guest::streamed::random_name;

/// Prints the mode in hexadecimal, the size and the path, if there is anything.
const RESOLVE: &str = r#"
if [ -e "$1" ]; then
    printf '%s ' "$(stat -L -c '%f %s' "$1")"
    readlink -f "$1"
fi"#;

/// Prints `MODE SIZE ./NAME/` and a line break for each entry. No name has a slash.
const LIST: &str = r#"
cd "$1"
find . -mindepth 1 -maxdepth 1 -exec stat -c '%f %s %n/' {} +"#;

const CHECK_REPLACEABLE: &str = r#"
if [ -e "$1" ] && [ ! -f "$1" ] && [ ! -L "$1" ]; then
    echo 'it exists, and is not a file' >&2
    exit 1
fi"#;

/// This script and the next two take the file, its draft and its mode as arguments.
const START_FILE: &str = r#"
umask 077
set -C
cat >"$2""#;
const CONTINUE_FILE: &str = r#"
if [ ! -f "$2" ] || [ -L "$2" ]; then
    echo 'the unfinished file has been removed' >&2
    exit 1
fi
cat >>"$2""#;
const FINISH_FILE: &str = r#"
if [ -f "$1" ] && [ ! -L "$1" ]; then
    chown "$(stat -c %u:%g "$1")" "$2" || true
    chcon --reference="$1" "$2" 2>/dev/null || true
fi
chmod "$3" "$2" || true
mv -fT "$2" "$1""#;

/// This takes the link, its draft and its target.
const MAKE_LINK: &str = r#"
ln -s -- "$3" "$2"
mv -fT "$2" "$1""#;

const MAKE_FOLDER: &str = r#"
if [ -L "$1" ] || { [ -e "$1" ] && [ ! -d "$1" ]; }; then
    echo 'it exists, and is not a folder' >&2
    exit 1
elif [ ! -d "$1" ]; then
    mkdir -m 700 "$1"
    echo new
fi"#;

pub struct QemuGa {
    pub vm_name: String,
    pub agent: Agent,
    /// How long one request may take.
    pub timeout: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ChunkRead {
    buf_b64: Base64,
    eof: bool,
}

/// A file that the agent has open. It is closed when this is dropped, since the agent never closes
/// a file by itself.
struct OpenFile<'a> {
    guest: &'a QemuGa,
    handle: i64,
}

impl OpenFile<'_> {
    fn next_chunk(&self) -> Result<Chunk> {
        let read: ChunkRead = self.guest.call(&Request::GuestFileRead {
            handle: self.handle,
            count: CHUNK,
        })?;
        Ok(Chunk {
            is_last: read.eof || read.buf_b64.0.is_empty(),
            bytes: read.buf_b64.0,
        })
    }
}

impl Drop for OpenFile<'_> {
    fn drop(&mut self) {
        let request = Request::GuestFileClose {
            handle: self.handle,
        };
        let mut client = AgentClient::new(&self.guest.agent);
        let _ = client.call::<IgnoredAny>(&request, &[], Deadline::in_seconds(10));
    }
}

fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::invalid("qemu-guest-agent takes only names in UTF-8")
            .fix("rename it, or use `vsock.agent.builtin`")
    })
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn draft_for(path: &Path) -> Result<PathBuf> {
    Ok(path.with_file_name(format!("{DRAFT_PREFIX}{}", random_name()?)))
}

/// Reads `MODE SIZE REST`, and takes the rest as the name.
fn parse_entry(record: &[u8]) -> Option<Entry> {
    let mut fields = record.splitn(3, |byte| *byte == b' ');
    let mode = str::from_utf8(fields.next()?).ok()?;
    let size = str::from_utf8(fields.next()?).ok()?;
    Some(Entry {
        mode: u32::from_str_radix(mode.trim_start(), 16).ok()?,
        size: size.parse().ok()?,
        name: path_of(fields.next()?),
    })
}

/// Reads what `LIST` prints.
fn parse_list(output: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut fields = output.split(|byte| *byte == b'/');
    while let (Some(numbers), Some(name)) = (fields.next(), fields.next()) {
        entries.push(Entry {
            name: path_of(name),
            ..parse_entry(numbers)?
        });
    }
    Some(entries)
}

impl QemuGa {
    fn call<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T> {
        let mut client = AgentClient::new(&self.agent);
        client.reply_limit = 2 * CHUNK as u64;
        match client.call(request, &[], Deadline::after(self.timeout)) {
            Ok(reply) => Ok(reply.value),
            Err(failure) => Err(self.agent.error(failure)),
        }
    }

    /// Runs a script that must succeed, and returns its output without the last line break.
    fn run(&self, script: &str, arguments: &[&Path], input: &[u8]) -> Result<Vec<u8>> {
        let mut words = vec!["-ec".to_owned(), script.to_owned(), "sh".to_owned()];
        for argument in arguments {
            words.push(text_of(argument)?.to_owned());
        }
        let shell = Program {
            path: "/bin/sh",
            arguments: &words,
        };
        let deadline = Deadline::after(self.timeout);
        let mut output = self.agent.run(&shell, input, LARGEST_REPLY, deadline)?;
        if output.code != 0 {
            let said = excerpt(String::from_utf8_lossy(&output.stderr).trim());
            return Err(Error::guest(said));
        }
        if output.truncated {
            let error = Error::guest("its names take more than the agent's 16 MiB");
            return Err(error.fix("use `vsock.agent.builtin`"));
        }
        output.stdout.pop_if(|byte| *byte == b'\n');
        Ok(output.stdout)
    }

    fn write_through(&self, paths: [&Path; 3], mut chunks: Chunks<'_>) -> Result<()> {
        let mut script = [CHECK_REPLACEABLE, START_FILE].concat();
        loop {
            let chunk = chunks()?;
            if chunk.is_last {
                script.push_str(FINISH_FILE);
            }
            self.run(&script, &paths, &chunk.bytes)?;
            if chunk.is_last {
                return Ok(());
            }
            script = CONTINUE_FILE.to_owned();
        }
    }

    fn malformed(&self) -> Error {
        self.agent.error(Failure::Malformed)
    }
}

impl Tree for QemuGa {
    fn describe(&self, path: &Path) -> String {
        format!("{}:{}", self.vm_name, path.display())
    }

    fn resolve(&mut self, path: &Path) -> Result<Option<Entry>> {
        let output = self.run(RESOLVE, &[path], &[])?;
        if output.is_empty() {
            return Ok(None);
        }
        let entry = parse_entry(&output).ok_or_else(|| self.malformed())?;
        Ok(Some(entry))
    }

    fn list(&mut self, folder: &Path) -> Result<Vec<Entry>> {
        parse_list(&self.run(LIST, &[folder], &[])?).ok_or_else(|| self.malformed())
    }

    fn read<'a>(&'a mut self, file: &'a Path) -> Result<Chunks<'a>> {
        let path = text_of(file)?;
        let file = OpenFile {
            handle: self.call(&Request::GuestFileOpen { path })?,
            guest: self,
        };
        Ok(Box::new(move || file.next_chunk()))
    }

    fn read_link(&mut self, link: &Path) -> Result<PathBuf> {
        Ok(path_of(&self.run(r#"readlink "$1""#, &[link], &[])?))
    }

    fn write(&mut self, file: &Path, mode: u32, chunks: Chunks<'_>) -> Result<()> {
        let draft = draft_for(file)?;
        let mode = format!("{mode:o}");
        let written = self.write_through([file, &draft, mode.as_ref()], chunks);
        if written.is_err() {
            self.timeout = self.timeout.min(Duration::from_secs(10));
            let _ = self.run(r#"rm -f "$1""#, &[&draft], &[]);
        }
        written
    }

    fn make_link(&mut self, link: &Path, target: &Path) -> Result<()> {
        let script = [CHECK_REPLACEABLE, MAKE_LINK].concat();
        self.run(&script, &[link, &draft_for(link)?, target], &[])?;
        Ok(())
    }

    fn make_folder(&mut self, folder: &Path) -> Result<bool> {
        Ok(self.run(MAKE_FOLDER, &[folder], &[])? == b"new")
    }

    fn set_mode(&mut self, folder: &Path, mode: u32) -> Result<()> {
        let mode = format!("{mode:o}");
        self.run(r#"chmod "$2" "$1" || true"#, &[folder, mode.as_ref()], &[])?;
        Ok(())
    }
}
