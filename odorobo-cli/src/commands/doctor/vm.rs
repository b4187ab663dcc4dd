//! Why a VM's user-data did not apply: each step from the manifest to cloud-init, in order.

use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_host::manifest_file;
use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::Status;
use odorobo_model::spec::Checks;

use super::{Check, Verdict, fault};
use crate::guest::agent::Agent;
use crate::guest::cloud_init::{CloudInit, State};
use crate::output::cell;
use crate::vmm::Machine;
use crate::vmm::report::{Observed, Report};

pub(super) fn checks(given: &str) -> Result<Vec<Check>> {
    let machine = Machine::find(given)?;
    let report = Report::of(&machine.registry, machine.record.id)
        .ok_or_else(|| Error::invalid(format!("{given} has been removed")))?;
    let Observed {
        status,
        seed,
        error,
        ..
    } = &report.observed;
    let mut checks = manifest(&machine);
    let mut check = |name, outcome| checks.push(Check::new(name, Verdict::Error, outcome));
    check(
        "status",
        match (status, error) {
            (Status::Running, None) => Ok(report.status()),
            (_, Some(error)) => fault(error, "restart the VM"),
            _ => fault(
                report.status(),
                "start the VM; it then reads the desired seed",
            ),
        },
    );
    check(
        "desired seed",
        seed.desired.map_or_else(
            || fault("there is none", "add `cloud_init`"),
            |digest| Ok(digest.to_string()),
        ),
    );
    if *status != Status::Running || seed.desired.is_none() {
        return Ok(checks);
    }
    check(
        "staged seed",
        match seed.staged {
            None => fault("the VM was started without a seed", "restart it"),
            Some(staged) if seed.desired != Some(staged) => fault(
                format!("{staged}: the manifest has changed since"),
                "run `ch-odorobo apply`",
            ),
            Some(staged) => Ok(staged.to_string()),
        },
    );
    check(
        "booted seed",
        match seed.booted {
            booted if booted == seed.staged => Ok(cell(booted)),
            booted => fault(
                format!(
                    "{}: the guest has not booted with the staged seed",
                    cell(booted)
                ),
                "reboot it: `ch-odorobo apply --reboot`",
            ),
        },
    );
    match Agent::of(&machine)
        .and_then(|agent| CloudInit::ask(&agent, Deadline::after(Duration::from_secs(20))))
    {
        Ok(guest) => checks.extend(in_guest(&guest, report.observed.instance_id.as_deref())),
        Err(error) => checks.push(Check::new(
            "guest",
            Verdict::Warning,
            Err(error.fix("look with `ch-odorobo console`")),
        )),
    }
    Ok(checks)
}

fn manifest(machine: &Machine) -> Vec<Check> {
    let Some(path) = machine.record.manifest_path.as_ref() else {
        return Vec::new();
    };
    let found = manifest_file::load(path, Checks::AllowMissing, &Environment::read())
        .map_or_else(Error::into_diagnostics, |vm| vm.warnings);
    if found.is_empty() {
        return vec![Check::new(
            "manifest",
            Verdict::Error,
            Ok(path.display().to_string()),
        )];
    }
    let check = |finding: Diagnostic| Check {
        name: "manifest",
        status: if finding.is_error() {
            Verdict::Error
        } else {
            Verdict::Warning
        },
        detail: finding
            .place
            .iter()
            .map(|place| format!("{place}: "))
            .collect::<String>()
            + &finding.message,
        fix: finding.fix,
    };
    found.into_iter().map(check).collect()
}

fn in_guest(guest: &CloudInit, ours: Option<&str>) -> Vec<Check> {
    let log = "see /var/log/cloud-init.log and cloud-init-output.log in the guest";
    let (verdict, state) = match guest.status {
        State::Done => (Verdict::Ok, Ok("done".into())),
        State::Running => (
            Verdict::Warning,
            fault("still running", "`ch-odorobo wait` waits for it"),
        ),
        State::Degraded => (
            Verdict::Warning,
            fault(format!("degraded: {}", guest.warnings.join("; ")), log),
        ),
        State::Failed => (
            Verdict::Error,
            fault(format!("failed: {}", guest.errors.join("; ")), log),
        ),
        State::Absent => (
            Verdict::Error,
            fault("it is not installed", "use an image that has it"),
        ),
        State::Disabled => (
            Verdict::Error,
            fault(
                "it is disabled, or found no seed",
                "check /etc/cloud/cloud-init.disabled, and NoCloud in the image's datasource_list",
            ),
        ),
    };
    let mut checks = vec![Check::new("cloud-init", verdict, state)];
    if matches!(
        guest.status,
        State::Running | State::Absent | State::Disabled
    ) {
        return checks;
    }
    let datasource = match cell(guest.datasource.as_ref()) {
        name if name.contains("NoCloud") => Ok(name),
        name => fault(
            format!("{name}, and not the seed"),
            "put NoCloud in the image's datasource_list; a kernel without ISO 9660 needs `filesystem: vfat`",
        ),
    };
    let (theirs, ours) = (cell(guest.instance_id.as_ref()), ours.unwrap_or("nocloud"));
    let instance_id = if theirs == ours {
        Ok(theirs)
    } else {
        fault(
            format!("the guest has {theirs}, and the seed {ours}"),
            "remove any `ds=` option, /var/lib/cloud/seed or manual_cache_clean",
        )
    };
    let first_boot = if guest.first_boot {
        Ok("ran at this boot".into())
    } else {
        let cause = "ran at an earlier boot with this id; edits made since to users, files, packages or runcmd are skipped";
        fault(
            cause,
            "set `on_change: reprovision`, or a new `instance_id`",
        )
    };
    checks.extend([
        Check::new("datasource", Verdict::Error, datasource),
        Check::new("instance-id", Verdict::Error, instance_id),
        Check::new("first-boot work", Verdict::Warning, first_boot),
    ]);
    checks
}
