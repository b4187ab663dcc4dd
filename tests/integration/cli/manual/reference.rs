//! Generates `docs/command-reference.md` from the help that clap prints for each command.

use std::fs;

use crate::rig::{Host, Test, is_recording, repository};

const RECORD: &str = "ODOROBO_TEST_RECORD=1 cargo test --test integration cli::manual::reference";

const INTRODUCTION: &str = "\
# Command reference

This page lists the arguments and options of every `ch-odorobo` command, exactly as `--help` prints them.
[Commands](commands.md) explains what the commands share: how to name a VM, exit codes, variables and JSON output.
";

pub fn tests() -> Vec<Test> {
    tests![[] the_command_reference_is_fresh]
}

struct Command {
    /// The words that call it, such as `ch-odorobo snapshot create`.
    name: String,
    help: String,
}

fn the_command_reference_is_fresh() {
    let commands = command_and_subcommands(&Host::idle(), "ch-odorobo");
    assert!(commands.len() >= 30, "only {} commands", commands.len());
    let page = render(&commands);
    let path = repository().join("docs/command-reference.md");
    if is_recording() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == page,
        "docs/command-reference.md is stale; run: {RECORD}"
    );
}

/// Hidden commands are left out, because no help lists them.
fn command_and_subcommands(host: &Host, name: &str) -> Vec<Command> {
    let help = host.command(name).arg("--help").ok();
    let mut subcommands = Vec::new();
    if let Some((_, list)) = help.split_once("\nCommands:\n") {
        for line in list.lines().take_while(|line| !line.is_empty()) {
            let word = line.split_whitespace().next().unwrap();
            if word != "help" {
                subcommands.extend(command_and_subcommands(host, &format!("{name} {word}")));
            }
        }
    }
    let name = name.to_owned();
    let mut commands = vec![Command { name, help }];
    commands.extend(subcommands);
    commands
}

fn render(commands: &[Command]) -> String {
    let mut table = "| Command | What it does |\n|---|---|\n".to_owned();
    let mut sections = String::new();
    for Command { name, help } in commands {
        let (summary, details) = help.split_once("\n\n").unwrap();
        let anchor = name.replace(' ', "-");
        table.push_str(&format!("| [`{name}`](#{anchor}) | {summary} |\n"));
        sections.push_str(&format!("\n## `{name}`\n\n{summary}.\n\n```text\n"));
        for line in details.lines() {
            sections.push_str(line.trim_end());
            sections.push('\n');
        }
        sections.push_str("```\n");
    }
    let notice = format!("<!-- This page is generated. To update it, run:\n{RECORD} -->");
    format!("{notice}\n\n{INTRODUCTION}\n{table}{sections}")
}
