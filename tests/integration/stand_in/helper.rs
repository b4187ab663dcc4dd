//! The programs that the stand-in starts: QEMU and vhost-device-vsock.

use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A bash script that closes all descriptors but the standard three, and then runs its arguments.
const CLOSE_AND_EXEC: &str = r#"
for path in /proc/self/fd/*; do
    fd=${path##*/}
    ((fd > 2)) && exec {fd}>&-
done
exec "$0" "$@"
"#;

/// A process that is killed when dropped.
pub struct Helper(Child);

impl Helper {
    /// A command for a program that dies with the stand-in.
    ///
    /// The program inherits none of the stand-in's descriptors. One of those holds the lock that
    /// marks the VM as running, which must end with the stand-in.
    pub fn command(program: &str) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]);
        command.args(["bash", "-c", CLOSE_AND_EXEC, program]);
        command
    }

    pub fn spawn(mut command: Command) -> Result<Self> {
        Ok(Self(command.spawn()?))
    }

    /// Returns once all of the program's threads have stopped, or it has ended.
    pub fn suspend(&self) -> Result<()> {
        let pid = Pid::from_child(&self.0);
        kill_process(pid, Signal::STOP)?;
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), options)?;
        Ok(())
    }

    pub fn resume(&self) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), Signal::CONT)?)
    }

    /// How the program has ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.0.try_wait()?)
    }

    /// Pauses before the caller checks again whether the program is ready. Fails if the program has
    /// ended.
    pub fn wait_a_moment(&mut self) -> Result<()> {
        if let Some(status) = self.exit_status()? {
            return Err(format!("a helper program ended with {status}").into());
        }
        std::thread::sleep(POLL_INTERVAL);
        Ok(())
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}
