//! Folders of manifests: fragments, addresses, images by URL, `sync` and `rm --disks`.

mod addresses;
mod ansible;
mod created_disks;
pub mod folder;
mod fragments;
mod images;
mod pruning;
mod rolling;
mod syncing;

pub fn tests() -> Vec<crate::rig::Test> {
    [
        addresses::tests(),
        ansible::tests(),
        created_disks::tests(),
        fragments::tests(),
        images::tests(),
        pruning::tests(),
        rolling::tests(),
        syncing::tests(),
    ]
    .concat()
}
