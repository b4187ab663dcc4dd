//! Reads the two arguments of `cp`, one of which is `VM:PATH`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Error, Result};

/// The agent runs as root, so a relative path starts where it does for `scp root@HOST:PATH`.
const GUEST_HOME: &str = "/root";

#[derive(Debug, PartialEq, Eq)]
pub struct Endpoints<'a> {
    /// A name, an id or a manifest's path.
    pub vm: &'a str,
    pub is_to_guest: bool,
    pub source: PathBuf,
    pub target: PathBuf,
}

impl<'a> Endpoints<'a> {
    pub fn parse(source: &'a OsStr, target: &'a OsStr) -> Result<Self> {
        if source.is_empty() || target.is_empty() {
            return Err(Error::usage("a path is empty").fix("write . for the current folder"));
        }
        for path in [source, target] {
            if names_stream(path.as_ref()) {
                let message = format!("{} is a stream, and cp copies files", path.display());
                return Err(Error::usage(message).fix(
                    "use `ch-odorobo exec VM cat PATH`, or `ch-odorobo exec VM --stdin tee PATH`",
                ));
            }
        }
        match (in_guest(source), in_guest(target)) {
            (None, Some((vm, path))) => Ok(Self {
                vm,
                is_to_guest: true,
                source: source.into(),
                target: path,
            }),
            (Some((vm, path)), None) => Ok(Self {
                vm,
                is_to_guest: false,
                source: path,
                target: target.into(),
            }),
            (None, None) => Err(Error::usage("neither path is in a guest")
                .fix("write one as VM:PATH, such as web01:/etc/hosts")),
            (Some(_), Some(_)) => Err(Error::usage("both paths are in a guest")
                .fix("copy by way of this host; write ./ before a file here that has a colon")),
        }
    }
}

/// Whether the path stands for an open descriptor. Such a path may lead to a regular file, which a
/// copy would then replace while its writer has it open.
fn names_stream(path: &Path) -> bool {
    let streams = [
        "/dev/stdin",
        "/dev/stdout",
        "/dev/stderr",
        "/dev/fd",
        "/proc/self/fd",
    ];
    path == Path::new("-") || streams.iter().any(|stream| path.starts_with(stream))
}

/// Splits `VM:PATH`. As for scp, a colon after a slash is part of a local file's name, unless the
/// text before the colon is the path of a manifest.
fn in_guest(argument: &OsStr) -> Option<(&str, PathBuf)> {
    let bytes = argument.as_bytes();
    let colon = bytes.iter().position(|byte| *byte == b':')?;
    let vm = str::from_utf8(&bytes[..colon]).ok()?;
    let is_manifest = [".yaml", ".yml", ".json"]
        .iter()
        .any(|ending| vm.ends_with(ending))
        && Path::new(vm).is_file();
    if vm.is_empty() || (vm.contains('/') && !is_manifest) {
        return None;
    }
    let path = match &bytes[colon + 1..] {
        b"~" => b"",
        path => path.strip_prefix(b"~/").unwrap_or(path),
    };
    Some((vm, Path::new(GUEST_HOME).join(OsStr::from_bytes(path))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_before_any_slash_names_a_vm() {
        for (argument, expected) in [
            ("vm:/etc/a:b", Some("/etc/a:b")),
            ("vm:", Some("/root/")),
            ("vm:~", Some("/root/")),
            ("vm:~/a", Some("/root/a")),
            ("vm:a/.", Some("/root/a/.")),
            ("./vm:a", None),
            ("folder/absent.yaml:a", None),
            (":a", None),
            ("a", None),
        ] {
            let found = in_guest(argument.as_ref());
            let found = found
                .as_ref()
                .map(|(vm, path)| (*vm, path.to_str().unwrap()));
            assert_eq!(found, expected.map(|path| ("vm", path)), "{argument}");
        }
    }
}
