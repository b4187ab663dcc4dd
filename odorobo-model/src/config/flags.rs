//! Stock flags: how each is parsed, and how one list of them extends another.
//!
//! A flag that is not known here passes through as it is, for a newer VMM to judge.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use super::options::Options;
use crate::diagnostic::{Error, Result};
use crate::text::closest;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Switch,
    Text,
    Path,
    /// One set of options, which a later one replaces.
    Single,
    /// One set of options, which a later one extends.
    Merged,
    /// Any number of sets of options.
    Repeated,
    Unknown,
}

const FORMS: [(Form, &str); 6] = [
    (
        Form::Switch,
        "--dbus-system-bus --landlock --no-shutdown --pvmemcontrol --pvpanic --watchdog",
    ),
    (
        Form::Text,
        "--cmdline --dbus-object-path --dbus-service-name --host-data --log-format --seccomp",
    ),
    (
        Form::Path,
        "--firmware --igvm --initramfs --kernel --log-file",
    ),
    (
        Form::Single,
        "--api-socket --balloon --console --debug-console --event-monitor --gdb --ivshmem --restore --rng --serial --tpm --vsock",
    ),
    (Form::Merged, "--cpus --memory --platform"),
    (
        Form::Repeated,
        "--device --disk --fs --generic-vhost-user --landlock-rules --memory-zone --net --numa --pci-segment --pmem \
         --rate-limit-group --user-device --vdpa",
    ),
];

/// Flags that configure the VMM's process. All others describe the VM.
const PROCESS_FLAGS: [&str; 8] = [
    "--api-socket",
    "--event-monitor",
    "--gdb",
    "--log-file",
    "--log-format",
    "--no-shutdown",
    "--restore",
    "--seccomp",
];

const PATH_KEYS: [&str; 4] = ["path", "file", "socket", "src"];

fn form(name: &str) -> Form {
    let known = FORMS
        .iter()
        .find(|(_, names)| names.split_ascii_whitespace().any(|known| known == name));
    known.map_or(Form::Unknown, |(form, _)| *form)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// None, for a switch.
    Words(Vec<String>),
    Options(Options),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    pub name: String,
    pub argument: Argument,
}

impl Flag {
    pub fn configures_process(&self) -> bool {
        PROCESS_FLAGS.contains(&&*self.name)
            || self.name.starts_with("--dbus-")
            || self.name.starts_with("-v")
    }

    pub fn options(&self) -> Option<&Options> {
        match &self.argument {
            Argument::Options(options) => Some(options),
            Argument::Words(_) => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.argument {
            Argument::Words(words) => words.first().map(String::as_str),
            Argument::Options(_) => None,
        }
    }

    /// The descriptors that the flag expects the process to have been given.
    pub fn descriptors(&self) -> Vec<RawFd> {
        let options = self.options().cloned().unwrap_or_default();
        let lists = options
            .list("net_fds")
            .into_iter()
            .filter_map(|item| Some(item.split_once('@')?.1.to_owned()));
        let paths = PATH_KEYS
            .iter()
            .filter_map(|key| options.get(key))
            .chain(self.text().map(str::to_owned));
        let in_path = |path: String| {
            ["/proc/self/fd/", "/dev/fd/"]
                .iter()
                .find_map(|start| path.strip_prefix(start))
                .map(str::to_owned)
        };
        let written = ["fd", "iommufd_fd"]
            .iter()
            .filter_map(|key| options.get(key))
            .chain(lists)
            .chain(paths.filter_map(in_path));
        let numbers = |text: String| {
            text.split(|c: char| !c.is_ascii_digit())
                .flat_map(str::parse)
                .collect::<Vec<_>>()
        };
        written.flat_map(numbers).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub Vec<Flag>);

fn absolute(folder: &Path, path: &str) -> String {
    folder
        .join(path)
        .components()
        .collect::<PathBuf>()
        .display()
        .to_string()
}

fn parse_options(name: &str, value: &str, folder: &Path) -> Result<Options> {
    let bare_path =
        name == "--api-socket" && !value.starts_with("path=") && !value.starts_with("fd=");
    let mut options = if bare_path {
        Options::default().with("path", value)
    } else {
        Options::parse(value)?
    };
    if options.keys().next().is_none() {
        return Err(Error::invalid("it is empty"));
    }
    for key in PATH_KEYS {
        if let Some(path) = options.get(key).filter(|path| !path.starts_with('/')) {
            options.set(key, absolute(folder, &path));
        }
    }
    Ok(options)
}

impl Flags {
    /// Parses words, with relative paths starting at `folder`.
    pub fn parse(words: &[String], folder: &Path) -> Result<Self> {
        let mut flags = Self::default();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let (name, joined) = word
                .split_once('=')
                .map_or((&**word, None), |(name, value)| (name, Some(value)));
            let mut values = Vec::from_iter(joined);
            while let Some(value) = words.next_if(|next| joined.is_none() && !next.starts_with('-'))
            {
                values.push(value);
            }
            flags.parse_flag(name, &values, folder)?;
        }
        Ok(flags)
    }

    fn parse_flag(&mut self, name: &str, values: &[&str], folder: &Path) -> Result<()> {
        let wrong = |cause: &str, fix: &str| Err(Error::usage(format!("{name} {cause}")).fix(fix));
        let known = || {
            FORMS
                .iter()
                .flat_map(|(_, names)| names.split_ascii_whitespace())
        };
        match (form(name), values) {
            _ if !name.starts_with('-') || name == "--" => {
                return wrong("is not a flag", "stock flags start with --");
            }
            _ if name.contains(char::is_whitespace) => {
                return wrong("is several words", "give a flag and its value apart");
            }
            _ if name.starts_with("--odorobo-") || query_in(&[name.into()]).is_some() => {
                return wrong("has no place among a VM's stock flags", "remove it");
            }
            (Form::Unknown, _) => {
                if let Some(near) =
                    closest(name, known()).filter(|_| name != "--rtc" && !name.starts_with("-v"))
                {
                    return wrong(
                        "is not a flag of the VMM's",
                        &format!("did you mean {near}?"),
                    );
                }
                self.push(
                    name,
                    Argument::Words(values.iter().map(ToString::to_string).collect()),
                );
            }
            (Form::Switch, []) => self.push(name, Argument::Words(Vec::new())),
            (Form::Switch, _) => return wrong("takes no value", "remove the value"),
            (_, [] | [""]) => return wrong("needs a value", "see `cloud-hypervisor --help`"),
            (Form::Text, [text]) => self.push_text(name, text),
            (Form::Path, [path]) => self.push_text(name, &absolute(folder, path)),
            (Form::Single | Form::Merged, [_]) | (Form::Repeated, _) => {
                for value in values {
                    match parse_options(name, value, folder) {
                        Ok(options) => self.push_options(name, options),
                        Err(error) => {
                            return wrong(
                                &format!("is malformed: {}", error.cause()),
                                "quote with \", and double a \" within",
                            );
                        }
                    }
                }
            }
            _ => return wrong("takes one value", "put a value with spaces in quotes"),
        }
        Ok(())
    }

    /// Adds a flag by its own rule: beside others of its name, merged into one, or in its place.
    fn push(&mut self, name: &str, argument: Argument) {
        let earlier = self
            .0
            .iter_mut()
            .find(|flag| flag.name == name)
            .map(|flag| &mut flag.argument);
        match (form(name), earlier, argument) {
            (Form::Merged, Some(Argument::Options(earlier)), Argument::Options(later)) => {
                earlier.merge(&later)
            }
            (Form::Repeated | Form::Unknown, _, argument) | (_, None, argument) => {
                self.0.push(Flag {
                    name: name.to_owned(),
                    argument,
                });
            }
            (_, Some(earlier), argument) => *earlier = argument,
        }
    }

    pub fn push_text(&mut self, name: &str, text: &str) {
        self.push(name, Argument::Words(vec![text.to_owned()]));
    }

    pub fn push_options(&mut self, name: &str, options: Options) {
        self.push(name, Argument::Options(options));
    }

    /// Lays `later` over these flags. A kernel replaces firmware, and firmware a kernel.
    pub fn extend(&mut self, later: &Self) {
        let replaced: &[_] = match (
            later.has("--kernel"),
            later.has("--firmware") || later.has("--igvm"),
        ) {
            (_, true) => &["--firmware", "--kernel", "--initramfs", "--cmdline"],
            (true, _) => &["--firmware"],
            _ => &[],
        };
        self.0.retain(|flag| !replaced.contains(&&*flag.name));
        later
            .0
            .iter()
            .for_each(|flag| self.push(&flag.name, flag.argument.clone()));
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|flag| flag.name == name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|flag| flag.name == name)?.text()
    }

    /// The options of every flag of this name.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Options> {
        self.0
            .iter()
            .filter(move |flag| flag.name == name)
            .filter_map(Flag::options)
    }

    pub fn option(&self, name: &str, key: &str) -> Option<String> {
        self.all(name).next()?.get(key)
    }

    pub fn words(&self) -> Vec<String> {
        let words = |Flag { name, argument }: &Flag| {
            let values = match argument {
                Argument::Options(options) => vec![options.to_string()],
                Argument::Words(words) => words.clone(),
            };
            match &values[..] {
                // Apart, a value that starts with a dash would be read as a flag.
                [text] if name == "--cmdline" || text.starts_with('-') => {
                    vec![format!("{name}={text}")]
                }
                _ => [vec![name.clone()], values].concat(),
            }
        };
        self.0.iter().flat_map(words).collect()
    }
}

/// The flag among `arguments` that asks about the VMM, and so starts no VM.
pub fn query_in(arguments: &[OsString]) -> Option<&'static str> {
    ["--help", "-h", "--version", "-V"]
        .into_iter()
        .find(|flag| arguments.iter().any(|argument| argument == flag))
}
