//! Finds clashes between manifests: things that several ask for, and that only one VM on a host can
//! have, such as a name, a disk or a port.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Place};
use crate::manifest::{BridgedAddress, Forward, Protocol};
use crate::plan::Plan;
use crate::spec::Spec;
use crate::values::{Cid, Mac, VmId};

/// Something that a manifest asks for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Claim {
    Id(VmId),
    Name(String),
    /// A disk or a base image, by its real path.
    Disk(PathBuf),
    Mac(Mac),
    Address(BridgedAddress),
    Tap(String),
    Cid(Cid),
    VsockSocket(PathBuf),
    Port(Protocol, u16),
}

/// How a manifest uses what it claims. Some uses can coexist, such as two that only read a disk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Exclusive,
    /// A disk that is only read.
    ReadOnly,
    /// A port on one address of the host.
    OnAddress(IpAddr),
}

impl Use {
    fn clashes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::ReadOnly, Self::ReadOnly) => false,
            (Self::OnAddress(one), Self::OnAddress(other)) => one == other,
            _ => true,
        }
    }
}

/// What the manifests that have been added ask for.
#[derive(Default)]
pub struct Claims {
    /// For each claim, the different ways in which it is used, each with the first manifest that
    /// uses it so.
    earlier: HashMap<Claim, Vec<(Use, Claimant)>>,
}

/// What one manifest asks for, each thing with how it is used.
pub struct ManifestClaims(Vec<(Claim, Use, Claimant)>);

#[derive(Clone)]
struct Claimant {
    /// Where the value is written, which may be in a fragment.
    place: Place,
    manifest: String,
}

impl ManifestClaims {
    /// The claims of one manifest. `real_path` resolves a path, so that all paths to one file
    /// compare as equal.
    pub fn of(spec: &Spec, plan: &Plan, real_path: fn(&Path) -> PathBuf) -> Self {
        let mut claims = Vec::new();
        for (claim, how, field) in claims_of(spec, plan, real_path) {
            let claimant = Claimant {
                place: spec.origin.place(&field),
                manifest: spec.origin.name.clone(),
            };
            claims.push((claim, how, claimant));
        }
        Self(claims)
    }
}

impl Claims {
    /// Adds a manifest, and returns a warning for each thing that it or an earlier one has asked
    /// for already.
    pub fn add(&mut self, claims: ManifestClaims) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for (claim, how, claimant) in claims.0 {
            let uses = self.earlier.entry(claim.clone()).or_default();
            if let Some((_, earlier)) = uses.iter().find(|(other, _)| how.clashes_with(*other)) {
                warnings.push(describe_clash(&claim, earlier, &claimant));
            }
            if uses.iter().all(|(other, _)| *other != how) {
                uses.push((how, claimant));
            }
        }
        warnings
    }
}

fn describe_clash(claim: &Claim, earlier: &Claimant, later: &Claimant) -> Diagnostic {
    let mut message = format!("{claim} is also used at {}", earlier.place);
    if earlier.place.file != earlier.manifest || later.place.file != later.manifest {
        message.push_str(&format!(
            "; the manifests are {} and {}",
            earlier.manifest, later.manifest
        ));
    }
    Diagnostic::warning(message)
        .fix(claim.fix())
        .at(later.place.clone())
}

/// Each claim, with how it is used and the field that makes it.
fn claims_of(
    spec: &Spec,
    plan: &Plan,
    real_path: fn(&Path) -> PathBuf,
) -> Vec<(Claim, Use, String)> {
    let desired = &spec.desired;
    let mut claims = Vec::new();
    let mut add = |claim, how, field: &str| claims.push((claim, how, field.to_owned()));

    add(Claim::Id(spec.id), Use::Exclusive, "id");
    let name = Claim::Name(desired.metadata.name.to_string());
    add(name, Use::Exclusive, "desired.metadata.name");

    for (index, image) in plan.resources.disks.iter().enumerate() {
        let field = format!("desired.storage[{index}]");
        let disk = Claim::Disk(real_path(&image.path));
        add(
            disk,
            use_of_disk(image.storage.read_only),
            &image.place.field,
        );
        if let Some(base) = &image.storage.base {
            let base = Claim::Disk(real_path(base));
            add(base, Use::ReadOnly, &format!("{field}.base"));
        }
    }
    for stock in &plan.resources.stock_disks {
        let disk = Claim::Disk(real_path(&stock.path));
        add(disk, use_of_disk(stock.read_only), "desired.vmm_args");
    }

    for (index, nic) in desired.networks.iter().enumerate() {
        let field = format!("desired.networks[{index}]");
        let field_for = |key| spec.origin.place_of_item(&field, key).field;
        if let Some(mac) = nic.mac_address {
            add(Claim::Mac(mac), Use::Exclusive, &field_for("mac_address"));
        }
        if let Some(tap) = &nic.tap {
            add(
                Claim::Tap(tap.to_string()),
                Use::Exclusive,
                &field_for("tap"),
            );
        }
        for (index, forward) in nic.forward.iter().enumerate() {
            let port = Claim::Port(forward.protocol, forward.host.get());
            add(
                port,
                use_of_port(forward),
                &format!("{field}.forward[{index}]"),
            );
        }
    }
    for (address, field) in desired.bridged_addresses() {
        add(Claim::Address(address), Use::Exclusive, &field);
    }
    for nic in plan.config.nics.iter().skip(desired.networks.len()) {
        if let Some(mac) = nic.mac {
            add(Claim::Mac(mac), Use::Exclusive, "desired.vmm_args");
        }
    }

    if let Some(vsock) = &desired.vsock {
        if let Some(cid) = vsock.guest_cid {
            add(Claim::Cid(cid), Use::Exclusive, "desired.vsock.guest_cid");
        }
        if let Some(socket) = &vsock.socket {
            let socket = Claim::VsockSocket(real_path(socket));
            add(socket, Use::Exclusive, "desired.vsock.socket");
        }
    }
    claims
}

fn use_of_disk(read_only: bool) -> Use {
    if read_only {
        Use::ReadOnly
    } else {
        Use::Exclusive
    }
}

fn use_of_port(forward: &Forward) -> Use {
    if forward.address.is_unspecified() {
        Use::Exclusive
    } else {
        Use::OnAddress(forward.address)
    }
}

impl Claim {
    fn fix(&self) -> &'static str {
        match self {
            Self::Id(_) => "give each VM its own `id`; without one, the name decides it",
            Self::Disk(_) => "give each its own disk; overlays may share a `base` that none writes",
            Self::Name(_)
            | Self::Mac(_)
            | Self::Address(_)
            | Self::Tap(_)
            | Self::Cid(_)
            | Self::VsockSocket(_)
            | Self::Port(..) => "give each its own, if they are to run on one host",
        }
    }
}

impl Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "the id {id}"),
            Self::Name(name) => write!(f, "the name {name}"),
            Self::Disk(path) => write!(f, "the disk {}", path.display()),
            Self::Mac(mac) => write!(f, "the MAC address {mac}"),
            Self::Address(address) => write!(f, "the address {address}"),
            Self::Tap(name) => write!(f, "the tap {name}"),
            Self::Cid(cid) => write!(f, "CID {cid}"),
            Self::VsockSocket(path) => write!(f, "the socket {}", path.display()),
            Self::Port(Protocol::Tcp, port) => write!(f, "the TCP port {port}"),
            Self::Port(Protocol::Udp, port) => write!(f, "the UDP port {port}"),
        }
    }
}
