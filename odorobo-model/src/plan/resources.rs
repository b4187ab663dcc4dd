//! What the host must provide for a VM, beside the configuration that the VMM gets.

use std::path::PathBuf;

use super::folder::VmFolder;
use super::sockets::Sockets;
use crate::config::ImageType;
use crate::diagnostic::Place;
use crate::manifest::{Download, Forward, Storage};
use crate::values::Cid;

/// All that a launch takes from the host, except the seed, which the spec holds.
#[derive(Clone, Debug)]
pub struct Resources {
    /// The VM's runtime folder.
    pub folder: VmFolder,
    /// The paths that the VMM will listen on.
    pub sockets: Sockets,
    /// The CID to lease, if the manifest has `vsock`.
    pub cid: Option<CidRequest>,
    /// The disks of `storage`.
    pub disks: Vec<DiskImage>,
    /// The disks of stock flags that have a path.
    pub stock_disks: Vec<StockDisk>,
    /// The taps of `networks`.
    pub taps: Vec<Tap>,
    /// The passt processes of `networks`.
    pub passts: Vec<Passt>,
}

/// A VM's need for a CID from the registry.
#[derive(Clone, Debug)]
pub struct CidRequest {
    /// The CID that it must be. Otherwise the registry chooses.
    pub exactly: Option<Cid>,
    /// Where the manifest asks for it.
    pub place: Place,
}

/// The file or block device behind a disk.
#[derive(Clone, Debug)]
pub struct DiskImage {
    /// The disk as the manifest describes it. If the disk was created on an earlier downloaded
    /// image, `base` here is that image.
    pub storage: Storage,
    /// The `base` that the manifest asks for.
    pub wanted_base: Option<PathBuf>,
    /// Where the `base` of `storage` can be fetched.
    pub download: Option<Download>,
    /// Where the manifest gives `base`. This equals `place`, unless `base` is written in another
    /// file.
    pub place_of_base: Place,
    /// Where it is on this host.
    pub path: PathBuf,
    /// Whether it may be created if it is absent. A guest that resumes needs the disk that it had.
    pub may_create: bool,
    /// Whether the manifest says `format: raw`, which outranks whatever the disk holds.
    pub is_declared_raw: bool,
    /// Where the manifest asks for it.
    pub place: Place,
}

/// The file or block device behind a `--disk`.
#[derive(Clone, Debug)]
pub struct StockDisk {
    /// Where it is on this host.
    pub path: PathBuf,
    /// Whether the guest is kept from writing it.
    pub read_only: bool,
    /// Its format, if the flag gives one.
    pub image_type: Option<ImageType>,
    /// Whether the flag gives no format at all, not even one that is unknown here.
    pub lacks_image_type: bool,
    /// Where the manifest asks for it, unless the command line does.
    pub place: Option<Place>,
}

/// A persistent tap, and the bridge that it joins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tap {
    /// The interface's name.
    pub name: String,
    /// Whether the user chose the name, and so may mean a tap that exists.
    pub named_by_user: bool,
    /// The bridge to join.
    pub bridge: Option<String>,
    /// The bridge's VLAN for the guest's untagged traffic.
    pub vlan: Option<u16>,
    /// The MTU, unless it is to be the bridge's.
    pub mtu: Option<u16>,
    /// Where the manifest asks for it.
    pub place: Place,
}

/// A passt process, which gives a NIC a network without privileges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passt {
    /// The socket on which it serves the VMM.
    pub socket: PathBuf,
    /// The MTU that it offers the guest.
    pub mtu: Option<u16>,
    /// The host's ports that reach the guest.
    pub forward: Vec<Forward>,
    /// Where the manifest asks for it.
    pub place: Place,
}
