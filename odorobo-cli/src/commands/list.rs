//! `list`: every VM in the registry.

use std::sync::Mutex;

use odorobo_model::diagnostic::Result;
use odorobo_model::values::Digest;

use crate::output::{self, cell};
use crate::vmm;
use crate::vmm::report::Report;

/// VMMs that are asked at once, so that stuck ones do not add up their delays.
const THREADS: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// Print an array of what `info --json` prints
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let registry = vmm::registry()?;
        let (running, stopped): (Vec<_>, Vec<_>) = registry
            .ids()?
            .into_iter()
            .partition(|id| registry.is_running(*id).unwrap_or(false));
        let (threads, queue) = (running.len().min(THREADS), Mutex::new(running));
        let next = || queue.lock().ok()?.pop();
        let work = || {
            std::iter::from_fn(next)
                .filter_map(|id| Report::of(&registry, id))
                .collect::<Vec<_>>()
        };
        let mut reports: Vec<_> = std::thread::scope(|scope| {
            // What a thread that cannot be had would have done is done here.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let workers: Vec<_> = (0..threads).map_while(spawn).collect();
            let own: Vec<_> = stopped
                .into_iter()
                .filter_map(|id| Report::of(&registry, id))
                .chain(work())
                .collect();
            own.into_iter()
                .chain(
                    workers
                        .into_iter()
                        .flat_map(|worker| worker.join().unwrap_or_default()),
                )
                .collect()
        });
        reports.sort_by_cached_key(|report| (report.name().map(str::to_owned), report.id));
        reports.iter().for_each(Report::warn_of_error);
        if self.json {
            return output::json(&reports);
        }
        let header = [
            "NAME",
            "STATUS",
            "CID",
            "DESIRED",
            "STAGED",
            "BOOTED",
            "ID",
            "INSTANCE-ID",
            "SOCKET",
        ]
        .map(String::from);
        output::table(&Vec::from_iter(
            std::iter::once(header).chain(reports.iter().map(row)),
        ))
    }
}

fn row(report: &Report) -> [String; 9] {
    let observed = &report.observed;
    let short = |digest: Option<Digest>| cell(digest.map(|digest| digest.hex()[..8].to_owned()));
    [
        cell(report.name()),
        report.status(),
        cell(observed.vsock_guest_cid),
        short(observed.seed.desired),
        short(observed.seed.staged),
        short(observed.seed.booted),
        report.id.to_string(),
        cell(observed.instance_id.as_ref()),
        cell(observed.vsock_socket.as_ref().map(|path| path.display())),
    ]
}
