//! Parses `ipconfigN`, which gives the addresses of the NIC with the same number.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::config::{Properties, parse_integer};

/// The value of one `ipconfigN`.
#[derive(Debug, PartialEq)]
pub struct IpConfig {
    /// The options `ip` and `gw`.
    pub v4: Option<Addressing>,
    /// The options `ip6` and `gw6`.
    pub v6: Option<Addressing>,
}

/// How a NIC gets its address in one address family.
#[derive(Debug, PartialEq)]
pub enum Addressing {
    /// From a DHCP server.
    Dhcp,
    /// By stateless autoconfiguration. This is for IPv6 only.
    Auto,
    /// The guest sets it itself. This is for IPv6 only.
    Manual,
    /// The config gives it.
    Static(StaticAddress),
}

/// A fixed address. Its parts stay as they were typed, since their spelling changes the id's hash.
#[derive(Debug, PartialEq)]
pub struct StaticAddress {
    /// The address, without its prefix length.
    pub address: String,
    /// The prefix length, in bits.
    pub prefix: String,
    /// The address of the default gateway.
    pub gateway: Option<String>,
}

/// An address family.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl Family {
    fn is_address(self, text: &str) -> bool {
        match self {
            Self::V4 => text.parse::<Ipv4Addr>().is_ok(),
            Self::V6 => text.parse::<Ipv6Addr>().is_ok(),
        }
    }

    fn is_prefix_length(self, text: &str) -> bool {
        let address_bits = match self {
            Self::V4 => Ipv4Addr::BITS,
            Self::V6 => Ipv6Addr::BITS,
        };
        parse_integer(text, 0..=address_bits).is_ok()
    }
}

impl IpConfig {
    /// Parses a value such as `ip=192.0.2.7/24,gw=192.0.2.1,ip6=auto`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut options = Properties::parse(text, None)?;
        let v4 = take_addressing(&mut options, Family::V4)?;
        let v6 = take_addressing(&mut options, Family::V6)?;
        options.finish()?;
        if matches!(v4, Some(Addressing::Auto | Addressing::Manual)) {
            return Err("`ip` is neither dhcp nor ADDRESS/LENGTH".into());
        }
        // To Proxmox, a value with neither address means DHCP for both.
        if v4.is_none() && v6.is_none() {
            return Ok(Self {
                v4: Some(Addressing::Dhcp),
                v6: Some(Addressing::Dhcp),
            });
        }
        Ok(Self { v4, v6 })
    }
}

fn take_addressing(
    options: &mut Properties<'_>,
    family: Family,
) -> Result<Option<Addressing>, String> {
    let (address_option, gateway_option) = match family {
        Family::V4 => ("ip", "gw"),
        Family::V6 => ("ip6", "gw6"),
    };
    let gateway = options.take_parsed(gateway_option, |text| parse_gateway(text, family))?;
    let mut addressing =
        options.take_parsed(address_option, |text| parse_addressing(text, family))?;
    if let Some(Addressing::Static(fixed)) = &mut addressing {
        fixed.gateway = gateway;
    } else if gateway.is_some() {
        return Err(format!(
            "has `{gateway_option}` without a static `{address_option}`"
        ));
    }
    Ok(addressing)
}

fn parse_gateway(text: &str, family: Family) -> Result<String, String> {
    if !family.is_address(text) {
        return Err("is not an address".into());
    }
    Ok(text.to_owned())
}

fn parse_addressing(text: &str, family: Family) -> Result<Addressing, String> {
    if let Some((address, prefix)) = text.split_once('/')
        && family.is_address(address)
        && family.is_prefix_length(prefix)
    {
        return Ok(Addressing::Static(StaticAddress {
            address: address.to_owned(),
            prefix: prefix.to_owned(),
            gateway: None,
        }));
    }
    match text {
        "dhcp" => Ok(Addressing::Dhcp),
        "auto" => Ok(Addressing::Auto),
        "manual" => Ok(Addressing::Manual),
        _ => Err("is neither dhcp nor ADDRESS/LENGTH".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_that_proxmox_cannot_use_are_refused() {
        for (text, expected) in [
            ("ip=manual", "`ip` is neither"),
            ("ip=192.0.2.1", "`ip` is neither"),
            ("ip=192.0.2.1/33", "`ip` is neither"),
            ("ip=dhcp,gw=192.0.2.1", "has `gw` without a static `ip`"),
            ("ip6=192.0.2.1/8", "`ip6` is neither"),
            ("dhcp", "is not `option=value`"),
        ] {
            let cause = IpConfig::parse(text).unwrap_err();
            assert!(cause.contains(expected), "{text}: {cause}");
        }
    }

    #[test]
    fn a_value_without_addresses_means_dhcp_for_both_families() {
        let ipconfig = IpConfig::parse(",").unwrap();
        assert_eq!(ipconfig.v4, Some(Addressing::Dhcp));
        assert_eq!(ipconfig.v6, Some(Addressing::Dhcp));
    }
}
