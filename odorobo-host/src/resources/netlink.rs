//! The few rtnetlink requests that taps need: read, change and delete a link, and set a port's VLAN.

use std::io;
use std::os::fd::OwnedFd;

use libc::{
    IFLA_ADDRESS, IFLA_AF_SPEC, IFLA_IFALIAS, IFLA_IFNAME, IFLA_INFO_DATA, IFLA_INFO_KIND,
    IFLA_LINKINFO, IFLA_MASTER, IFLA_MTU, RTM_DELLINK, RTM_GETLINK, RTM_SETLINK,
};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

const REQUEST: u16 = 1;
const ACKNOWLEDGE: u16 = 4;
const DUMP: u16 = 0x300;
const MESSAGE_ERROR: u16 = 2;
const MESSAGE_DONE: u16 = 3;
const HEADER: usize = 16;
const LINK_HEADER: usize = 16;
const FAMILY_BRIDGE: u8 = 7;
const FLAG_UP: u32 = 1;
const FLAG_CARRIER: u32 = 1 << 16;
const BRIDGE_VLAN_FILTERING: u16 = 7;
const BRIDGE_DEFAULT_VLAN: u16 = 39;
const PORT_VLAN: u16 = 2;
const VLAN_PVID_UNTAGGED: u16 = 2 | 4;

#[derive(Debug, Default)]
pub struct Link {
    pub index: u32,
    pub name: String,
    pub alias: String,
    /// Such as `bridge` or `tun`.
    pub kind: String,
    pub mtu: u32,
    /// A tap has a carrier while a process has it open.
    pub has_carrier: bool,
    pub filters_vlans: bool,
    /// The VLAN that a bridge gives its new ports; 0 for none.
    pub default_vlan: u16,
}

pub enum Setting<'a> {
    Alias(&'a str),
    Address([u8; 6]),
    Mtu(u32),
    /// A bridge's index, or 0 to leave it.
    Bridge(u32),
}

pub struct Netlink(OwnedFd);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        Ok(Self(net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            None,
        )?))
    }

    pub fn link(&self, name: &str) -> io::Result<Option<Link>> {
        match self.request(
            RTM_GETLINK,
            ACKNOWLEDGE,
            header(0, 0, 0),
            &attribute(IFLA_IFNAME, format!("{name}\0").as_bytes()),
        ) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
            links => Ok(links?.pop()),
        }
    }

    pub fn links(&self) -> io::Result<Vec<Link>> {
        self.request(RTM_GETLINK, DUMP, header(0, 0, 0), &[])
    }

    /// Changes a link, and brings it up.
    pub fn set(&self, index: u32, settings: &[Setting<'_>]) -> io::Result<()> {
        let encode = |setting: &Setting<'_>| match setting {
            Setting::Alias(alias) => attribute(IFLA_IFALIAS, alias.as_bytes()),
            Setting::Address(address) => attribute(IFLA_ADDRESS, address),
            Setting::Mtu(mtu) => attribute(IFLA_MTU, &mtu.to_ne_bytes()),
            Setting::Bridge(bridge) => attribute(IFLA_MASTER, &bridge.to_ne_bytes()),
        };
        let attributes: Vec<_> = settings.iter().flat_map(encode).collect();
        self.request(
            RTM_SETLINK,
            ACKNOWLEDGE,
            header(0, index, FLAG_UP),
            &attributes,
        )
        .map(drop)
    }

    /// Moves a bridge port from the bridge's default VLAN to `vlan`, untagged.
    pub fn set_vlan(&self, port: u32, default: u16, vlan: u16) -> io::Result<()> {
        for (request, flags, vlan) in [
            (RTM_DELLINK, 0, default),
            (RTM_SETLINK, VLAN_PVID_UNTAGGED, vlan),
        ] {
            let info = attribute(
                PORT_VLAN,
                &[flags.to_ne_bytes(), vlan.to_ne_bytes()].concat(),
            );
            if vlan != 0 {
                self.request(
                    request,
                    ACKNOWLEDGE,
                    header(FAMILY_BRIDGE, port, 0),
                    &attribute(IFLA_AF_SPEC, &info),
                )?;
            }
        }
        Ok(())
    }

    pub fn delete(&self, index: u32) -> io::Result<()> {
        self.request(RTM_DELLINK, ACKNOWLEDGE, header(0, index, 0), &[])
            .map(drop)
    }

    fn request(
        &self,
        kind: u16,
        flags: u16,
        link: Vec<u8>,
        attributes: &[u8],
    ) -> io::Result<Vec<Link>> {
        let length =
            u32::try_from(HEADER + link.len() + attributes.len()).map_err(io::Error::other)?;
        let fields = [
            &length.to_ne_bytes()[..],
            &kind.to_ne_bytes(),
            &(REQUEST | flags).to_ne_bytes(),
            &[0; 8],
            &link,
            attributes,
        ];
        net::send(&self.0, &fields.concat(), SendFlags::empty())?;
        let (mut links, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
        loop {
            let (received, _) = net::recv(&self.0, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..received];
            while let Some(message) = rest
                .get(..word(rest, 0) as usize)
                .filter(|message| message.len() >= HEADER)
            {
                if let MESSAGE_ERROR | MESSAGE_DONE = half(message, 4) {
                    let code = word(message, HEADER).cast_signed();
                    return if code == 0 {
                        Ok(links)
                    } else {
                        Err(io::Error::from_raw_os_error(-code))
                    };
                }
                links.push(parse_link(&message[HEADER..]));
                rest = rest
                    .get(message.len().next_multiple_of(4)..)
                    .unwrap_or_default();
            }
        }
    }
}

/// `struct ifinfomsg`, raising the given flags.
fn header(family: u8, index: u32, flags: u32) -> Vec<u8> {
    [
        [family, 0, 0, 0],
        index.to_ne_bytes(),
        flags.to_ne_bytes(),
        flags.to_ne_bytes(),
    ]
    .concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from(4 + value.len()).unwrap_or(u16::MAX);
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn half(bytes: &[u8], at: usize) -> u16 {
    bytes
        .get(at..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .map_or(0, u16::from_ne_bytes)
}

fn word(bytes: &[u8], at: usize) -> u32 {
    bytes
        .get(at..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .map_or(0, u32::from_ne_bytes)
}

/// The value of one attribute; empty when it is absent.
fn find(mut attributes: &[u8], kind: u16) -> &[u8] {
    while let Some(value) = attributes.get(4..half(attributes, 0).into()) {
        // The top two bits are flags.
        if half(attributes, 2) & 0x3fff == kind {
            return value;
        }
        attributes = attributes
            .get(4 + value.len().next_multiple_of(4)..)
            .unwrap_or_default();
    }
    &[]
}

fn parse_link(message: &[u8]) -> Link {
    let text = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes)
            .trim_end_matches('\0')
            .to_owned()
    };
    let attributes = message.get(LINK_HEADER..).unwrap_or_default();
    let info = find(attributes, IFLA_LINKINFO);
    let bridge = find(info, IFLA_INFO_DATA);
    Link {
        index: word(message, 4),
        name: text(find(attributes, IFLA_IFNAME)),
        alias: text(find(attributes, IFLA_IFALIAS)),
        kind: text(find(info, IFLA_INFO_KIND)),
        mtu: word(find(attributes, IFLA_MTU), 0),
        has_carrier: word(message, 8) & FLAG_CARRIER != 0,
        filters_vlans: find(bridge, BRIDGE_VLAN_FILTERING) == [1],
        default_vlan: half(find(bridge, BRIDGE_DEFAULT_VLAN), 0),
    }
}
