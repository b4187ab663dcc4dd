//! Our own flags, told apart from the VMM's on a command line.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use odorobo_model::config::{Flags, query_in};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::Request;

use crate::sys;

pub fn is_own_flag(argument: &OsStr) -> bool {
    argument.as_encoded_bytes().starts_with(b"--odorobo-")
}

/// Parses the arguments that follow the program's name.
pub fn parse_request(arguments: impl IntoIterator<Item = OsString>) -> Result<Request> {
    let text = |argument: OsString| {
        argument.into_string().map_err(|argument| {
            Error::usage(format!("the argument {} is not UTF-8", argument.display()))
        })
    };
    let mut words = arguments
        .into_iter()
        .map(text)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .peekable();
    let (mut manifests, mut incoming, mut stock) = (Vec::new(), None, Vec::new());
    while let Some(word) = words.next() {
        let (name, joined) = word
            .split_once('=')
            .map_or((&*word, None), |(name, value)| {
                (name, Some(value.to_owned()))
            });
        let value =
            || joined.or_else(|| words.next_if(|next| next == "-" || !next.starts_with('-')));
        match name {
            "--odorobo-manifest" => manifests.push(value().unwrap_or_default()),
            "--odorobo-incoming" => {
                let not_a_cid =
                    |_| Error::usage("--odorobo-incoming takes a CID from 3 to 4294967294");
                incoming = Some(
                    value()
                        .map(|cid| cid.parse())
                        .transpose()
                        .map_err(not_a_cid)?,
                );
            }
            _ if is_own_flag(name.as_ref()) => {
                let error = Error::usage(format!("{name} is not a flag"));
                return Err(
                    error.fix("ours are --odorobo-manifest FILE and --odorobo-incoming[=CID]")
                );
            }
            _ => stock.push(word),
        }
    }
    let manifest = match &manifests[..] {
        [path] if !path.is_empty() => path.into(),
        _ => {
            return Err(
                Error::usage("one manifest is needed").fix("give --odorobo-manifest FILE once")
            );
        }
    };
    // With no flags to resolve, a deleted working folder does not matter.
    let folder = if stock.is_empty() {
        PathBuf::new()
    } else {
        std::env::current_dir().cannot("find the current folder")?
    };
    Ok(Request {
        manifest,
        incoming,
        flags: Flags::parse(&stock, &folder)?,
    })
}

/// Checked before we open anything that stays open, or a wrong number would name a file of ours.
pub fn check_descriptors(flags: &Flags) -> Result<()> {
    for flag in &flags.0 {
        if let Some(closed) = flag
            .descriptors()
            .into_iter()
            .find(|descriptor| !sys::is_open(*descriptor))
        {
            let error = Error::host(format!(
                "{} names descriptor {closed}, which is not open",
                flag.name
            ));
            return Err(
                error.fix("open it in the program that starts the VMM, without close-on-exec")
            );
        }
    }
    Ok(())
}

/// What a command line asks for.
pub enum Dispatch {
    /// It has none of our flags, so the VMM takes it as it is.
    Stock(Vec<OsString>),
    /// It has our flags beside this one, which asks about the VMM and starts no VM.
    Query(&'static str),
    /// It starts the VM of a manifest.
    Launch(Request),
}

/// Decides what the arguments after the program's name ask for.
pub fn dispatch(arguments: Vec<OsString>) -> Result<Dispatch> {
    if !arguments.iter().any(|argument| is_own_flag(argument)) {
        return Ok(Dispatch::Stock(arguments));
    }
    match query_in(&arguments) {
        Some(flag) => Ok(Dispatch::Query(flag)),
        None => parse_request(arguments).map(Dispatch::Launch),
    }
}
