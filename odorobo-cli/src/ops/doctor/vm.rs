//! Finds why a VM's user-data did not apply, by checking each step from the manifest to cloud-init.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::{ExitReason, Status};

use super::check::Check;
use super::history::{check_events, check_exit, check_monitor};
use super::manifest::check_manifest;
use crate::guest::cloud_init::{CloudInitStatus, State};
use crate::machine::{Machine, Named};
use crate::ops::status::{Detail, Patience, SeedDigests, VmReport};

pub fn check_vm(
    vm: Named<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Check>> {
    let machine = Machine::find(vm, env, warnings)?;
    let detail = Detail::Full(Patience::None);
    let Some(report) = VmReport::of(&machine.registry, machine.record.id, detail, env) else {
        return Err(Error::not_found(format!("{} has been removed", vm.given)));
    };
    let observed = &report.observed;

    let mut checks = Vec::new();
    if let Some(path) = &machine.record.applied.manifest_path {
        checks.extend(check_manifest(machine.record.id, path, env));
    }
    checks.push(status(&machine, &report));
    checks.extend(check_exit(&report));
    checks.extend(check_monitor(&machine, &report));
    checks.extend(check_events(&machine));
    checks.push(desired_seed(&observed.seed));
    if observed.status != Status::Running || observed.seed.desired.is_none() {
        return Ok(checks);
    }
    checks.push(staged_seed(&observed.seed));
    checks.push(booted_seed(&observed.seed, observed.reboot_required));

    let asked = machine
        .agent()
        .and_then(|agent| CloudInitStatus::ask(&agent, Deadline::in_seconds(20)));
    let guest = match asked {
        Ok(guest) => guest,
        Err(error) => {
            checks.extend(without_agent(&machine, error));
            return Ok(checks);
        }
    };
    checks.push(cloud_init(&guest));
    if matches!(guest.status, State::Done | State::Degraded | State::Failed) {
        checks.push(datasource(&guest));
        checks.push(instance_id(&guest, observed.instance_id.as_deref()));
        checks.push(first_boot(&guest));
    }
    Ok(checks)
}

/// The checks for a guest whose agent could not be asked about cloud-init. They say whether it has
/// booted at all.
fn without_agent(machine: &Machine, error: Error) -> Vec<Check> {
    if let Ok(agent) = machine.agent()
        && agent.ping(Deadline::in_seconds(3)).is_ok()
    {
        // The agent answers, so only the question about cloud-init has failed.
        return vec![Check::optional(
            "guest",
            Err(error.fix("look with `ch-odorobo console`")),
        )];
    }
    let sign = machine.boot_sign();
    if machine.vsock_socket().is_err() && sign.is_only_silence() {
        return vec![Check::optional("guest", Err(error))];
    }
    let boot = if sign.has_booted() {
        Check::ok("boot", sign.describe())
    } else {
        Check::warning("boot", sign.describe(), sign.fix())
    };
    let guest = if machine.agent_port().is_none() {
        Check::optional("guest", Err(error))
    } else if sign.has_booted() {
        let detail = format!("no agent answers: {}", error.cause());
        Check::warning("guest", detail, machine.fix_for_agent())
    } else {
        Check::warning("guest", error.cause(), "the guest must boot first")
    };
    vec![boot, guest]
}

fn status(machine: &Machine, report: &VmReport) -> Check {
    if let Some(error) = &report.observed.error {
        return Check::error(
            "status",
            error,
            "run `ch-odorobo apply`, and restart the VM if that is not enough",
        );
    }
    if report.observed.status == Status::Pending {
        let sign = machine.boot_sign();
        let detail = format!("{}: {}", report.status_text(), sign.describe());
        return Check::error("status", detail, sign.fix());
    }
    if report.observed.status != Status::Running {
        let fix = match report.observed.last_exit.as_ref().map(|exit| exit.reason) {
            Some(ExitReason::Migrated) => {
                "its guest runs elsewhere, so do not start it here; `rm` it"
            }
            _ => "start the VM; it then reads the desired seed",
        };
        return Check::error("status", report.status_text(), fix);
    }
    Check::ok("status", report.status_text())
}

fn desired_seed(seed: &SeedDigests) -> Check {
    match seed.desired {
        Some(digest) => Check::ok("desired seed", digest),
        None => Check::error("desired seed", "there is none", "add `cloud_init`"),
    }
}

fn staged_seed(seed: &SeedDigests) -> Check {
    let name = "staged seed";
    let Some(staged) = seed.staged else {
        return Check::error(
            name,
            "the VM has none",
            "run `ch-odorobo apply`, which says what it takes",
        );
    };
    if seed.staged != seed.desired {
        return Check::error(
            name,
            format!("{staged}: the manifest has changed since"),
            "run `ch-odorobo apply`",
        );
    }
    Check::ok(name, staged)
}

/// A seed that differs only in keys which the guest has been given needs no reboot.
fn booted_seed(seed: &SeedDigests, reboot_required: bool) -> Check {
    let booted = seed.booted.map_or("-".to_owned(), String::from);
    if seed.booted != seed.staged && (reboot_required || seed.booted.is_none()) {
        let detail = format!("{booted}: the guest has not booted with the staged seed");
        return Check::error(
            "booted seed",
            detail,
            "reboot it: `ch-odorobo apply --reboot`",
        );
    }
    Check::ok("booted seed", booted)
}

fn cloud_init(guest: &CloudInitStatus) -> Check {
    let name = "cloud-init";
    let see_logs = "see /var/log/cloud-init.log and cloud-init-output.log in the guest";
    match guest.status {
        State::Done => Check::ok(name, "done"),
        State::Running => Check::warning(name, "still running", "`ch-odorobo wait` waits for it"),
        State::Degraded => Check::warning(
            name,
            format!("degraded: {}", guest.warnings.join("; ")),
            see_logs,
        ),
        State::Failed => Check::error(
            name,
            format!("failed: {}", guest.errors.join("; ")),
            see_logs,
        ),
        State::Absent => Check::error(name, "it is not installed", "use an image that has it"),
        State::Disabled => {
            let fix =
                "check /etc/cloud/cloud-init.disabled, and NoCloud in the image's datasource_list";
            Check::error(name, "it is disabled, or found no seed", fix)
        }
    }
}

fn datasource(guest: &CloudInitStatus) -> Check {
    let datasource = guest.datasource.as_deref().unwrap_or("-");
    if datasource.contains("NoCloud") {
        return Check::ok("datasource", datasource);
    }
    let fix = "put NoCloud in the image's datasource_list; a kernel without ISO 9660 \
        needs `filesystem: vfat`";
    Check::error("datasource", format!("{datasource}, and not the seed"), fix)
}

fn instance_id(guest: &CloudInitStatus, in_seed: Option<&str>) -> Check {
    let in_guest = guest.instance_id.as_deref().unwrap_or("-");
    // cloud-init uses `nocloud` if the seed has no instance-id.
    let in_seed = in_seed.unwrap_or("nocloud");
    if in_guest == in_seed {
        return Check::ok("instance-id", in_guest);
    }
    let detail = format!("the guest has {in_guest}, and the seed {in_seed}");
    Check::error(
        "instance-id",
        detail,
        "remove any `ds=` option, /var/lib/cloud/seed or manual_cache_clean",
    )
}

fn first_boot(guest: &CloudInitStatus) -> Check {
    if guest.first_boot {
        return Check::ok("first-boot work", "ran at this boot");
    }
    let detail = "ran at an earlier boot with this id; edits made since to users, \
        files, packages or runcmd are skipped";
    Check::warning(
        "first-boot work",
        detail,
        "set `on_change: reprovision`, or a new `instance_id`",
    )
}
