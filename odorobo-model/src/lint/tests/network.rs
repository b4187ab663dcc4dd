//! Network-config, in both versions.

use super::support::{assert_clean, assert_error, assert_warning};

const FIELD: &str = "network_config";

/// Version 2, with these settings for one NIC.
fn ethernet(settings: &str) -> String {
    format!("version: 2\nethernets:\n  eth0: {{{settings}}}")
}

/// Version 1, with these settings for one subnet.
fn subnet(settings: &str) -> String {
    format!("version: 1\nconfig:\n- {{type: physical, name: eth0, subnets: [{{{settings}}}]}}")
}

#[test]
fn a_mac_address_must_be_text_that_matches_a_nic() {
    let matching = |mac| format!("version: 2\nethernets:\n  a: {{match: {{macaddress: {mac}}}}}");
    assert_clean("network_config", matching("'52:54:00:12:34:56'"));
    assert_clean("network_config", matching("02:00:00:00:00:aa"));
    for (mac, expected) in [
        ("52:54:00:12:34:56", "/F:3:27"),
        ("52:54:00:12:34:56", "as a base-60 number"),
        ("02:00:00:00:00:AA", "in lower case"),
        ("52:54:00:12:34:60", "no NIC in the manifest"),
    ] {
        assert_warning("network_config", matching(mac), expected);
    }
    let version_1 =
        "version: 1\nconfig: [{type: physical, name: a, mac_address: '02:00:00:00:00:01'}]";
    assert_warning("network_config", version_1, "no NIC in the manifest");
}

#[test]
fn network_config_needs_a_version_with_or_without_its_wrapper() {
    for payload in [
        "version: 2",
        "network: {version: 2}",
        "network: {version: 1, config: []}",
        "network: {config: disabled}",
    ] {
        assert_clean("network_config", payload);
    }
    for (payload, expected) in [
        ("version: '2'", "cannot use this version"),
        ("network: {version: 3}", "cannot use this version"),
        ("ethernets: {}", "has no `version`"),
        ("[a]", "has no `version`"),
        ("version: 1", "needs a `config` list"),
    ] {
        assert_error("network_config", payload, expected);
    }
}

#[test]
fn what_cloud_init_cannot_parse_is_an_error() {
    for (payload, expected) in [
        (ethernet("addresses: [192.0.2.256/24]"), "/F:3:22"),
        (ethernet("addresses: [192.0.2.1/33]"), "no valid prefix"),
        (ethernet("addresses: 192.0.2.1/24"), "takes a list"),
        (ethernet("nameservers: [192.0.2.1]"), "takes a mapping"),
        (ethernet("routes: [{via: 192.0.2.1}]"), "has no destination"),
        (
            "version: 2\nethernet: {}".into(),
            "did you mean `ethernets`?",
        ),
        (
            "version: 2\nethernets: {dhcp4: true}".into(),
            "a device's settings",
        ),
        (subnet("type: static"), "has no `address`"),
        (
            subnet("type: static, address: 192.0.2.1, netmask: 255.0.255.0"),
            "not a netmask",
        ),
        (
            "version: 1\nconfig: [{type: phisical}]".into(),
            "did you mean `physical`?",
        ),
    ] {
        assert_error(FIELD, payload, expected);
    }
}

#[test]
fn what_only_some_images_refuse_is_a_warning() {
    for (payload, expected) in [
        (
            ethernet("addresses: [192.0.2.1]"),
            "has no prefix, so netplan refuses",
        ),
        (ethernet("gateway: 192.0.2.1"), "`routes: [{to: 0.0.0.0/0"),
        (ethernet("routes: [{to: default}]"), "without netplan"),
        (ethernet("routes: [{to: 10.0.0.0/40}]"), "without netplan"),
        (ethernet("gateway4: 192.0.2.1/24"), "without a prefix"),
        (ethernet("dhcp4: maybe"), "not a boolean"),
        (ethernet("set-name: lan"), "needs a `match`"),
        (
            "version: 2\nvlans: {a: {id: 5, link: eth0}}".into(),
            "no device in this file",
        ),
        (
            subnet("type: static, address: 192.0.2.1"),
            "guesses the size",
        ),
        (subnet("type: dhcp, nameservers: []"), "`dns_nameservers`"),
        (
            "version: 1\nconfig: [{type: nameserver}]".into(),
            "lacks `address`",
        ),
    ] {
        assert_warning(FIELD, payload, expected);
    }
}

#[test]
fn everyday_settings_pass() {
    let fixed = "addresses: [192.0.2.7/24, '2001:db8::7/64'], mtu: 9000, \
        routes: [{to: default, via: 192.0.2.1}], nameservers: {addresses: [192.0.2.1], search: [a]}";
    assert_clean(FIELD, ethernet(fixed));
    assert_clean(
        FIELD,
        subnet("type: static, address: 192.0.2.7, netmask: 255.255.255.0"),
    );
    assert_clean(
        FIELD,
        subnet("type: static6, address: '2001:db8::7/64', gateway: 'fe80::1'"),
    );
}

#[test]
fn a_nic_cannot_have_another_hypervisors_name() {
    let named = |name: &str| format!("version: 2\nethernets:\n  {name}: {{dhcp4: true}}");
    for name in ["ens18", "ens192", "enp1s0", "enp0s31f6", "eno1", "enX0"] {
        assert_warning(FIELD, named(name), "another hypervisor's");
    }
    for name in ["eth0", "ens3", "enp0s4", "lan"] {
        assert_clean(FIELD, named(name));
    }
    let matched = "version: 2\nethernets: {ens18: {match: {macaddress: '02:00:00:00:00:aa'}}}";
    assert_clean(FIELD, matched);
    assert_warning(FIELD, ethernet("match: {driver: vmxnet3}"), "`virtio_net`");
    assert_warning(
        FIELD,
        "version: 1\nconfig: [{type: physical, name: ens18}]",
        "`mac_address`",
    );
}
