//! The rules for the NICs' `ip`.

use std::collections::HashSet;
use std::net::IpAddr;

use super::findings::Findings;
use super::ip::Ip;
use super::root::Desired;

/// The most items in each list of an `ip`.
const MAX_ITEMS: usize = 256;

pub(super) fn check(desired: &Desired, findings: &mut Findings<'_>) {
    for (index, nic) in desired.networks.iter().enumerate() {
        if let Some(ip) = &nic.ip {
            let path = format!("networks[{index}].ip");
            check_reaches_guest(desired, &path, findings);
            check_settings(ip, &path, findings);
        }
    }
    check_no_address_is_repeated(desired, findings);
}

/// An `ip` reaches the guest only through generated network-config in the seed.
fn check_reaches_guest(desired: &Desired, path: &str, findings: &mut Findings<'_>) {
    let Some(cloud_init) = &desired.cloud_init else {
        findings.error(
            path,
            "works through cloud-init, and there is no seed",
            "add `cloud_init: {}`",
        );
        return;
    };
    if cloud_init.network_config.is_some() {
        findings.error(
            path,
            "generates network-config, and `network_config` replaces that",
            "remove one of the two; `null` removes what a fragment has",
        );
    }
}

fn check_settings(ip: &Ip, path: &str, findings: &mut Findings<'_>) {
    let lengths = [
        ip.addresses.len(),
        ip.gateways.len(),
        ip.nameservers.len(),
        ip.search.len(),
    ];
    if lengths.into_iter().any(|length| length > MAX_ITEMS) {
        let cause = format!("a list here is past the limit of {MAX_ITEMS} items");
        findings.error(path, &cause, "write `network_config` instead");
        return;
    }
    check_gets_an_address(ip, path, findings);
    for (index, gateway) in ip.gateways.iter().enumerate() {
        let field = format!("{path}.gateways[{index}]");
        check_gateway(gateway.0, ip, &field, findings);
    }
}

fn check_no_address_is_repeated(desired: &Desired, findings: &mut Findings<'_>) {
    let mut seen = HashSet::new();
    for (address, field) in desired.bridged_addresses() {
        if !seen.insert(address) {
            findings.error(
                field.trim_start_matches("desired."),
                "this VM has the address twice on one bridge and VLAN",
                "keep one",
            );
        }
    }
}

/// Warns of DNS settings on a NIC that gets no address. [`check_gateway`] reports such a NIC if it
/// has a gateway.
fn check_gets_an_address(ip: &Ip, path: &str, findings: &mut Findings<'_>) {
    let gets_an_address = !ip.addresses.is_empty() || ip.dhcp4 || ip.dhcp6;
    let has_dns_settings = !ip.nameservers.is_empty() || !ip.search.is_empty();
    if has_dns_settings && !gets_an_address && ip.gateways.is_empty() {
        findings.warning(
            path,
            "this NIC gets no IPv4 address",
            "add `addresses`, or `dhcp4: true`",
        );
    }
}

fn check_gateway(gateway: IpAddr, ip: &Ip, field: &str, findings: &mut Findings<'_>) {
    let mut own = ip.addresses.clone();
    own.retain(|address| address.ip().is_ipv4() == gateway.is_ipv4());
    let has_dhcp = if gateway.is_ipv4() {
        ip.dhcp4
    } else {
        ip.dhcp6
    };

    let is_own = own.iter().any(|address| address.ip() == gateway);
    if is_own || gateway.is_unspecified() || gateway.is_multicast() || gateway.is_loopback() {
        findings.error(
            field,
            "this is the guest's own address, or one that no router can have",
            "write the router's address",
        );
        return;
    }
    if ip.reaches(gateway) || has_dhcp {
        return;
    }
    if own.is_empty() {
        findings.error(
            field,
            "the NIC has no address of this gateway's IP version",
            "add one to `addresses`, or give the NIC other `gateways`",
        );
    } else if !own.iter().any(|address| address.is_only_one_in_network()) {
        findings.warning(
            field,
            "this gateway is in none of the NIC's networks, and is taken to be on its link",
            "correct it, or the address and its prefix length",
        );
    }
}
