//! The manual: its links, its manifests, its command reference and its tutorial.

mod links;
pub mod manifests;
mod page;
mod reference;
pub mod session;
pub mod tutorial;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        links::tests(),
        manifests::tests(),
        reference::tests(),
        tutorial::tests(),
    ]
    .concat()
}
