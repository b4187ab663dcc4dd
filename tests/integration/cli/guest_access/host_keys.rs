//! Which host keys ssh is given. `ssh -G` and `ssh-keygen` say how OpenSSH reads them.

use std::io::Write;

use super::vm::{printing_agent, start_vm};
use crate::cli::inspect::vm_id;
use crate::cli::mock;
use crate::cli::set_up::new_ssh_key;
use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[]
        keys_from_the_agent_are_the_only_ones_taken,
        a_silent_agent_is_reported_and_a_remembered_key_stays,
        a_key_is_forgotten_when_we_make_the_disk_anew,
        a_key_is_forgotten_when_an_edit_is_undone_under_reprovision,
        a_key_that_the_first_release_remembered_still_counts,
    ]
}

/// Makes a key, and returns its type and data without its comment.
fn new_key(host: &Host, name: &str) -> String {
    new_ssh_key(host, name, "root@vm").replace(" root@vm", "")
}

/// What ssh would do at a login now.
struct Login {
    options: String,
    warnings: String,
    /// The lines of `known_hosts` that it would consult.
    known: String,
}

impl Login {
    fn prepare(host: &Host) -> Self {
        let output = host.cli("ssh vm -- -G").exits(0);
        let mut login = Self {
            options: String::from_utf8(output.stdout).unwrap(),
            warnings: output.stderr,
            known: String::new(),
        };
        let look_up = host
            .command("ssh-keygen -F")
            .arg(login.option("hostkeyalias"));
        login.known = look_up
            .arg("-f")
            .arg(login.option("userknownhostsfile"))
            .run()
            .text();
        login
    }

    fn option(&self, name: &str) -> &str {
        let mut lines = self.options.lines();
        lines
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .trim()
    }

    /// Does what ssh does with a key that is new to it.
    fn accept(&self, key: &str) {
        let mut options = std::fs::File::options();
        let mut file = options
            .append(true)
            .open(self.option("userknownhostsfile"))
            .unwrap();
        writeln!(file, "{} {key}", self.option("hostkeyalias")).unwrap();
    }
}

/// Prepares a login to a guest that has an sshd and no agent.
fn login_without_agent(host: &Host) -> Login {
    let _peer = mock::sshd(&host.socket("vm", "vsock"));
    Login::prepare(host)
}

fn keys_from_the_agent_are_the_only_ones_taken() {
    let (host, _vmm, socket) = start_vm("");
    let [first, second] = ["a", "b"].map(|name| new_key(&host, name));
    let _peer = printing_agent(
        &socket,
        &format!("{first} root@vm\n@cert-authority * {second}\n"),
    );
    let login = Login::prepare(&host);
    assert_eq!(login.option("stricthostkeychecking"), "true");
    assert_has!(login.known, first);
    assert!(!login.known.contains(&second), "{}", login.known);

    // `ssh-proxy`, which the stanzas of `ssh-config` run, also fetches the keys from the agent.
    let _peer = printing_agent(&socket, &second);
    assert_has!(host.cli("ssh-proxy vm").ok(), "SSH-2.0-mock\r\n");
    let known = login_without_agent(&host).known;
    assert_has!(known, second);
    assert!(!known.contains(&first), "{known}");
}

fn a_silent_agent_is_reported_and_a_remembered_key_stays() {
    let (host, _vmm, _) = start_vm("");
    let login = login_without_agent(&host);
    assert_has!(login.warnings, "is taken on trust", "nothing listens");
    assert_eq!(login.option("stricthostkeychecking"), "accept-new");
    let key = new_key(&host, "a");
    login.accept(&key);

    let login = login_without_agent(&host);
    assert_has!(login.known, key);
    assert!(!login.warnings.contains("on trust"), "{}", login.warnings);
}

/// Starts the VM `vm`, whose guest has no agent, and has ssh remember a key for it.
fn remember_a_key(lines: &str) -> (Host, String) {
    let host = Host::idle();
    host.manifest("vm", &format!("{lines}\nvsock: {{}}"));
    host.cli("run -d vm.yaml").ok();
    let key = new_key(&host, "a");
    login_without_agent(&host).accept(&key);
    (host, key)
}

fn restart(host: &Host) {
    host.cli("stop --force vm").ok();
    host.cli("run -d vm.yaml").ok();
}

fn reboot(host: &Host) {
    host.cli("apply vm.yaml --reboot=hard").ok();
}

fn a_key_is_forgotten_when_we_make_the_disk_anew() {
    let (host, key) = remember_a_key("storage: [{id: a, uri: disk, size: 1MiB}]\ncloud_init: {}");
    restart(&host);
    assert_has!(login_without_agent(&host).known, key);

    host.cli("stop --force vm").ok();
    host.command("rm disk").ok();
    host.cli("run -d vm.yaml").ok();
    assert_eq!(login_without_agent(&host).known, "");
}

/// Each change of the instance-id has the guest make new host keys. So when an edit is undone and
/// the first instance-id comes back, the key that was remembered for it is no longer the guest's.
fn a_key_is_forgotten_when_an_edit_is_undone_under_reprovision() {
    for boot_again in [restart, reboot] {
        let (host, key) = remember_a_key("cloud_init: {on_change: reprovision, user_data: '#!/a'}");
        boot_again(&host);
        assert_has!(login_without_agent(&host).known, key);
        for (old, new) in [("#!/a", "#!/b"), ("#!/b", "#!/a")] {
            host.edit("vm.yaml", old, new);
            boot_again(&host);
        }
        assert_eq!(login_without_agent(&host).known, "");

        // A key that is seen while an edit is only staged does not outlast the reboot.
        host.edit("vm.yaml", "#!/a", "#!/c");
        host.cli("apply vm.yaml").exits(3);
        login_without_agent(&host).accept(&key);
        boot_again(&host);
        assert_eq!(login_without_agent(&host).known, "");
    }
}

fn a_key_that_the_first_release_remembered_still_counts() {
    let (host, key) = remember_a_key("cloud_init: {instance_id: a}");
    let other = new_key(&host, "b");
    let id = vm_id(&host, "vm").to_lowercase();
    // The first release ended a host's alias with the start of the instance-id's SHA-256. The file
    // is hashed here, as Debian's ssh hashes the names that it stores.
    let file = format!("state/registry/vms/{}/known_hosts", vm_id(&host, "vm"));
    host.write(
        &file,
        format!("{id}-000000000000 {other}\n{id}-ca978112ca1b {key}\n"),
    );
    host.command("ssh-keygen -H -f").arg(&file).ok();

    let known = login_without_agent(&host).known;
    assert_has!(known, key);
    assert!(!known.contains(&other), "{known}");
}
