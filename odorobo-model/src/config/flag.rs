//! The grammar of the VMM's command line: which flags it has, and what values each one takes.
//!
//! A flag that is not known here passes through as it is, for a newer VMM to judge.

use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use super::options::Options;
use crate::diagnostic::{Error, Result};
use crate::text::closest;

/// What follows a flag, and what a second use of it does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// No value.
    Switch,
    /// One word, which a later one replaces.
    Text,
    /// One path, which a later one replaces.
    Path,
    /// One set of options.
    Single,
    /// Any number of sets of options, one for each device.
    Repeated,
}

const FORMS: [(Form, &[&str]); 5] = [
    (
        Form::Switch,
        &[
            "--dbus-system-bus",
            "--landlock",
            "--no-shutdown",
            "--pvmemcontrol",
            "--pvpanic",
            "--watchdog",
        ],
    ),
    (
        Form::Text,
        &[
            "--cmdline",
            "--dbus-object-path",
            "--dbus-service-name",
            "--host-data",
            "--log-format",
            "--seccomp",
        ],
    ),
    (
        Form::Path,
        &[
            "--firmware",
            "--igvm",
            "--initramfs",
            "--kernel",
            "--log-file",
        ],
    ),
    (
        Form::Single,
        &[
            "--api-socket",
            "--balloon",
            "--console",
            "--debug-console",
            "--event-monitor",
            "--gdb",
            "--ivshmem",
            "--restore",
            "--rng",
            "--serial",
            "--tpm",
            "--vsock",
            "--cpus",
            "--memory",
            "--platform",
        ],
    ),
    (
        Form::Repeated,
        &[
            "--device",
            "--disk",
            "--fs",
            "--generic-vhost-user",
            "--landlock-rules",
            "--memory-zone",
            "--net",
            "--numa",
            "--pci-segment",
            "--pmem",
            "--rate-limit-group",
            "--user-device",
            "--vdpa",
        ],
    ),
];

/// The flags that configure the VMM's process, beside `-v` and `--dbus-*`. All others describe the
/// VM.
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

/// The flags that each add a PCI device. `--console` does too, unless it is off.
const PCI_DEVICE_FLAGS: [&str; 12] = [
    "--balloon",
    "--device",
    "--disk",
    "--fs",
    "--generic-vhost-user",
    "--net",
    "--pmem",
    "--pvpanic",
    "--user-device",
    "--vdpa",
    "--vsock",
    "--watchdog",
];

/// The flags that ask about the VMM, and so start no VM.
const QUERIES: [&str; 4] = ["--help", "-h", "--version", "-V"];

/// The options whose value is a path, in whichever flag they stand.
const PATH_KEYS: [&str; 4] = ["path", "file", "socket", "src"];

/// Whether an argument is one of our `--odorobo-*` flags.
pub fn is_own_flag(argument: &OsStr) -> bool {
    argument.as_encoded_bytes().starts_with(b"--odorobo-")
}

/// The flag among `arguments` that asks for the VMM's help or version.
pub fn query_in(arguments: &[OsString]) -> Option<&'static str> {
    QUERIES
        .into_iter()
        .find(|query| arguments.iter().any(|argument| argument == query))
}

fn form_of(name: &str) -> Option<Form> {
    let (form, _) = FORMS.iter().find(|(_, names)| names.contains(&name))?;
    Some(*form)
}

/// One use of a stock flag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Flag {
    pub name: String,
    pub value: FlagValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum FlagValue {
    /// No word for a switch, one for a text or a path, and any number for an unknown flag.
    Words(Vec<String>),
    Options(Options),
}

impl Flag {
    pub fn with_words(name: &str, words: &[&str]) -> Self {
        let words = words.iter().map(ToString::to_string).collect();
        Self {
            name: name.to_owned(),
            value: FlagValue::Words(words),
        }
    }

    pub fn with_options(name: &str, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            value: FlagValue::Options(options),
        }
    }

    /// Whether a second use of this flag adds to the first, instead of replacing it.
    pub fn repeats(&self) -> bool {
        matches!(form_of(&self.name), None | Some(Form::Repeated))
    }

    pub fn configures_process(&self) -> bool {
        let name = self.name.as_str();
        PROCESS_FLAGS.contains(&name) || name.starts_with("--dbus-") || name.starts_with("-v")
    }

    pub fn options(&self) -> Option<&Options> {
        match &self.value {
            FlagValue::Options(options) => Some(options),
            FlagValue::Words(_) => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            FlagValue::Words(words) => words.first().map(String::as_str),
            FlagValue::Options(_) => None,
        }
    }

    /// The flag as words of a command line.
    pub fn into_words(self) -> Vec<String> {
        let mut words = match self.value {
            FlagValue::Options(options) => vec![options.to_string()],
            FlagValue::Words(words) => words,
        };
        // As a word of its own, a value that starts with a dash would be read as a flag.
        if let [value] = words.as_slice()
            && (self.name == "--cmdline" || value.starts_with('-'))
        {
            return vec![format!("{}={value}", self.name)];
        }
        words.insert(0, self.name);
        words
    }

    /// Whether the flag adds a device to the first PCI segment.
    pub fn is_on_first_segment(&self) -> bool {
        let options = self.options();
        let is_device = if self.name == "--console" {
            !options.is_some_and(|options| options.has("off"))
        } else {
            PCI_DEVICE_FLAGS.contains(&self.name.as_str())
        };
        let segment = options.and_then(|options| options.get("pci_segment"));
        is_device && segment.is_none_or(|segment| segment == "0")
    }

    /// The name of a required option that the flag lacks.
    pub fn missing_option(&self) -> Option<&'static str> {
        let options = self.options()?;
        let required: &[&str] = match self.name.as_str() {
            "--disk" if !options.has("socket") => &["path"],
            "--fs" => &["tag", "socket"],
            _ => &[],
        };
        required.iter().copied().find(|key| !options.has(key))
    }

    /// The descriptors that the flag expects the process to have inherited.
    pub fn descriptors(&self) -> Vec<RawFd> {
        let mut descriptors = Vec::new();
        let mut paths = Vec::new();
        if let Some(options) = self.options() {
            for key in ["fd", "iommufd_fd"] {
                descriptors.extend(numbers_in(&options.get(key).unwrap_or_default()));
            }
            // Each item has the form `id@[3,4]`.
            for item in options.list("net_fds") {
                if let Some((_id, numbers)) = item.split_once('@') {
                    descriptors.extend(numbers_in(numbers));
                }
            }
            paths.extend(PATH_KEYS.iter().filter_map(|key| options.get(key)));
        }
        if let Some(text) = self.text() {
            paths.push(text.to_owned());
        }
        for path in paths {
            if let Some(number) = path
                .strip_prefix("/proc/self/fd/")
                .or(path.strip_prefix("/dev/fd/"))
            {
                descriptors.extend(numbers_in(number));
            }
        }
        descriptors
    }
}

fn numbers_in(text: &str) -> Vec<RawFd> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

/// Parses the words of a command line. Relative paths start at `folder`.
pub(super) fn parse_all(words: &[String], folder: &Path) -> Result<Vec<Flag>> {
    let mut flags = Vec::new();
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        // A flag written with `=` has that one value, as it has for the VMM.
        if let Some((name, value)) = word.split_once('=') {
            flags.extend(parse_one(name, &[value], folder)?);
            continue;
        }
        let mut values = Vec::new();
        while let Some(value) = words.next_if(|next| !next.starts_with('-')) {
            values.push(value.as_str());
        }
        flags.extend(parse_one(word, &values, folder)?);
    }
    Ok(flags)
}

fn wrong_use(name: &str, cause: &str, fix: &str) -> Error {
    Error::usage(format!("{name} {cause}")).fix(fix)
}

/// Parses one flag and its values. `--disk a b` gives a [`Flag`] for each disk.
fn parse_one(name: &str, values: &[&str], folder: &Path) -> Result<Vec<Flag>> {
    check_name(name)?;
    let Some(form) = form_of(name) else {
        check_spelling(name)?;
        return Ok(vec![Flag::with_words(name, values)]);
    };
    match (form, values) {
        (Form::Switch, []) => Ok(vec![Flag::with_words(name, &[])]),
        (Form::Switch, _) => Err(wrong_use(name, "takes no value", "remove the value")),
        (_, [] | [""]) => Err(wrong_use(
            name,
            "needs a value",
            "see `cloud-hypervisor --help`",
        )),
        (Form::Text, [text]) => Ok(vec![Flag::with_words(name, &[text])]),
        (Form::Path, [path]) => Ok(vec![Flag::with_words(name, &[&absolute(folder, path)])]),
        (Form::Single, [_]) | (Form::Repeated, _) => {
            let mut flags = Vec::new();
            for value in values {
                let options = parse_options(name, value, folder).map_err(|error| {
                    let cause = format!("is malformed: {}", error.cause());
                    wrong_use(name, &cause, "quote with \", and double a \" within")
                })?;
                flags.push(Flag::with_options(name, options));
            }
            Ok(flags)
        }
        _ => Err(wrong_use(
            name,
            "takes one value",
            "put a value with spaces in quotes",
        )),
    }
}

fn check_name(name: &str) -> Result<()> {
    if !name.starts_with('-') || name == "--" {
        return Err(wrong_use(
            name,
            "is not a flag",
            "stock flags start with --",
        ));
    }
    if name.contains(char::is_whitespace) {
        return Err(wrong_use(
            name,
            "is several words",
            "give a flag and its value apart",
        ));
    }
    if is_own_flag(name.as_ref()) || QUERIES.contains(&name) {
        return Err(wrong_use(
            name,
            "has no place among a VM's stock flags",
            "remove it",
        ));
    }
    Ok(())
}

/// Refuses an unknown flag that looks like a misspelling of a known one.
fn check_spelling(name: &str) -> Result<()> {
    // These are real flags that have no entry in `FORMS`.
    if name == "--rtc" || name.starts_with("-v") {
        return Ok(());
    }
    let known = FORMS.iter().flat_map(|(_, names)| names.iter().copied());
    match closest(name, known) {
        Some(near) => Err(wrong_use(
            name,
            "is not a flag of the VMM's",
            &format!("did you mean {near}?"),
        )),
        None => Ok(()),
    }
}

fn parse_options(name: &str, value: &str, folder: &Path) -> Result<Options> {
    let mut options = Options::default();
    // This flag alone also takes a bare path.
    if name == "--api-socket" && !value.starts_with("path=") && !value.starts_with("fd=") {
        options.set("path", value);
    } else {
        options = Options::parse(value)?;
    }
    if options.is_empty() {
        return Err(Error::invalid("it is empty"));
    }
    for key in PATH_KEYS {
        if let Some(path) = options.get(key)
            && !path.starts_with('/')
        {
            options.set(key, &absolute(folder, &path));
        }
    }
    Ok(options)
}

fn absolute(folder: &Path, path: &str) -> String {
    let path: PathBuf = folder.join(path).components().collect();
    path.display().to_string()
}
