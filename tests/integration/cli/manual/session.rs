//! Turns the code blocks of a page into steps, and carries them out as a reader would.
//!
//! | Block | Step |
//! |---|---|
//! | `console` | Each line that starts with `$ ` is a command, and the lines below it are its output. |
//! | `diff`, with `# FILE: NAME` | An edit of that file. |
//! | Any other, with `# FILE: NAME` | A new file. |
//!
//! In output, `…` stands for any text within a line. A command must succeed, unless the next one is
//! `echo $?`.

use super::page::{Block, Page};
use crate::rig::Host;
use crate::rig::terminal::Terminal;

/// What a command on a terminal is followed by, so that the test knows when it has all the output.
const END_MARK: &str = "[end]";

pub enum Step {
    Write {
        file: String,
        text: String,
    },
    Edit {
        file: String,
        old: String,
        new: String,
    },
    Run(Command),
}

pub struct Command {
    place: String,
    pub line: String,
    pub output: Vec<String>,
    exit_code: i32,
}

/// Every block must be a step, so that a page cannot show a command that is not run.
pub fn steps_of(page: &Page) -> Vec<Step> {
    let mut steps = Vec::new();
    for block in &page.blocks {
        match (block.language.as_str(), &block.file) {
            ("console", None) => steps.extend(commands_of(block).into_iter().map(Step::Run)),
            ("diff", Some(file)) => steps.push(edit_of(file, &block.text)),
            (_, Some(file)) => steps.push(Step::Write {
                file: file.clone(),
                text: block.text.clone(),
            }),
            (_, None) => panic!("{}: this is neither a session nor a file", block.place),
        }
    }
    steps
}

pub fn commands_of(block: &Block) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    let mut lines = block.text.lines();
    while let Some(line) = lines.next() {
        if line == "$ echo $?" {
            commands.last_mut().unwrap().exit_code = lines.next().unwrap().parse().unwrap();
        } else if let Some(line) = line.strip_prefix("$ ") {
            commands.push(Command {
                place: block.place.clone(),
                line: line.to_owned(),
                output: Vec::new(),
                exit_code: 0,
            });
        } else {
            commands.last_mut().unwrap().output.push(line.to_owned());
        }
    }
    commands
}

fn edit_of(file: &str, diff: &str) -> Step {
    let mut old = String::new();
    let mut new = String::new();
    for line in diff.split_inclusive('\n') {
        let (sign, text) = line.split_at(1);
        if sign != "+" {
            old.push_str(text);
        }
        if sign != "-" {
            new.push_str(text);
        }
    }
    let file = file.to_owned();
    Step::Edit { file, old, new }
}

impl Step {
    pub fn carry_out(&self, host: &Host) {
        match self {
            // The file must belong to the host's user, so the test does not write it itself.
            Self::Write { file, text } => {
                host.command("tee").arg(file).input(text.as_str()).ok();
            }
            Self::Edit { file, old, new } => host.edit(file, old, new),
            Self::Run(command) => command.run_and_compare(host),
        }
    }
}

impl Command {
    fn run_and_compare(&self, host: &Host) {
        // The page is written for the user ada, whose user id is 1000.
        let output = self
            .run(host)
            .replace(host.work().to_str().unwrap(), "/home/ada")
            .replace(host.runtime().to_str().unwrap(), "/run/user/1000");
        let mut printed: Vec<String> = output.lines().map(with_single_spaces).collect();
        let mut shown: Vec<String> = Vec::new();
        for line in &self.output {
            shown.push(with_single_spaces(line));
        }
        if self.line.starts_with("ch-odorobo sync") {
            // `sync` works on several VMs at once, and reports each when it is done.
            printed.sort();
            shown.sort();
        }
        let mut pairs = shown.iter().zip(&printed);
        assert!(
            shown.len() == printed.len() && pairs.all(|(pattern, line)| fits(pattern, line)),
            "{}: $ {}\n--- the page shows\n{}\n--- the command printed\n{output}",
            self.place,
            self.line,
            self.output.join("\n")
        );
    }

    /// Runs the command in a shell, and returns both of its output streams as one.
    fn run(&self, host: &Host) -> String {
        let shell = host.command("sh -c");
        if self.line == "ch-odorobo list" {
            // `list` prints other columns to a pipe than to the reader's terminal.
            let script = format!("{} && echo '{END_MARK}'", self.line);
            let terminal = Terminal::run(shell.arg(script));
            terminal.await_text(END_MARK);
            return terminal.screen().split(END_MARK).next().unwrap().to_owned();
        }
        let script = format!("exec 2>&1; {}", self.line);
        shell.arg(script).exits(self.exit_code).text()
    }
}

/// The widths of a table's columns depend on values that differ between runs.
fn with_single_spaces(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fits(pattern: &str, line: &str) -> bool {
    let Some((start, rest_of_pattern)) = pattern.split_once('…') else {
        return pattern == line;
    };
    let Some(rest) = line.strip_prefix(start) else {
        return false;
    };
    (1..=rest.len()).any(|index| {
        rest.get(index..)
            .is_some_and(|end| fits(rest_of_pattern, end))
    })
}
