//! Tells our own flags from the VMM's on a command line, and decides what it asks for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use odorobo_model::config::{VmConfig, is_own_flag, query_in};
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::plan::{Incoming, StartOptions};

use crate::env::Environment;
use crate::identity::Adopt;

/// What a command line asks for.
#[derive(Debug)]
pub enum Dispatch {
    /// The command line does not launch a manifest. The VMM is to run with these arguments.
    PassThrough(Vec<OsString>),
    /// It starts the VM of a manifest.
    Launch(Box<Request>),
}

/// Decides what the arguments after the program's name ask for.
///
/// Arguments without an `--odorobo-*` flag pass through unchanged. If such a flag comes with
/// `--help` or `--version`, only the `--help` or `--version` passes through.
pub fn dispatch(arguments: Vec<OsString>, env: &Environment) -> Result<Dispatch> {
    if !arguments.iter().any(|argument| is_own_flag(argument)) {
        return Ok(Dispatch::PassThrough(arguments));
    }
    if let Some(query) = query_in(&arguments) {
        return Ok(Dispatch::PassThrough(vec![query.into()]));
    }
    let request = Request::parse(arguments, env)?;
    Ok(Dispatch::Launch(Box::new(request)))
}

/// A command line that starts a VM.
#[derive(Debug)]
pub struct Request {
    /// The manifest's path, or `-` for standard input.
    pub manifest: PathBuf,
    /// The other flags on the command line.
    pub options: StartOptions,
    /// Set by `--odorobo-adopt`.
    pub adopt: Adopt,
}

impl Request {
    /// Parses the arguments that follow the program's name.
    pub fn parse(arguments: Vec<OsString>, env: &Environment) -> Result<Self> {
        let flags = Flags::sort(into_text(arguments)?)?;
        let manifest = match flags.manifests.as_slice() {
            [path] if !path.is_empty() => PathBuf::from(path),
            _ => {
                return Err(
                    Error::usage("one manifest is needed").fix("give --odorobo-manifest FILE once")
                );
            }
        };
        // With no flags whose paths must be resolved, a deleted current folder does not matter.
        let folder = if flags.stock_words.is_empty() {
            Path::new("")
        } else {
            env.current_folder()?
        };
        Ok(Self {
            manifest,
            options: flags.start_options(folder)?,
            adopt: flags.adopt,
        })
    }
}

/// The words of a command line, sorted into our own flags and the VMM's.
#[derive(Default)]
pub struct Flags {
    /// The value of each `--odorobo-manifest`.
    pub manifests: Vec<String>,
    /// Set by `--odorobo-adopt`.
    pub adopt: Adopt,
    incoming: Option<Incoming>,
    stock_words: Vec<String>,
}

impl Flags {
    /// Fails for a flag of ours that is misspelt or has a wrong value.
    pub fn sort(words: Vec<String>) -> Result<Self> {
        let mut flags = Self::default();
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            if !is_own_flag(word.as_ref()) {
                flags.stock_words.push(word);
                continue;
            }
            if word == "--odorobo-adopt" {
                flags.adopt = Adopt::Yes;
                continue;
            }
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (
                    word.as_str(),
                    words.next_if(|next| next == "-" || !next.starts_with('-')),
                ),
            };
            match name {
                "--odorobo-manifest" => flags.manifests.push(value.unwrap_or_default()),
                "--odorobo-incoming" => flags.incoming = Some(parse_incoming(value)?),
                "--odorobo-adopt" => {
                    return Err(Error::usage("--odorobo-adopt takes no value").fix("remove it"));
                }
                _ => {
                    let fix = "ours are --odorobo-manifest FILE, --odorobo-incoming[=CID] \
                        and --odorobo-adopt";
                    return Err(Error::usage(format!("{name} is not a flag")).fix(fix));
                }
            }
        }
        Ok(flags)
    }

    /// Parses the VMM's flags. Their relative paths start at `folder`.
    pub fn start_options(&self, folder: &Path) -> Result<StartOptions> {
        Ok(StartOptions {
            stock_flags: VmConfig::from_arguments(&self.stock_words, folder)?,
            incoming: self.incoming,
        })
    }
}

fn into_text(arguments: Vec<OsString>) -> Result<Vec<String>> {
    let mut words = Vec::new();
    for argument in arguments {
        match argument.into_string() {
            Ok(word) => words.push(word),
            Err(argument) => {
                return Err(Error::usage(format!(
                    "the argument {} is not UTF-8",
                    argument.display()
                )));
            }
        }
    }
    Ok(words)
}

fn parse_incoming(value: Option<String>) -> Result<Incoming> {
    let Some(text) = value else {
        return Ok(Incoming { cid: None });
    };
    match text.parse() {
        Ok(cid) => Ok(Incoming { cid: Some(cid) }),
        Err(_) => Err(Error::usage(
            "--odorobo-incoming takes a CID from 3 to 4294967294",
        )),
    }
}
