//! The few rtnetlink requests that taps need: read, change and delete a link, and read and set a
//! port's VLANs.
//!
//! A message is a `struct nlmsghdr`, a `struct ifinfomsg` and a list of attributes, each padded to
//! four bytes. Numbers are in the host's byte order.

use std::io;
use std::os::fd::OwnedFd;

use libc::{
    IFLA_ADDRESS, IFLA_AF_SPEC, IFLA_EXT_MASK, IFLA_IFALIAS, IFLA_IFNAME, IFLA_INFO_DATA,
    IFLA_INFO_KIND, IFLA_LINKINFO, IFLA_MASTER, IFLA_MTU, RTM_DELLINK, RTM_GETLINK, RTM_SETLINK,
};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

// These have the kernel's names. The libc crate lacks them, or gives them another integer type.
const NLM_F_REQUEST: u16 = 1;
const NLM_F_ACK: u16 = 4;
const NLM_F_DUMP: u16 = 0x300;
const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const NLA_TYPE_MASK: u16 = 0x3fff;
const AF_BRIDGE: u8 = 7;
const IFF_UP: u32 = 1;
const IFLA_CARRIER: u16 = 33;
const RTEXT_FILTER_BRVLAN: u32 = 2;
const IFLA_BR_VLAN_FILTERING: u16 = 7;
const IFLA_BR_VLAN_DEFAULT_PVID: u16 = 39;
const IFLA_BRIDGE_VLAN_INFO: u16 = 2;
const BRIDGE_VLAN_INFO_PVID: u16 = 2;
const BRIDGE_VLAN_INFO_UNTAGGED: u16 = 4;

const MESSAGE_HEADER_SIZE: usize = 16;
const LINK_HEADER_SIZE: usize = 16;
const ATTRIBUTE_HEADER_SIZE: usize = 4;

/// A network interface.
#[derive(Debug)]
pub(super) struct Link {
    pub index: u32,
    pub name: String,
    pub alias: String,
    kind: String,
    pub mtu: u32,
    pub is_up: bool,
    /// The index of the bridge that it is a port of.
    pub bridge: Option<u32>,
    /// A tap has a carrier while a process has it open.
    pub has_carrier: bool,
    pub filters_vlans: bool,
    /// The VLAN that a bridge gives to its new ports, or 0 if it gives none.
    pub default_vlan: u16,
    /// A port's VLANs. The kernel gives them only to [`Netlink::vlans_of`].
    vlans: Vec<PortVlan>,
}

/// A bridge port's membership of one VLAN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PortVlan {
    id: u16,
    flags: u16,
}

impl PortVlan {
    /// The VLAN of the port's untagged traffic.
    pub fn untagged(id: u16) -> Self {
        let flags = BRIDGE_VLAN_INFO_PVID | BRIDGE_VLAN_INFO_UNTAGGED;
        Self { id, flags }
    }
}

impl Link {
    pub fn is_tap(&self) -> bool {
        self.kind == "tun"
    }

    pub fn is_bridge(&self) -> bool {
        self.kind == "bridge"
    }

    fn parse(body: &[u8]) -> Self {
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes)
                .trim_end_matches('\0')
                .to_owned()
        };
        let index = u32_at(body, 4);
        let flags = u32_at(body, 8);
        let attributes = body.get(LINK_HEADER_SIZE..).unwrap_or_default();
        let info = find_attribute(attributes, IFLA_LINKINFO);
        let bridge_info = find_attribute(info, IFLA_INFO_DATA);
        let bridge = u32_at(find_attribute(attributes, IFLA_MASTER), 0);
        let mut vlans = Vec::new();
        let bridge_spec = find_attribute(attributes, IFLA_AF_SPEC);
        for vlan in attributes_of_type(bridge_spec, IFLA_BRIDGE_VLAN_INFO) {
            vlans.push(PortVlan {
                id: u16_at(vlan, 2),
                flags: u16_at(vlan, 0),
            });
        }
        Self {
            index,
            is_up: flags & IFF_UP != 0,
            bridge: (bridge != 0).then_some(bridge),
            vlans,
            name: text(find_attribute(attributes, IFLA_IFNAME)),
            alias: text(find_attribute(attributes, IFLA_IFALIAS)),
            kind: text(find_attribute(info, IFLA_INFO_KIND)),
            mtu: u32_at(find_attribute(attributes, IFLA_MTU), 0),
            has_carrier: find_attribute(attributes, IFLA_CARRIER) == [1],
            filters_vlans: find_attribute(bridge_info, IFLA_BR_VLAN_FILTERING) == [1],
            default_vlan: u16_at(find_attribute(bridge_info, IFLA_BR_VLAN_DEFAULT_PVID), 0),
        }
    }
}

/// Something to change about a link.
pub(super) enum Setting<'a> {
    Alias(&'a str),
    Address([u8; 6]),
    Mtu(u32),
    /// Join the bridge with this index.
    Bridge(u32),
    NoBridge,
}

impl Setting<'_> {
    fn to_attribute(&self) -> Vec<u8> {
        match self {
            Self::Alias(alias) => attribute(IFLA_IFALIAS, alias.as_bytes()),
            Self::Address(address) => attribute(IFLA_ADDRESS, address),
            Self::Mtu(mtu) => attribute(IFLA_MTU, &mtu.to_ne_bytes()),
            Self::Bridge(index) => attribute(IFLA_MASTER, &index.to_ne_bytes()),
            Self::NoBridge => attribute(IFLA_MASTER, &0_u32.to_ne_bytes()),
        }
    }
}

/// A request about one link, or about all.
#[derive(Default)]
struct Request {
    message_type: u16,
    /// Whether it asks for every link.
    is_dump: bool,
    family: u8,
    index: u32,
    /// The interface's flags to turn on.
    raised_flags: u32,
    /// The interface's flags to turn off.
    lowered_flags: u32,
    attributes: Vec<u8>,
}

impl Request {
    fn encode(&self) -> io::Result<Vec<u8>> {
        let length = MESSAGE_HEADER_SIZE + LINK_HEADER_SIZE + self.attributes.len();
        let flags = NLM_F_REQUEST | if self.is_dump { NLM_F_DUMP } else { NLM_F_ACK };
        let mut bytes = Vec::with_capacity(length);
        // `struct nlmsghdr`. The sequence number and the port stay 0.
        bytes.extend(
            u32::try_from(length)
                .map_err(io::Error::other)?
                .to_ne_bytes(),
        );
        bytes.extend(self.message_type.to_ne_bytes());
        bytes.extend(flags.to_ne_bytes());
        bytes.extend([0; 8]);
        // `struct ifinfomsg`, which ends with the new flags and the mask of those that change.
        bytes.extend([self.family, 0, 0, 0]);
        bytes.extend(self.index.to_ne_bytes());
        bytes.extend(self.raised_flags.to_ne_bytes());
        bytes.extend((self.raised_flags | self.lowered_flags).to_ne_bytes());
        bytes.extend(&self.attributes);
        Ok(bytes)
    }
}

pub(super) struct Netlink(OwnedFd);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        let socket = net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok(Self(socket))
    }

    pub fn link(&self, name: &str) -> io::Result<Option<Link>> {
        let attributes = attribute(IFLA_IFNAME, format!("{name}\0").as_bytes());
        let reply = self.send(Request {
            message_type: RTM_GETLINK,
            attributes,
            ..Request::default()
        });
        match reply {
            Ok(mut links) => Ok(links.pop()),
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn links(&self) -> io::Result<Vec<Link>> {
        self.send(Request {
            message_type: RTM_GETLINK,
            is_dump: true,
            ..Request::default()
        })
    }

    /// Changes a link, and brings it up.
    pub fn set(&self, index: u32, settings: &[Setting<'_>]) -> io::Result<()> {
        let attributes = settings.iter().flat_map(Setting::to_attribute).collect();
        self.send(Request {
            message_type: RTM_SETLINK,
            index,
            raised_flags: IFF_UP,
            attributes,
            ..Request::default()
        })?;
        Ok(())
    }

    pub fn set_down(&self, index: u32) -> io::Result<()> {
        self.send(Request {
            message_type: RTM_SETLINK,
            index,
            lowered_flags: IFF_UP,
            ..Request::default()
        })?;
        Ok(())
    }

    /// The VLANs of a bridge's port.
    pub fn vlans_of(&self, port: u32) -> io::Result<Vec<PortVlan>> {
        let ports = self.send(Request {
            message_type: RTM_GETLINK,
            is_dump: true,
            family: AF_BRIDGE,
            attributes: attribute(IFLA_EXT_MASK, &RTEXT_FILTER_BRVLAN.to_ne_bytes()),
            ..Request::default()
        })?;
        let found = ports.into_iter().find(|link| link.index == port);
        Ok(found.map(|link| link.vlans).unwrap_or_default())
    }

    /// Takes a bridge's port out of the VLANs `old`, and puts it in `new`.
    pub fn replace_vlans(&self, port: u32, old: &[PortVlan], new: &[PortVlan]) -> io::Result<()> {
        for vlan in old {
            self.send(vlan_request(RTM_DELLINK, port, *vlan))?;
        }
        for vlan in new {
            self.send(vlan_request(RTM_SETLINK, port, *vlan))?;
        }
        Ok(())
    }

    pub fn delete(&self, index: u32) -> io::Result<()> {
        self.send(Request {
            message_type: RTM_DELLINK,
            index,
            ..Request::default()
        })?;
        Ok(())
    }

    /// Sends a request, and returns the links that the kernel describes before its last message.
    fn send(&self, request: Request) -> io::Result<Vec<Link>> {
        net::send(&self.0, &request.encode()?, SendFlags::empty())?;
        let mut links = Vec::new();
        let mut buffer = vec![0; 1 << 16];
        loop {
            let (received, _) = net::recv(&self.0, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..received];
            while let Some(message) = rest.get(..u32_at(rest, 0) as usize)
                && let Some(body) = message.get(MESSAGE_HEADER_SIZE..)
            {
                let message_type = u16_at(message, 4);
                if message_type == NLMSG_ERROR || message_type == NLMSG_DONE {
                    // Both hold a negated errno. An error of 0 is the acknowledgement.
                    return match u32_at(body, 0).cast_signed() {
                        0 => Ok(links),
                        code => Err(io::Error::from_raw_os_error(-code)),
                    };
                }
                links.push(Link::parse(body));
                rest = rest
                    .get(message.len().next_multiple_of(4)..)
                    .unwrap_or_default();
            }
        }
    }
}

fn vlan_request(message_type: u16, port: u32, vlan: PortVlan) -> Request {
    let info = attribute(
        IFLA_BRIDGE_VLAN_INFO,
        &[vlan.flags.to_ne_bytes(), vlan.id.to_ne_bytes()].concat(),
    );
    Request {
        message_type,
        family: AF_BRIDGE,
        index: port,
        attributes: attribute(IFLA_AF_SPEC, &info),
        ..Request::default()
    }
}

fn attribute(attribute_type: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from(ATTRIBUTE_HEADER_SIZE + value.len()).unwrap_or(u16::MAX);
    let mut bytes = [&length.to_ne_bytes(), &attribute_type.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// The value of one attribute in a list of them. It is empty if the attribute is absent.
fn find_attribute(attributes: &[u8], attribute_type: u16) -> &[u8] {
    let values = attributes_of_type(attributes, attribute_type);
    values.first().copied().unwrap_or_default()
}

/// The value of each attribute of this type in a list of them.
fn attributes_of_type(mut attributes: &[u8], attribute_type: u16) -> Vec<&[u8]> {
    let mut values = Vec::new();
    loop {
        let length = usize::from(u16_at(attributes, 0));
        let Some(value) = attributes.get(ATTRIBUTE_HEADER_SIZE..length) else {
            return values;
        };
        if u16_at(attributes, 2) & NLA_TYPE_MASK == attribute_type {
            values.push(value);
        }
        attributes = attributes
            .get(length.next_multiple_of(4)..)
            .unwrap_or_default();
    }
}

/// The number at this offset, or 0 if the bytes end before it.
fn u16_at(bytes: &[u8], offset: usize) -> u16 {
    let rest = bytes.get(offset..).unwrap_or_default();
    rest.first_chunk()
        .map_or(0, |number| u16::from_ne_bytes(*number))
}

/// The number at this offset, or 0 if the bytes end before it.
fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    let rest = bytes.get(offset..).unwrap_or_default();
    rest.first_chunk()
        .map_or(0, |number| u32::from_ne_bytes(*number))
}
