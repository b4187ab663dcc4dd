//! Rules for IP addresses, prefixes and routes.

use std::net::{IpAddr, Ipv4Addr};

use crate::lint::shape::Fault;
use crate::yaml::Node;

const FIX_ADDRESS: &str = "write an IPv4 or IPv6 address, then `/` and the length of its prefix";
const NO_DESTINATION: &str = "this route has no destination";
const NETPLAN_REFUSES: &str = "netplan refuses the whole file";

/// What follows an address.
#[derive(PartialEq, Eq)]
enum Suffix {
    None,
    Prefix,
    /// As in `/255.255.255.0`, which cloud-init takes and netplan does not.
    Netmask,
}

/// Reads an address with or without a prefix, as cloud-init does.
fn parse_network(node: &Node) -> Result<Suffix, Fault> {
    let text = node.text().unwrap_or_default();
    let (address, suffix) = match text.split_once('/') {
        Some((address, suffix)) => (address, Some(suffix)),
        None => (text, None),
    };
    let Some(address) = parse_address(address) else {
        return Err(Fault::new(node, "this is not an IP address", FIX_ADDRESS).fatal());
    };
    let Some(suffix) = suffix else {
        return Ok(Suffix::None);
    };
    let longest = if address.is_ipv4() { 32 } else { 128 };
    if suffix.parse::<u8>().is_ok_and(|length| length <= longest) {
        return Ok(Suffix::Prefix);
    }
    if address.is_ipv4() && is_ipv4_netmask(suffix) {
        return Ok(Suffix::Netmask);
    }
    let fix = "write its length, which is at most 32 for IPv4 and 128 for IPv6";
    Err(Fault::new(node, "this address has no valid prefix after its `/`", fix).fatal())
}

/// An IPv6 address may name its link after `%`.
fn parse_address(text: &str) -> Option<IpAddr> {
    match text.split_once('%') {
        Some((address, _link)) => address.parse().ok().filter(IpAddr::is_ipv6),
        None => text.parse().ok(),
    }
}

/// Python also takes the inverse of a netmask.
fn is_ipv4_netmask(text: &str) -> bool {
    let is_netmask = |bits: u32| bits.leading_ones() + bits.trailing_zeros() == u32::BITS;
    let bits = text.parse().map(Ipv4Addr::to_bits);
    bits.is_ok_and(|bits| is_netmask(bits) || is_netmask(!bits))
}

/// For an item of version 2's `addresses`.
pub fn check_address_with_prefix(node: &Node) -> Option<Fault> {
    node.text()?;
    let fault = match parse_network(node) {
        Err(fault) => return Some(fault),
        Ok(Suffix::Prefix) => return None,
        Ok(Suffix::None) => Fault::new(node, "this address has no prefix", FIX_ADDRESS),
        Ok(Suffix::Netmask) => Fault::new(
            node,
            "this address has a netmask for its prefix",
            FIX_ADDRESS,
        ),
    };
    Some(fault.so(NETPLAN_REFUSES))
}

/// For a gateway or a name server.
pub fn check_bare_address(node: &Node) -> Option<Fault> {
    if node.is_null() || parse_address(node.text()?).is_some() {
        return None;
    }
    let fix = "write one IP address, without a prefix";
    Some(Fault::new(
        node,
        "this is not the IP address of a host",
        fix,
    ))
}

pub fn check_gateway4(node: &Node) -> Option<Fault> {
    if parse_address(node.text()?).is_some_and(|address| address.is_ipv6()) {
        return Some(Fault::new(
            node,
            "`gateway4` has an IPv6 address",
            "write `gateway6`",
        ));
    }
    check_bare_address(node)
}

pub fn check_gateway6(node: &Node) -> Option<Fault> {
    if parse_address(node.text()?).is_some_and(|address| address.is_ipv4()) {
        return Some(Fault::new(
            node,
            "`gateway6` has an IPv4 address",
            "write `gateway4`",
        ));
    }
    check_bare_address(node)
}

/// The first of these keys that has a value.
fn first_given<'a>(mapping: &'a Node, keys: &[&str]) -> Option<&'a Node> {
    let mut values = keys.iter().filter_map(|key| mapping.get(key));
    values.find(|value| !value.is_null() && value.text() != Some(""))
}

/// For a subnet of version 1.
pub fn check_static_subnet(subnet: &Node) -> Option<Fault> {
    if !matches!(subnet.get("type")?.text()?, "static" | "static6") {
        return None;
    }
    let Some(address) = first_given(subnet, &["address", "ip_address"]) else {
        let fix = "give it one `address`, and each further address a subnet of its own";
        return Some(Fault::new(subnet, "this static subnet has no `address`", fix).fatal());
    };
    match parse_network(address) {
        Err(fault) => Some(fault),
        Ok(Suffix::None) if first_given(subnet, &["netmask", "prefix"]).is_none() => {
            let fault = Fault::new(
                address,
                "this address has neither a prefix nor a `netmask`",
                FIX_ADDRESS,
            );
            Some(fault.so("cloud-init guesses the size of its network"))
        }
        Ok(Suffix::None) => check_netmask(subnet, address),
        Ok(Suffix::Prefix | Suffix::Netmask) => None,
    }
}

/// Checks the mapping's `netmask`, which cloud-init uses when `address` has no prefix of its own.
fn check_netmask(mapping: &Node, address: &Node) -> Option<Fault> {
    if mapping.get("prefix").is_some() {
        return None;
    }
    let netmask = first_given(mapping, &["netmask"])?;
    let text = netmask.text().unwrap_or_default();
    let has_length = |longest| text.parse::<u8>().is_ok_and(|length| length <= longest);
    let is_valid = match parse_address(address.text()?)? {
        IpAddr::V4(_) => has_length(32) || is_ipv4_netmask(text),
        IpAddr::V6(_) => has_length(128) || parse_address(text).is_some_and(|mask| mask.is_ipv6()),
    };
    if is_valid {
        return None;
    }
    let fix = "remove it, and write the prefix after the address";
    Some(Fault::new(netmask, "this is not a netmask", fix).fatal())
}

pub fn check_v1_route(route: &Node) -> Option<Fault> {
    route.entries()?;
    let Some(destination) = first_given(route, &["destination", "network"]) else {
        return Some(Fault::new(route, NO_DESTINATION, "add `destination`").fatal());
    };
    check_metric(route).or_else(|| check_destination(route, destination, "gateway"))
}

pub fn check_v2_route(route: &Node) -> Option<Fault> {
    route.entries()?;
    let Some(destination) = first_given(route, &["to"]) else {
        let fix = "add `to` with a network, such as `0.0.0.0/0`, and `via` with the gateway";
        return Some(Fault::new(route, NO_DESTINATION, fix).fatal());
    };
    if let Some(fault) = check_metric(route) {
        return Some(fault);
    }
    let fault = check_destination(route, destination, "via")?;
    // netplan does not look at a route's prefix, and needs no gateway for a default route.
    let passes_netplan = match destination.text().unwrap_or_default().split_once('/') {
        Some((address, _prefix)) => parse_address(address).is_some(),
        None => destination.text() == Some("default") && route.get("via").is_none(),
    };
    if passes_netplan {
        return Some(fault.so("on images without netplan cloud-init sets up no network"));
    }
    Some(fault)
}

fn check_metric(route: &Node) -> Option<Fault> {
    let metric = first_given(route, &["metric"])?;
    if metric
        .text()?
        .starts_with(|c: char| c.is_ascii_digit() || c == '-')
    {
        return None;
    }
    Some(Fault::new(metric, "this metric is not a number", "write its digits").fatal())
}

fn check_destination(route: &Node, destination: &Node, gateway_key: &str) -> Option<Fault> {
    if destination.text() != Some("default") {
        return match parse_network(destination) {
            Err(fault) => Some(fault),
            Ok(Suffix::None) => check_netmask(route, destination),
            Ok(Suffix::Prefix | Suffix::Netmask) => None,
        };
    }
    // The gateway is all that tells IPv4 from IPv6.
    match first_given(route, &[gateway_key]) {
        Some(gateway) => check_bare_address(gateway).map(Fault::fatal),
        None => {
            let fix = "add one, or write `0.0.0.0/0` or `::/0` for `default`";
            Some(Fault::new(route, "this default route has no gateway", fix).fatal())
        }
    }
}
