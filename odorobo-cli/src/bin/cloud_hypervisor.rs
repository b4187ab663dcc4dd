//! `cloud-hypervisor`: takes the `--odorobo-*` flags, and then becomes the installed VMM.

odorobo_host::mark_as_front_end!();

fn main() -> std::process::ExitCode {
    odorobo_cli::front_end()
}
