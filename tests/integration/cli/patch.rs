//! `patches/make`, on a made-up source tree. git and patch apply its output, and rustc judges the
//! result.

use crate::rig::{Cmd, Host, Test, repository};

pub fn tests() -> Vec<Test> {
    tests![[Native]
        the_patch_fits_the_tree_that_it_was_made_from,
        the_patch_does_not_compile_in_another_version,
        a_tree_whose_places_are_not_clear_is_refused,
        the_committed_patch_holds_added_lines_only,
    ]
}

const MANIFEST: &str = "tree/cloud-hypervisor/Cargo.toml";
const SOURCE: &str = "tree/cloud-hypervisor/src/main.rs";

const MOCK_MANIFEST: &str = r#"[package]
name = "mock"
version = "54.0.0"

[dev-dependencies]
other = "1"

[dependencies]
parser = { version = "1" }
"#;

/// The source of a made-up VMM, which prints what its parser was given. `HOOK` is a mock of the
/// crate that the patch makes it call.
const MOCK_SOURCE: &str = r#"//! A made-up VMM.
#![allow(dead_code)]

#[derive(Default)]
struct Parser(&'static str);

impl Parser {
    fn after_help(self, help: &'static str) -> Self {
        Self(help)
    }
    fn get_matches(self) -> String {
        "not hooked".into()
    }
    fn get_matches_from(self, arguments: Vec<String>) -> String {
        format!("{} {}", self.0, arguments.join(" "))
    }
}

fn parser(_: u8) -> Parser {
    Parser::default()
}

fn main() {
    let depth = 1;
    // A comment may speak of .get_matches() too.
    let matches = parser(depth).get_matches();
    println!("{matches}");
}

fn elsewhere() {
    let _ = parser(0).get_matches();
}
"#;

const STATEMENT: &str = "    let matches = parser(depth).get_matches();";

const HOOK: &str = r#"
pub const HELP: &str = "our help";
pub struct Error;
impl Error {
    pub fn exit(self) -> ! { std::process::exit(1) }
}
pub fn hook(arguments: std::env::ArgsOs) -> Result<Vec<String>, Error> {
    Ok(vec![format!("hooked {}", arguments.count())])
}
"#;

fn host_with_tree() -> Host {
    let host = Host::idle();
    host.write(MANIFEST, MOCK_MANIFEST);
    host.write(SOURCE, MOCK_SOURCE);
    host
}

fn make(host: &Host) -> Cmd {
    Cmd::new(repository().join("patches/make")).arg(host.path("tree"))
}

/// Compiles the tree as this version, into the program `vmm`.
fn compile(host: &Host, version: &str) -> Cmd {
    host.write("odorobo_ext.rs", HOOK);
    let rustc = |source: &str| {
        Cmd::new("rustc")
            .words("--edition 2024 -D warnings")
            .arg(host.path(source))
    };
    rustc("odorobo_ext.rs")
        .words("--crate-type lib --out-dir")
        .arg(host.work())
        .ok();
    rustc(SOURCE)
        .words("--extern odorobo_ext -L")
        .arg(host.work())
        .arg("-o")
        .arg(host.path("vmm"))
        .env("CARGO_PKG_VERSION", version)
}

#[track_caller]
fn assert_only_adds(patch: &str) {
    let (_, changes) = patch.split_once("\n--- a/").unwrap();
    for line in changes.lines().skip(1) {
        let is_bare_hunk_header = line.starts_with("@@ ") && line.ends_with(" @@");
        assert!(
            line.starts_with('+') || line.starts_with("--- a/") || is_bare_hunk_header,
            "{line:?} in:\n{patch}"
        );
    }
}

fn the_patch_fits_the_tree_that_it_was_made_from() {
    let moved_down = format!("{}{STATEMENT}", "    // One more line.\n".repeat(40));
    let wrapped = "    let matches =\n        parser(depth)\n        .get_matches();";
    for (statement, apply) in [
        (STATEMENT, "git -C tree apply --unidiff-zero"),
        (&moved_down, "patch -d tree -p1 --fuzz=0"),
        (wrapped, "git -C tree apply --unidiff-zero"),
    ] {
        let host = host_with_tree();
        host.edit(SOURCE, STATEMENT, statement);
        let source = host.read(SOURCE);
        let patch = make(&host).ok();
        assert_eq!(host.read(SOURCE), source);
        assert_only_adds(&patch);

        host.command(apply).input(patch).ok();
        assert_has!(host.read(MANIFEST), "\n[dependencies]\nodorobo-ext = \"0.");
        compile(&host, "54.0.0").ok();
        assert_eq!(host.command("./vmm a b").ok(), "our help hooked 3\n");
        assert_has!(make(&host).fails(), "it has the hook already");
    }
}

fn the_patch_does_not_compile_in_another_version() {
    let host = host_with_tree();
    let patch = make(&host).ok();
    host.command("patch -d tree -p1").input(patch).ok();
    assert_has!(
        compile(&host, "55.0.0").run().stderr,
        "this odorobo patch is for 54.0.0"
    );
    assert!(!host.path("vmm").exists());
}

fn a_tree_whose_places_are_not_clear_is_refused() {
    let twice = format!("{STATEMENT}\n{STATEMENT}");
    let in_block = format!("    if depth > 0 {{\n    {STATEMENT}\n    }}");
    let with_attribute = format!("    #[cfg(unix)]\n{STATEMENT}");
    let after_thread = format!("    std::thread::spawn(|| ());\n{STATEMENT}");
    for (file, old, new, expected) in [
        (
            MANIFEST,
            "54.0.0",
            "52.0.0",
            "Cargo.toml:3: this is version",
        ),
        (MANIFEST, "version = \"54", "v = \"", "no line version"),
        (MANIFEST, "[dependencies]", "", "no table [dependencies]"),
        (SOURCE, "fn main", "fn start", "no function main"),
        (SOURCE, "\n", "\r\n", "CRLF"),
        (SOURCE, STATEMENT, "", "no call of get_matches() in main"),
        (SOURCE, STATEMENT, &twice, "at lines 26, 27"),
        (SOURCE, STATEMENT, &in_block, "main.rs:26: this is not of"),
        (SOURCE, STATEMENT, &with_attribute, "an attribute decides"),
        (SOURCE, STATEMENT, &after_thread, "may start a thread"),
    ] {
        let host = host_with_tree();
        host.edit(file, old, new);
        let output = make(&host).exits(1);
        assert_has!(output.stderr, expected, "fix: ");
        assert_eq!(output.stdout, b"");
    }
    assert_has!(make(&Host::idle()).fails(), "name the top folder");
}

fn the_committed_patch_holds_added_lines_only() {
    let patch = repository().join("patches/v53.0-odorobo-hook.patch");
    assert_only_adds(&std::fs::read_to_string(patch).unwrap());
}
