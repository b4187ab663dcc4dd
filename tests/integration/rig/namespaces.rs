//! Gives a test namespaces of its own, so that no tap, bridge or mount touches the machine.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::command::Cmd;
use super::environment::{PROGRAM_NAMES, programs};
use super::host::Host;
use super::process::Process;
use super::wait::eventually;

/// The `ip` commands for a network that passt can copy: an address, and a default route that leads
/// nowhere. The last line adds `SERVER_ADDRESS`.
pub const UPLINK: &str = "link add name uplink type veth peer name nowhere
link set uplink up
link set nowhere up
address add 192.0.2.10/24 dev uplink
route add default via 192.0.2.1
address add 198.51.100.1/32 dev lo";

/// The address in the network `UPLINK` that a guest behind passt can reach.
pub const SERVER_ADDRESS: &str = "198.51.100.1";

/// The process that keeps a namespace alive ends by itself after this long, in case the tests are
/// killed.
const NAMESPACE_LIFETIME_SECONDS: u32 = 7200;

/// Makes a namespace with `unshare FLAGS`, and runs the script `setup` in it. The namespace lasts
/// until the returned process is dropped.
pub(super) fn new_namespace(flags: &str, setup: &str) -> Process {
    let mut holder = Cmd::new("unshare")
        .words(flags)
        .words("sh -ec")
        .arg(format!("{setup}\nexec sleep {NAMESPACE_LIFETIME_SECONDS}"))
        .spawn();
    let program_name = format!("/proc/{}/comm", holder.0.id());
    eventually("the namespace is set up", || {
        assert!(!holder.has_ended(), "unshare {flags} failed: {setup}");
        fs::read_to_string(&program_name).is_ok_and(|name| name == "sleep\n")
    });
    holder
}

/// Moves this thread, and all that it starts, into an empty network, and runs `ip` commands there.
pub fn enter_network(commands: &str) {
    let holder = new_namespace("--net", "");
    let namespace = File::open(format!("/proc/{}/ns/net", holder.0.id())).unwrap();
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    Cmd::new("ip")
        .words("-batch -")
        .input(format!("link set lo up\n{commands}\n"))
        .ok();
}

/// Answers every HTTP request at `SERVER_ADDRESS` with `text`. Returns the port.
pub fn serve(text: &'static str) -> u16 {
    let listener = TcpListener::bind((SERVER_ADDRESS, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // A client that gets no answer fails its own test.
            let _ = answer_request(&client, text);
        }
    });
    port
}

fn answer_request(mut client: &TcpStream, text: &str) -> io::Result<()> {
    for line in BufReader::new(client).lines() {
        if line?.is_empty() {
            break;
        }
    }
    write!(client, "HTTP/1.0 200 OK\r\n\r\n{text}")
}

impl Host {
    /// Runs this host's commands in a new mount namespace, in which the script `setup` has run.
    /// The namespace lasts as long as the result.
    pub fn enter_mounts(&mut self, setup: &str) -> Process {
        let holder = new_namespace("--mount", setup);
        self.prefix = vec![
            "nsenter".into(),
            "--mount".into(),
            format!("--target={}", holder.0.id()),
            format!("--wdns={}", self.path("").display()),
        ];
        holder
    }

    /// Gives this host's folders to the user `nobody`, who then runs its commands.
    pub fn become_user(&mut self) {
        // That user may not be able to reach the checkout, and so gets copies of the programs.
        fs::create_dir(self.path("programs")).unwrap();
        for name in PROGRAM_NAMES {
            Cmd::new("cp")
                .arg(programs().join(name))
                .arg(self.path("programs"))
                .ok();
        }
        let link_to_vmm = self.path("bin/cloud-hypervisor");
        Cmd::new("cp")
            .arg("--remove-destination")
            .arg(link_to_vmm.canonicalize().unwrap())
            .arg(&link_to_vmm)
            .ok();
        Cmd::new("chown")
            .words("-hR nobody:")
            .arg(self.work())
            .arg(self.runtime())
            .ok();

        let work = self.work().display().to_string();
        self.set_env(
            "PATH",
            format!("{work}/programs:{work}/bin:/usr/bin:/bin:/usr/sbin"),
        );
        self.prefix = vec![
            "/usr/bin/setpriv".into(),
            "--reuid=nobody".into(),
            "--regid=nogroup".into(),
            "--clear-groups".into(),
        ];
    }
}
