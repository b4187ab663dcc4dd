//! Namespaces of a test's own, so that no tap, bridge or mount touches the machine.

use std::fs::File;
use std::os::fd::AsFd;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Cmd, Host, Process, eventually};

/// Keeps a new namespace alive, once `setup` has run in it.
fn hold(flag: &str, setup: &str) -> Process {
    let mut holder = Cmd::new("unshare")
        .arg(flag)
        .words("sh -ec")
        .arg(format!("{setup}\nexec sleep 7200"))
        .spawn();
    eventually("the namespace exists", || {
        assert!(!holder.has_ended(), "{setup}");
        std::fs::read_to_string(format!("/proc/{}/comm", holder.0.id()))
            .is_ok_and(|name| name == "sleep\n")
    });
    holder
}

/// Moves this thread, and all that it starts, into an empty network, and runs `ip` commands there.
pub fn enter_network(commands: &str) {
    let holder = hold("--net", "");
    let namespace = File::open(format!("/proc/{}/ns/net", holder.0.id())).unwrap();
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    Cmd::new("ip")
        .words("-batch -")
        .input(format!("link set lo up\n{commands}\n"))
        .ok();
}

/// A network for passt to copy: an address, and a default route that leads nowhere.
pub const UPLINK: &str = "link add name uplink type veth peer name nowhere
link set uplink up
link set nowhere up
address add 192.0.2.10/24 dev uplink
route add default via 192.0.2.1
address add 198.51.100.1/32 dev lo";

/// Serves one text over HTTP at an address of this network that a guest behind passt can reach. Returns its port.
pub fn serve(text: &'static str) -> u16 {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("198.51.100.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let _ = write!(client, "HTTP/1.0 200 OK\r\n\r\n{text}");
        }
    });
    port
}

impl Host {
    /// Runs this host's commands in a mount namespace, where `setup` has run, for as long as the result lives.
    pub fn enter_mounts(&mut self, setup: &str) -> Process {
        let holder = hold("--mount", setup);
        let work = self.path("").display().to_string();
        self.prefix = [
            "nsenter",
            "--mount",
            "--target",
            &holder.0.id().to_string(),
            &format!("--wdns={work}"),
        ]
        .map(String::from)
        .into();
        holder
    }

    /// Hands this host's folders to a user other than root, who then runs its commands from copies of the programs.
    pub fn become_user(&mut self) {
        std::fs::create_dir(self.path("programs")).unwrap();
        for name in ["cloud-hypervisor", "ch-odorobo"] {
            Cmd::new("cp")
                .arg(super::programs().join(name))
                .arg(self.path("programs"))
                .ok();
        }
        let vmm = self.path("bin/cloud-hypervisor").canonicalize().unwrap();
        Cmd::new("cp")
            .arg("--remove-destination")
            .arg(vmm)
            .arg(self.path("bin/cloud-hypervisor"))
            .ok();
        Cmd::new("chown")
            .words("-hR nobody:")
            .arg(self.path(""))
            .arg(self.runtime())
            .ok();
        self.set_env(
            "PATH",
            format!(
                "{0}programs:{0}bin:/usr/bin:/bin:/usr/sbin",
                self.path("").display()
            ),
        );
        self.prefix = [
            "/usr/bin/setpriv",
            "--reuid=nobody",
            "--regid=nogroup",
            "--clear-groups",
        ]
        .map(String::from)
        .into();
    }
}
