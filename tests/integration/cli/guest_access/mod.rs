//! The commands that reach a guest. A mock, or the real responder on a Unix socket, takes the
//! guest's place.

mod boot_signs;
mod cp;
mod exec;
mod host_keys;
mod peers;
mod responder;
mod ssh_config;
mod vm;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        boot_signs::tests(),
        cp::tests(),
        exec::tests(),
        host_keys::tests(),
        peers::tests(),
        responder::tests(),
        ssh_config::tests(),
    ]
    .concat()
}
