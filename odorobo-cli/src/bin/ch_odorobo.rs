//! `ch-odorobo`: manages the VMs that manifests describe.

fn main() -> std::process::ExitCode {
    odorobo_cli::ch_odorobo()
}
