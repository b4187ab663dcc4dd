//! Either agent tells the address that a real guest has got by DHCP.

use crate::rig::namespaces::{UPLINK, enter_network};
use crate::rig::{Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![[Slow, Root, Native] either_agent_tells_a_leased_address]
}

fn either_agent_tells_a_leased_address() {
    let passt = guests::build("passt").join("passt");
    let debian = guests::debian();
    enter_network(UPLINK);
    for agent in ["setup", "builtin"] {
        let host = Host::qemu();
        std::os::unix::fs::symlink(&passt, host.path("bin/passt")).unwrap();
        let lines = format!(
            "{debian}cloud_init: {{}}\nnetworks: [{{id: out, user: true}}]\n\
             vsock: {{agent: {{{agent}: true}}}}"
        );
        host.manifest("vm", &lines);
        host.cli("run --detach vm.yaml").ok();
        host.await_cloud_init("vm");
        eventually("the guest has told an address", || {
            host.observed("vm")["addresses"][0].is_string()
        });
        let listed = host.cli("list --json").json();
        let address = listed[0]["observed"]["addresses"][0].as_str().unwrap();
        assert_has!(
            host.exec("vm", "ip -4 -o address show scope global"),
            format!(" {address}/")
        );
    }
}
