//! The responder's own tests, and how the seed brings it.

use super::vm::{python, serve_responder};
use crate::rig::{Host, Test, readers, repository};

pub fn tests() -> Vec<Test> {
    tests![
        []
        its_own_tests_pass,
        it_leads_to_sshd_when_port_22_does_not,
        the_seed_holds_its_source_as_it_is;
    ]
}

fn its_own_tests_pass() {
    let host = Host::idle();
    let unittest = python(&host).words("-W error -m unittest discover -s");
    let said = unittest.arg(repository().join("tests/responder")).exits(0);
    assert_has!(said.stderr, "\nOK\n");
    assert!(!said.stderr.contains("Ran 0 tests"), "{}", said.stderr);
}

fn it_leads_to_sshd_when_port_22_does_not() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {agent: {builtin: true}}");
    let _vmm = host.start("vm", "");
    // This keeps the responder from reading the host keys of this machine.
    host.script("ssh-keygen", "true");
    let _responder = serve_responder(&host, &host.socket("vm", "vsock"), 0);
    assert_has!(host.cli("wait vm --for ssh").ok(), "sshd answers");
    let said = host.cli("ssh vm -- -v true").exits(255).stderr;
    assert_has!(said, "remote software version behind-the-agent");
}

/// Prints the first part of the MIME message on standard input.
const FIRST_PART: &str = "
import email, sys
part = email.message_from_binary_file(sys.stdin.buffer).get_payload(0)
assert part.get_content_type() == 'text/cloud-boothook'
sys.stdout.buffer.write(part.get_payload(decode=True))";

fn the_seed_holds_its_source_as_it_is() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "cloud_init: {vendor_data: '#!/own'}\nvsock: {agent: {builtin: true, port: 77}}",
    );
    host.cli("seed vm.yaml -o seed.img").ok();
    let vendor_data = readers::extract(&host.path("seed.img")).remove("vendor-data");
    let read_part = python(&host).arg("-c").arg(FIRST_PART);
    let boothook = read_part.input(vendor_data.unwrap()).ok();

    let source = repository().join("odorobo-model/src/seed/own_parts/responder.py");
    let source = std::fs::read_to_string(source).unwrap();
    assert_has!(
        boothook,
        format!("<<'END_OF_RESPONDER'\n{source}END_OF_RESPONDER\n"),
        "responder.py 77\n"
    );
}
