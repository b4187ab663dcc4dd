//! Version 2 of network-config, which is netplan's format. The table follows netplan 1.2.

use std::collections::HashSet;

use super::addresses;
use super::nics::Nics;
use crate::lint::conform::{Checker, Effects};
use crate::lint::findings::PartFindings;
use crate::lint::shape::Shape::{
    self, Any, Either, Exact, Fatal, Grouped, List, Mapping, Named, Ruled, Scalar, Word,
};
use crate::lint::shape::{ANY_LIST, ANY_MAPPING, Fault, Key, key, mistaken, required};
use crate::yaml::{GuestType, Node};

const EFFECTS: Effects = Effects {
    of_unknown_key: "netplan refuses the whole file, and images without netplan ignore the key",
    of_wrong_value: "netplan refuses the whole file, and images without netplan may misread it",
};

// netplan reads every scalar as text, so quotes make no difference to it.
const SWITCH: Shape = Ruled(check_switch, &Scalar);
const NUMBER: Shape = Ruled(check_number, &Scalar);
const NAMES: Shape = List(&Scalar);
const HOST: Shape = Ruled(addresses::check_bare_address, &Scalar);
const RENDERER: Shape = Word("networkd NetworkManager sriov");

/// An address may be a mapping, with options below it.
const ADDRESS: Shape = Ruled(
    addresses::check_address_with_prefix,
    &Either(&[Scalar, Named(&ANY_MAPPING)]),
);
const NAMESERVERS: Shape = Mapping(&[key("addresses", List(&HOST)), key("search", NAMES)]);
const ROUTE: Shape = Mapping(&[
    key("to from scope type", Scalar),
    key("via", HOST),
    key("on-link", SWITCH),
    key(
        "metric table mtu congestion-window advertised-receive-window advertised-mss",
        NUMBER,
    ),
    mistaken("gateway", "write `via`"),
]);
const DHCP_OVERRIDES: Shape = Mapping(&[
    key(
        "use-dns use-hostname use-mtu use-ntp use-routes send-hostname",
        SWITCH,
    ),
    key("use-domains hostname", Scalar),
    key("route-metric", NUMBER),
]);

const DEVICE_KEYS: &[Key] = &[
    key(
        "dhcp4 dhcp6 accept-ra optional critical ignore-carrier ipv6-privacy",
        SWITCH,
    ),
    key("addresses", Fatal(&List(&Fatal(&ADDRESS)))),
    key("gateway4", Ruled(addresses::check_gateway4, &Scalar)),
    key("gateway6", Ruled(addresses::check_gateway6, &Scalar)),
    key("nameservers", Fatal(&NAMESERVERS)),
    key(
        "routes",
        Fatal(&List(&Fatal(&Ruled(addresses::check_v2_route, &ROUTE)))),
    ),
    key("dhcp4-overrides dhcp6-overrides", DHCP_OVERRIDES),
    key("mtu ipv6-mtu", NUMBER),
    key("renderer", RENDERER),
    key(
        "macaddress activation-mode dhcp-identifier ipv6-address-generation ipv6-address-token",
        Scalar,
    ),
    key("hairpin port-mac-learning neigh-suppress", SWITCH),
    key("link-local optional-addresses routing-policy", ANY_LIST),
    key("ra-overrides networkmanager", ANY_MAPPING),
    key("openvswitch", Any),
    mistaken("gateway", "write `routes: [{to: 0.0.0.0/0, via: ADDRESS}]`"),
    mistaken(
        "dns dns-nameservers dns_nameservers search",
        "write `nameservers: {addresses: [...], search: [...]}`",
    ),
    mistaken("netmask prefix", "write the prefix after each address"),
];

const MATCH: Shape = Mapping(&[
    key("macaddress name", Scalar),
    key("driver", Either(&[Scalar, NAMES])),
    mistaken("mac", "write `macaddress`"),
]);
const ETHERNET_KEYS: &[Key] = &[
    key("match", Fatal(&MATCH)),
    key("set-name link embedded-switch-mode infiniband-mode", Scalar),
    key("wakeonlan emit-lldp delay-virtual-functions-rebind", SWITCH),
    key(
        "receive-checksum-offload transmit-checksum-offload large-receive-offload",
        SWITCH,
    ),
    key("tcp-segmentation-offload tcp6-segmentation-offload", SWITCH),
    key(
        "generic-segmentation-offload generic-receive-offload",
        SWITCH,
    ),
    key("virtual-function-count", NUMBER),
    key("auth", ANY_MAPPING),
    key("wakeonwlan", ANY_LIST),
];

const BOND_PARAMETERS: Shape = Exact(&[
    key(
        "mode",
        Word(
            "active-backup 802.3ad balance-rr balance-xor balance-tlb balance-alb broadcast \
             balance-tcp balance-slb",
        ),
    ),
    key(
        "primary primary-reselect-policy fail-over-mac-policy transmit-hash-policy",
        Scalar,
    ),
    key(
        "lacp-rate ad-select mii-monitor-interval up-delay down-delay learn-packet-interval",
        Scalar,
    ),
    key(
        "arp-interval arp-validate arp-all-targets arp-ip-target",
        Scalar,
    ),
    key("arp-ip-targets", List(&HOST)),
    key("all-slaves-active all-members-active", SWITCH),
    key(
        "min-links gratuitous-arp gratuitious-arp resend-igmp",
        NUMBER,
    ),
    key("packets-per-slave packets-per-member", NUMBER),
]);
const BRIDGE_PARAMETERS: Shape = Exact(&[
    key(
        "ageing-time aging-time forward-delay hello-time max-age",
        Scalar,
    ),
    key("path-cost port-priority", Any),
    key("priority", NUMBER),
    key("stp", SWITCH),
]);

const ETHERNET: Shape = Ruled(check_set_name, &Grouped(&[DEVICE_KEYS, ETHERNET_KEYS]));
const BOND: Shape = Grouped(&[
    DEVICE_KEYS,
    &[
        key("interfaces", NAMES),
        key("parameters", Fatal(&BOND_PARAMETERS)),
    ],
]);
const BRIDGE: Shape = Grouped(&[
    DEVICE_KEYS,
    &[
        key("interfaces", NAMES),
        key("parameters", Fatal(&BRIDGE_PARAMETERS)),
    ],
]);
const VLAN: Shape = Grouped(&[
    DEVICE_KEYS,
    &[required("id", NUMBER), required("link", Scalar)],
]);

const TOP_LEVEL: Shape = Exact(&[
    key("version", Any),
    key("renderer", RENDERER),
    key("ethernets", Fatal(&Named(&Ruled(check_device, &ETHERNET)))),
    key("bonds", Fatal(&Named(&Ruled(check_device, &BOND)))),
    key("bridges", Fatal(&Named(&Ruled(check_device, &BRIDGE)))),
    key("vlans", Fatal(&Named(&Ruled(check_device, &VLAN)))),
    key("wifis", Fatal(&ANY_MAPPING)),
    key(
        "tunnels vrfs dummy-devices virtual-ethernets modems nm-devices openvswitch",
        Ruled(report_netplan_only, &Any),
    ),
    mistaken("config", "write `version: 1` for a `config` list"),
]);

pub fn check(settings: &Node, nics: &Nics, findings: &mut PartFindings<'_, '_>) {
    Checker::new(&[], EFFECTS, findings).check(settings, &TOP_LEVEL);
    for (name, device) in devices_in(settings, "ethernets") {
        check_names_a_nic(name, device, nics, findings);
    }
    check_references(settings, findings);
}

fn devices_in<'a>(settings: &'a Node, section: &str) -> &'a [(Node, Node)] {
    settings
        .get(section)
        .and_then(Node::entries)
        .unwrap_or_default()
}

fn check_names_a_nic(name: &Node, device: &Node, nics: &Nics, findings: &mut PartFindings<'_, '_>) {
    const BY_MAC: &str = "match: {macaddress: ...}";
    let Some(matcher) = device.get("match") else {
        nics.check_name(name, BY_MAC, findings);
        return;
    };
    if let Some(mac) = matcher.get("macaddress") {
        nics.check_mac(mac, findings);
    }
    if let Some(name) = matcher.get("name") {
        nics.check_name(name, BY_MAC, findings);
    }
    if let Some(driver) = matcher.get("driver") {
        nics.check_driver(driver, findings);
    }
}

/// A bond, a bridge and a VLAN name other devices by their keys in this file.
fn check_references(settings: &Node, findings: &mut PartFindings<'_, '_>) {
    // Open vSwitch has ports that are no devices.
    if settings.get("openvswitch").is_some() {
        return;
    }
    let mut defined = HashSet::new();
    for (_, section) in settings.entries().unwrap_or_default() {
        let devices = section.entries().unwrap_or_default();
        defined.extend(devices.iter().filter_map(|(name, _)| name.text()));
    }
    for section in ["bonds", "bridges", "vlans"] {
        for (_, device) in devices_in(settings, section) {
            let members = device
                .get("interfaces")
                .and_then(Node::items)
                .unwrap_or_default();
            for reference in members.iter().chain(device.get("link")) {
                if reference.text().is_some_and(|name| !defined.contains(name)) {
                    let cause =
                        "no device in this file has this name, so netplan refuses the whole file";
                    findings.warning(reference.at, cause, "correct it, or add it to `ethernets`");
                }
            }
        }
    }
}

fn check_switch(node: &Node) -> Option<Fault> {
    let text = node.text()?;
    if node.boolean() == Some(false) && GuestType::of(node) == GuestType::Text {
        let fault = Fault::new(
            node,
            "the guest reads this as text",
            "write false, without quotes",
        );
        return Some(fault.so("images without netplan may take it for true"));
    }
    if node.boolean().is_some() || matches!(text, "y" | "Y" | "n" | "N") {
        return None;
    }
    Some(Fault::new(
        node,
        "this is not a boolean",
        "write true or false",
    ))
}

fn check_number(node: &Node) -> Option<Fault> {
    if GuestType::of(node) == GuestType::Integer || node.text()?.parse::<u32>().is_ok() {
        return None;
    }
    Some(Fault::new(
        node,
        "this is not a whole number",
        "write its digits alone",
    ))
}

fn check_device(device: &Node) -> Option<Fault> {
    if device.entries().is_some() {
        return None;
    }
    let fix = "give each device a name as its key, and indent its settings below that";
    Some(Fault::new(device, "a device's settings belong here, as a mapping", fix).fatal())
}

fn check_set_name(device: &Node) -> Option<Fault> {
    if device.get("match").is_some() {
        return None;
    }
    let new_name = device.get("set-name")?;
    let fix = "add `match: {macaddress: ...}`";
    Some(Fault::new(
        new_name,
        "`set-name` needs a `match` beside it",
        fix,
    ))
}

fn report_netplan_only(section: &Node) -> Option<Fault> {
    let fix = "nothing, if the image has netplan; otherwise remove it";
    let fault = Fault::new(section, "only netplan knows this section", fix);
    Some(fault.so("on other images cloud-init sets up no network"))
}
