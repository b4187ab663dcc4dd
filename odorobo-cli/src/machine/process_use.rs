//! Reads a process's CPU time, memory use and age from `/proc`.

use std::fs;
use std::time::Duration;

// The numbers of fields in `/proc/PID/stat`, which proc_pid_stat(5) counts from 1.
const FIRST_FIELD_AFTER_NAME: usize = 3;
const USER_TIME: usize = 14;
const SYSTEM_TIME: usize = 15;
const START_TIME: usize = 22;

pub struct ProcessUse {
    /// The CPU time of all its threads, whether they ran guest code or host code.
    pub cpu_time: Duration,
    /// The memory that it has touched, and that is not swapped out.
    pub resident_bytes: u64,
    pub age: Duration,
}

impl ProcessUse {
    /// Returns `None` for a process that has ended, or that is hidden from this user.
    pub fn of(pid: u32) -> Option<Self> {
        let read = |path: String| Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned());
        let stat = read(format!("/proc/{pid}/stat"))?;
        let status = read(format!("/proc/{pid}/status"))?;
        let uptime = read("/proc/uptime".to_owned())?;

        // The process's name is in brackets, and may itself contain spaces and brackets.
        let after_name: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let time = |number: usize| {
            let ticks: u64 = after_name
                .get(number - FIRST_FIELD_AFTER_NAME)?
                .parse()
                .ok()?;
            let per_second = u32::try_from(rustix::param::clock_ticks_per_second()).ok()?;
            Duration::from_secs(ticks).checked_div(per_second)
        };
        let bytes = |key: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.split_whitespace().next()?.parse::<u64>().ok()? << 10)
        };
        let host_age = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
        Some(Self {
            cpu_time: time(USER_TIME)? + time(SYSTEM_TIME)?,
            resident_bytes: bytes("VmRSS:")? + bytes("HugetlbPages:").unwrap_or(0),
            age: host_age.saturating_sub(time(START_TIME)?),
        })
    }
}
