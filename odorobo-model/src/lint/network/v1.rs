//! Version 1 of network-config: a list of entries, each with a `type`.

use std::collections::HashSet;

use super::addresses;
use super::nics::Nics;
use crate::lint::conform::{Checker, Effects};
use crate::lint::findings::PartFindings;
use crate::lint::shape::Shape::{
    self, Any, Boolean, Either, Fatal, Grouped, Integer, List, Mapping, Null, OffSchema, Ruled,
    Scalar, Text, Word,
};
use crate::lint::shape::{ANY_MAPPING, Fault, Key, TEXTS, USE_LIST, key, mistaken, required};
use crate::values::InterfaceName;
use crate::yaml::Node;

const EFFECTS: Effects = Effects {
    of_unknown_key: "cloud-init ignores it",
    of_wrong_value: "the network may not be set up as it is written",
};

const HOST: Shape = Ruled(addresses::check_bare_address, &Text);
const ROUTE_KEYS: &[Key] = &[
    key("type", Word("route")),
    key("destination network", Text),
    key("netmask", Text),
    key("gateway", HOST),
    key("metric", Integer),
    key(
        "prefix mtu table",
        OffSchema(&Scalar, "remove it, or use version 2"),
    ),
    mistaken("to", "write `destination`"),
    mistaken("via", "write `gateway`"),
];
const ROUTE: Shape = Ruled(addresses::check_v1_route, &Mapping(ROUTE_KEYS));

const SUBNET_KEYS: &[Key] = &[
    required(
        "type",
        Word(
            "static static6 dhcp dhcp4 dhcp6 manual \
             ipv6_slaac ipv6_dhcpv6-stateful ipv6_dhcpv6-stateless",
        ),
    ),
    key("address netmask broadcast", Text),
    key("gateway", HOST),
    key(
        "dns_nameservers",
        Either(&[List(&HOST), OffSchema(&Text, USE_LIST)]),
    ),
    key("dns_search", Either(&[TEXTS, OffSchema(&Text, USE_LIST)])),
    key("routes", Fatal(&List(&Fatal(&ROUTE)))),
    key("control", Word("auto manual hotplug")),
    key("ipv4 ipv6", Boolean),
    key("metric", Integer),
    key("mtu", OffSchema(&Integer, "move it to the NIC")),
    key(
        "prefix ip_address",
        OffSchema(&Scalar, "write `address`, with its prefix"),
    ),
    mistaken("nameservers nameserver dns", "write `dns_nameservers`"),
    mistaken("gateway4 gateway6", "write `gateway`"),
];
const SUBNET: Shape = Fatal(&Ruled(
    addresses::check_static_subnet,
    &Mapping(SUBNET_KEYS),
));

const INTERFACE_KEYS: &[Key] = &[
    key("type", Any),
    required("name", Ruled(check_name_length, &Text)),
    // `guest_yaml` already warns of a MAC address that the guest reads as a number.
    key("mac_address", Scalar),
    key("mtu", Either(&[Integer, Null])),
    key("subnets", Fatal(&Either(&[List(&SUBNET), Null]))),
    key(
        "accept-ra",
        Either(&[Boolean, OffSchema(&Text, "remove the quotes")]),
    ),
    mistaken("macaddress mac", "write `mac_address`"),
    mistaken(
        "address addresses gateway netmask dhcp4",
        "move it to an item of `subnets`",
    ),
];

/// Each `type` of entry, and its shape.
const ENTRIES: [(&str, Shape); 8] = [
    (
        "physical",
        Grouped(&[
            INTERFACE_KEYS,
            &[
                key("keep_configuration", Boolean),
                key(
                    "wakeonlan optional params",
                    OffSchema(&Any, "remove it, or use version 2"),
                ),
            ],
        ]),
    ),
    (
        "bond",
        Grouped(&[
            INTERFACE_KEYS,
            &[
                required("bond_interfaces", TEXTS),
                required("params", ANY_MAPPING),
            ],
        ]),
    ),
    (
        "bridge",
        Grouped(&[
            INTERFACE_KEYS,
            &[
                required("bridge_interfaces", TEXTS),
                key("params", ANY_MAPPING),
            ],
        ]),
    ),
    (
        "vlan",
        Grouped(&[
            INTERFACE_KEYS,
            &[required("vlan_link", Text), required("vlan_id", Integer)],
        ]),
    ),
    (
        "nameserver",
        Mapping(&[
            key("type", Any),
            required("address", Either(&[List(&HOST), HOST])),
            key("search", Either(&[TEXTS, OffSchema(&Text, USE_LIST)])),
            key("interface", Text),
        ]),
    ),
    ("route", Ruled(check_has_destination, &ROUTE)),
    (
        "infiniband",
        OffSchema(&Grouped(&[INTERFACE_KEYS]), "remove it"),
    ),
    ("loopback", OffSchema(&ANY_MAPPING, "remove it")),
];

/// What every entry must be, before its type is known.
const TYPE: Shape = Fatal(&Word(
    "physical bond bridge vlan nameserver route infiniband loopback",
));
const TYPED_ENTRY: Shape = Fatal(&Ruled(report_missing_type, &ANY_MAPPING));

const TOP_LEVEL: Shape = Mapping(&[key("version config", Any)]);

pub fn check(settings: &Node, version: &Node, nics: &Nics, findings: &mut PartFindings<'_, '_>) {
    let Some(entries) = settings.get("config").and_then(Node::items) else {
        findings.error(
            version.at,
            "version 1 needs a `config` list",
            "add one, or use version 2",
        );
        return;
    };
    Checker::new(&[], EFFECTS, findings).check(settings, &TOP_LEVEL);
    for entry in entries {
        check_entry(entry, findings);
        if type_of(entry) == Some("physical") {
            check_names_a_nic(entry, nics, findings);
        }
    }
    check_interfaces_of_nameservers(entries, findings);
}

fn type_of(entry: &Node) -> Option<&str> {
    entry.get("type")?.text()
}

fn check_entry(entry: &Node, findings: &mut PartFindings<'_, '_>) {
    let path = ["config", "[]"];
    let Some(type_name) = entry.get("type") else {
        Checker::new(&path, EFFECTS, findings).check(entry, &TYPED_ENTRY);
        return;
    };
    match ENTRIES
        .iter()
        .find(|(name, _)| type_name.text() == Some(name))
    {
        Some((_, shape)) => Checker::new(&path, EFFECTS, findings).check(entry, shape),
        None => Checker::new(&["config", "[]", "type"], EFFECTS, findings).check(type_name, &TYPE),
    }
}

fn check_names_a_nic(entry: &Node, nics: &Nics, findings: &mut PartFindings<'_, '_>) {
    // With a MAC address, the NIC is given the name, whatever it is.
    if let Some(mac) = entry.get("mac_address") {
        nics.check_mac(mac, findings);
    } else if let Some(name) = entry.get("name") {
        nics.check_name(name, "mac_address", findings);
    }
}

fn check_interfaces_of_nameservers(entries: &[Node], findings: &mut PartFindings<'_, '_>) {
    let mut names = HashSet::new();
    for entry in entries {
        names.extend(entry.get("name").and_then(Node::text));
        for key in ["bond_interfaces", "bridge_interfaces"] {
            let members = entry.get(key).and_then(Node::items).unwrap_or_default();
            names.extend(members.iter().filter_map(Node::text));
        }
    }
    for entry in entries {
        if type_of(entry) == Some("nameserver")
            && entry.get("address").is_some()
            && let Some(interface) = entry.get("interface")
            && !names.contains(interface.text().unwrap_or_default())
        {
            let fault = Fault::new(
                interface,
                "no entry has this `name`",
                "correct it, or remove `interface`",
            );
            Checker::new(&[], EFFECTS, findings).report_fault(&fault.fatal());
        }
    }
}

fn report_missing_type(entry: &Node) -> Option<Fault> {
    entry.entries()?;
    let fix = "start it with `- type:`, and put no `-` before its other keys";
    Some(Fault::new(entry, "this entry has no `type`", fix).fatal())
}

fn check_name_length(name: &Node) -> Option<Fault> {
    if name.text()?.len() <= InterfaceName::MAX_BYTES {
        return None;
    }
    Some(Fault::new(
        name,
        "this name is too long for an interface",
        "use at most 15 characters",
    ))
}

/// Outside a subnet, `network` does not stand for `destination`.
fn check_has_destination(route: &Node) -> Option<Fault> {
    if route.get("destination").is_some() {
        return None;
    }
    let fault = Fault::new(
        route,
        "this route has no `destination`",
        "add it, with its prefix",
    );
    Some(fault.so("cloud-init skips it"))
}
