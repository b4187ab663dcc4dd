//! Checks which release of the VMM is installed, and says what that means for this host.

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::release::{Behaviour, Kind, Release};
use odorobo_model::values::Arch;

use super::check::Check;
use crate::vmm_program::VmmProgram;

struct InstalledVmm {
    release: Release,
    /// Its path and its whole version.
    description: String,
}

pub fn check_vmm(env: &Environment) -> Vec<Check> {
    let vmm = match installed_vmm(env) {
        Ok(vmm) => vmm,
        Err(error) => return vec![Check::required("vmm", Err(error))],
    };
    let release = vmm.release;
    let mut checks = vec![support(vmm)];
    if release < Release::OLDEST_THAT_STARTS {
        return checks;
    }

    let risks = release.describe(Kind::Risk, Arch::HOST);
    if !risks.is_empty() {
        let detail = format!("on {release}, {}", risks.join("; "));
        let fix = format!("upgrade to {}", Release::NEWEST_KNOWN);
        checks.push(Check::warning("vmm faults", detail, &fix));
    }
    let lacking = release.describe_lacking(Arch::HOST);
    if !lacking.is_empty() {
        let detail = format!("only later releases have: {}", lacking.join(", "));
        checks.push(Check::ok("vmm features", detail));
    }
    if !release.has(Behaviour::VsockHalfClose, Arch::HOST) {
        let detail =
            format!("{release} does not pass a half-close on, so `connect` can lose replies");
        let fix = format!("upgrade to {}", Release::OLDEST_SUPPORTED);
        checks.push(Check::warning("vsock", detail, &fix));
    }
    checks
}

fn installed_vmm(env: &Environment) -> Result<InstalledVmm> {
    let vmm = VmmProgram::find(env)?;
    let path = vmm.path.display();
    let version = vmm.version()?;
    let Some(release) = Release::from_version(&version) else {
        let fix = format!(
            "set ODOROBO_VMM to Cloud Hypervisor {} or later",
            Release::OLDEST_SUPPORTED
        );
        return Err(Error::host(format!("{path} does not tell its version")).fix(fix));
    };
    Ok(InstalledVmm {
        release,
        description: format!("{path} is {version}"),
    })
}

fn support(vmm: InstalledVmm) -> Check {
    let InstalledVmm {
        release,
        description,
    } = vmm;
    let install = format!("install {} or later", Release::OLDEST_SUPPORTED);
    if release < Release::OLDEST_THAT_STARTS {
        return Check::error("vmm", description, &install);
    }
    if release < Release::OLDEST_SUPPORTED {
        let reasons = release.describe(Kind::Unsafe, Arch::HOST).join("; ");
        let detail =
            format!("{description}, which starts VMs but is unsafe and not supported: {reasons}");
        return Check::warning("vmm", detail, &install);
    }
    if release > Release::NEWEST_KNOWN {
        let newest = Release::NEWEST_KNOWN;
        let detail = format!("{description}, which is taken to behave as {newest} does");
        return Check::ok("vmm", detail);
    }
    Check::ok("vmm", description)
}
