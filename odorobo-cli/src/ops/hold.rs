//! Keeps a guest frozen or paused for as long as a command wants that, and no longer.
//!
//! A separate process, the holder, does both the freezing and the thawing. It releases the guest
//! when its standard input is closed, which the kernel does however the command ends.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;

use odorobo_host::api::Action;
use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_host::sys;
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::VmId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::interrupts;
use super::remark::Remarks;
use crate::guest::freeze::{self, Frozen};
use crate::machine::{HoldNote, Machine, Undo};

/// How long a holder waits for an earlier one, and for the VMM to pause the guest.
const WAIT_SECONDS: u64 = 120;

/// What a holder is to do. It gets this as JSON on its command line.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    id: VmId,
    task: Task,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Task {
    /// Freeze the guest, and let it run.
    Freeze,
    /// Freeze the guest, and then pause it. Unless the freeze is required, it may fail.
    FreezeAndPause { requires_freeze: bool },
    /// The guest is frozen or paused already, and the holder only releases it at the end.
    Release(Undo),
}

/// What the holder answers once it has done its task.
#[derive(Serialize, Deserialize)]
struct TaskDone {
    why_not_frozen: Option<String>,
}

/// A holder, as its command sees it. The guest is released when this is dropped.
pub struct Hold<'a> {
    machine: &'a Machine,
    /// The holder's standard input. Closing it releases the guest.
    lifeline: Option<ChildStdin>,
    answers: BufReader<ChildStdout>,
    /// Why the guest could not be frozen. If the freeze was required, the guest has then not been
    /// paused either.
    pub why_not_frozen: Option<String>,
}

impl<'a> Hold<'a> {
    pub fn begin(machine: &'a Machine, task: Task) -> Result<Self> {
        let orders = Orders {
            id: machine.record.id,
            task,
        };
        let mut command = Command::new(std::env::current_exe().cannot("find this program")?);
        command
            .arg("hold")
            .arg(serde_json::to_string(&orders).cannot("write JSON")?);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = sys::as_orphan(&mut command)
            .spawn()
            .cannot("start a helper")?;
        let lifeline = child.stdin.take();
        let answers = child
            .stdout
            .take()
            .ok_or("it has no output")
            .cannot("start a helper")?;
        child.wait().cannot("start a helper")?;

        let mut hold = Self {
            machine,
            lifeline,
            answers: BufReader::new(answers),
            why_not_frozen: None,
        };
        let Some(report) = hold.next_answer::<TaskDone>() else {
            return Err(
                Error::host("the helper that freezes the guest has been killed").fix("try again"),
            );
        };
        hold.why_not_frozen = report?.why_not_frozen;
        Ok(hold)
    }

    /// Returns once the guest has been resumed and thawed.
    pub fn release(&mut self) -> Result<()> {
        if self.lifeline.take().is_none() {
            return Ok(());
        }
        match self.next_answer() {
            Some(released) => released,
            // The holder has been killed, and its note says what is left to do.
            None => self
                .machine
                .await_release(Deadline::in_seconds(WAIT_SECONDS), &mut |_| {}),
        }
    }

    fn next_answer<T: DeserializeOwned>(&mut self) -> Option<Result<T>> {
        let mut line = String::new();
        self.answers.read_line(&mut line).ok()?;
        let answer: Result<T, Remarks> = serde_json::from_str(&line).ok()?;
        Some(answer.map_err(Remarks::into_error))
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        // The command is failing for another reason, which is the one to report.
        let _ = self.release();
    }
}

/// Runs in the holder's process: does the task, waits for `lifeline` to close, and releases the
/// guest.
pub fn serve(
    orders: &Orders,
    mut lifeline: impl Read,
    mut answers: impl Write,
    env: &Environment,
) -> Result<()> {
    // A signal to all of a service's processes ends the command. The holder must survive it, to
    // release the guest.
    for signal in interrupts::signals() {
        signal_hook::flag::register(signal, Arc::default()).cannot("catch signals")?;
    }
    let machine = Machine::with_id(&Registry::open(&env.dirs()?)?, orders.id)?;
    let note = match machine.lock_hold_note(Deadline::in_seconds(WAIT_SECONDS), &mut |_| {}) {
        Ok(note) => note,
        Err(error) => {
            answer::<TaskDone>(&mut answers, Err(error));
            return Ok(());
        }
    };
    let mut holder = Holder {
        machine: &machine,
        note,
        undo: Undo::default(),
        frozen: None,
    };
    answer(&mut answers, holder.carry_out(orders.task));
    let _ = io::copy(&mut lifeline, &mut io::sink());

    let released = machine.release(holder.undo);
    if released.is_ok() {
        holder.note.clear();
    }
    answer(&mut answers, released);
    Ok(())
}

/// Writes one answer. Errors are ignored, since the holder must go on even if its command is gone.
fn answer<T: Serialize>(answers: &mut impl Write, outcome: Result<T>) {
    let _ = serde_json::to_writer(&mut *answers, &outcome.map_err(Remarks::from));
    let _ = answers.write_all(b"\n");
}

struct Holder<'a> {
    machine: &'a Machine,
    note: HoldNote,
    undo: Undo,
    frozen: Option<Frozen>,
}

impl Holder<'_> {
    fn carry_out(&mut self, task: Task) -> Result<TaskDone> {
        let mut why_not_frozen = None;
        match task {
            Task::Release(undo) => self.note_undo(undo)?,
            Task::Freeze => why_not_frozen = self.freeze()?,
            Task::FreezeAndPause { requires_freeze } => {
                why_not_frozen = self.freeze()?;
                if why_not_frozen.is_none() || !requires_freeze {
                    self.pause()?;
                }
            }
        }
        Ok(TaskDone { why_not_frozen })
    }

    /// Returns why the guest is not frozen, if it is not.
    fn freeze(&mut self) -> Result<Option<String>> {
        let Ok(agent) = self.machine.agent() else {
            return Ok(Some("it has no agent".to_owned()));
        };
        self.note_undo(Undo {
            thaw: true,
            ..self.undo
        })?;
        match freeze::freeze(&agent) {
            Ok(frozen) => {
                self.frozen = Some(frozen);
                Ok(None)
            }
            Err(failure) => {
                self.note_undo(Undo {
                    thaw: failure.may_be_frozen,
                    ..self.undo
                })?;
                Ok(Some(failure.cause.cause().to_owned()))
            }
        }
    }

    fn pause(&mut self) -> Result<()> {
        self.note_undo(Undo {
            resume: true,
            ..self.undo
        })?;
        let api = self.machine.api(Deadline::in_seconds(WAIT_SECONDS))?;
        api.send(Action::Pause)
            .cannot(format_args!("pause {}", self.machine.name()))
    }

    /// Records what it will take to release the guest. This comes before each step, so that another
    /// command can release the guest if the holder is killed.
    fn note_undo(&mut self, undo: Undo) -> Result<()> {
        self.undo = undo;
        self.note.write(undo, self.machine)
    }
}
