//! Follows `docs/tutorial.md`, and compares the output with what the page shows.
//!
//! The test here runs all the commands that need no real guest. `guest::first_job` runs the page
//! from its top to the last command that needs one.

use std::path::Path;

use super::page::Page;
use super::session::{Step, commands_of, steps_of};
use crate::rig::namespaces::{UPLINK, enter_network};
use crate::rig::{Cmd, Host, Test, guests};

/// The page's name for the cloud image that the reader has downloaded.
pub const IMAGE: &str = "debian-13.qcow2";

/// Where the page has the reader save the firmware.
pub const FIRMWARE: &str = ".local/state/odorobo/CLOUDHV.fd";

const GUEST_COMMANDS: [&str; 3] = ["ch-odorobo wait ", "ch-odorobo ssh ", "ch-odorobo exec "];

pub fn tests() -> Vec<Test> {
    tests![
        [Root, Native] the_tutorial_works_as_shown;
        [] the_readme_shows_only_runs_of_the_tutorial;
    ]
}

fn the_tutorial_works_as_shown() {
    let mut host = Host::idle();
    host.command(&format!("qemu-img create -q -f qcow2 {IMAGE} 2G"))
        .ok();
    host.write(FIRMWARE, "The stand-in boots nothing.");
    set_up_as_the_reader(&mut host);

    let mut steps = steps();
    steps.retain(|step| !needs_guest(step));
    assert!(steps.len() >= 25, "only {} steps were found", steps.len());
    for step in &steps {
        step.carry_out(&host);
    }

    // The page ends by cleaning up.
    assert_eq!(host.cli("list --json").json(), serde_json::json!([]));
    let disks = host.command("find . -name *.img -o -name *.qcow2").ok();
    assert_eq!(disks, format!("./{IMAGE}\n"));
}

fn the_readme_shows_only_runs_of_the_tutorial() {
    let mut shown = Vec::new();
    for block in &Page::read("README.md").blocks {
        if block.language == "console" {
            shown.extend(commands_of(block));
        }
    }
    assert!(shown.len() >= 3, "only {} commands were found", shown.len());

    let steps = steps();
    for command in shown {
        let is_same = |step: &Step| match step {
            Step::Run(other) => other.line == command.line && other.output == command.output,
            Step::Write { .. } | Step::Edit { .. } => false,
        };
        assert!(
            steps.iter().any(is_same),
            "the tutorial does not show `{}` with the README's output",
            command.line
        );
    }
}

pub fn steps() -> Vec<Step> {
    steps_of(&Page::read("docs/tutorial.md"))
}

pub fn needs_guest(step: &Step) -> bool {
    let Step::Run(command) = step else {
        return false;
    };
    GUEST_COMMANDS
        .iter()
        .any(|start| command.line.starts_with(start))
}

/// Moves the test into a network of its own, and makes the host that of an ordinary user. She has
/// passt and an SSH key, and has set none of our variables.
pub fn set_up_as_the_reader(host: &mut Host) {
    // The user cannot read the cache, and so gets copies.
    let passt_folder = guests::build("passt");
    copy(&passt_folder.join("passt"), &host.path("bin"));
    copy(&passt_folder.join("passt.d"), &host.path("bin"));
    // ssh finds the home folder in the user database, and not in `HOME`.
    host.script(
        "ssh",
        r#"exec /usr/bin/ssh -i "$HOME/.ssh/id_ed25519" "$@""#,
    );

    enter_network(UPLINK);
    host.become_user();
    host.unset_env("ODOROBO_STATE_DIR");
    host.unset_env("ODOROBO_RUNTIME_DIR");
    host.set_env("XDG_RUNTIME_DIR", host.runtime().to_owned());
    host.set_env("USER", "ada");
    host.ssh_key();
}

pub fn copy(source: &Path, target: &Path) {
    Cmd::new("cp").arg("-a").arg(source).arg(target).ok();
}
