//! The commands, with no guest: the stand-in idles, and other programs read what we write.

mod seed;

pub fn tests() -> Vec<crate::rig::Test> {
    [seed::tests()].concat()
}
