//! Starts one VM as Odorobo's agent does: the stock VMM is a child, and gets its VM through the API.
//!
//! ```text
//! agent STATE_FOLDER RUNTIME_FOLDER MANIFEST [payload:NAME=FILE | volume:ID=PATH]...
//! ```
//!
//! It runs the `cloud-hypervisor` on `PATH`, and returns when that has ended.
#![allow(clippy::print_stdout, clippy::print_stderr)]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use odorobo_ext::{Creation, Host, Inputs, Launch, Manifest};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str =
    "usage: agent STATE_FOLDER RUNTIME_FOLDER MANIFEST [payload:NAME=FILE | volume:ID=PATH]...";

const TIME_TO_LISTEN: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[String]) -> Result<()> {
    let [state, runtime, file, supplies @ ..] = arguments else {
        return Err(USAGE.into());
    };
    let host = Host::new(state, runtime)?;
    let manifest = host.check(&read(file)?, &inputs(file, supplies)?)?;
    let launch = manifest.prepare(Creation::Api)?;
    for warning in manifest.warnings().iter().chain(launch.warnings()) {
        eprintln!("{warning}");
    }

    let mut vmm = launch
        .command(Command::new("cloud-hypervisor"))?
        .stdin(Stdio::null())
        .spawn()
        .map_err(|error| format!("cannot run cloud-hypervisor: {error}"))?;
    if let Err(error) = create_and_boot(&manifest, &launch, &mut vmm) {
        // With the VMM gone, the return drops the launch, and that undoes it.
        vmm.kill()?;
        vmm.wait()?;
        return Err(error);
    }
    println!("started {} as {}", manifest.name(), manifest.id());
    launch.keep();

    println!("its VMM has ended with {}", vmm.wait()?);
    Ok(())
}

/// A real agent gets payloads from its cluster, and the paths of volumes from its storage.
fn inputs(manifest_file: &str, supplies: &[String]) -> Result<Inputs> {
    let folder = Path::new(manifest_file).with_file_name(".");
    let mut inputs = Inputs::new().name(manifest_file).folder(folder);
    for supply in supplies {
        let (kind, assignment) = supply.split_once(':').ok_or(USAGE)?;
        let (name, path) = assignment.split_once('=').ok_or(USAGE)?;
        inputs = match kind {
            "payload" => inputs.payload(name, read(path)?),
            "volume" => inputs.volume(name, path),
            _ => return Err(USAGE.into()),
        };
    }
    Ok(inputs)
}

fn read(path: &str) -> Result<Vec<u8>> {
    Ok(std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?)
}

fn create_and_boot(manifest: &Manifest, launch: &Launch, vmm: &mut Child) -> Result<()> {
    let socket = launch.api_socket().ok_or("the API socket has no path")?;
    let config = launch.vm_config().ok_or("there is no VM to create")?;

    let start = Instant::now();
    while UnixStream::connect(socket).is_err() {
        if vmm.try_wait()?.is_some() || start.elapsed() > TIME_TO_LISTEN {
            return Err("the VMM did not start".into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    put(socket, "vm.create", &config)?;
    if manifest.boots() {
        put(socket, "vm.boot", "")?;
    }
    Ok(())
}

/// A real agent has a client for the VMM's API.
fn put(socket: &Path, endpoint: &str, body: &str) -> Result<()> {
    let mut stream = UnixStream::connect(socket)?;
    let headers = format!("Host: localhost\r\nContent-Length: {}\r\n", body.len());
    let request = format!("PUT /api/v1/{endpoint} HTTP/1.1\r\n{headers}\r\n{body}");
    stream.write_all(request.as_bytes())?;
    let mut status = String::new();
    BufReader::new(stream).read_line(&mut status)?;
    if !status.starts_with("HTTP/1.1 2") {
        return Err(format!("the VMM has refused {endpoint}: {}", status.trim()).into());
    }
    Ok(())
}
