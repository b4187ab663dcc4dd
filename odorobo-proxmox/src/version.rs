//! The versions of qemu-server, told apart only where they make different seeds from one config.

use std::ops::RangeInclusive;
use std::str::FromStr;

const KNOWN_MAJORS: RangeInclusive<u32> = 7..=9;

const NOT_A_KNOWN_VERSION: &str =
    "write 7, 8, 9, or qemu-server's version, such as 8.2.4; for others, use --instance-id";

/// One form of qemu-server's seed generator, named after the release that introduced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generator {
    /// Writes no `fqdn` for a name without a domain, and always upgrades packages.
    V7,
    /// Always writes an `fqdn`, and upgrades packages only if `ciupgrade` is on.
    V8_0_2,
    /// Upgrades packages unless `ciupgrade` is off.
    V8_0_6,
    /// Writes the network data of a Windows guest in a format of its own.
    V8_2_4,
}

impl Generator {
    /// Every generator, from the oldest to the newest.
    pub const ALL: [Self; 4] = [Self::V7, Self::V8_0_2, Self::V8_0_6, Self::V8_2_4];

    /// The generator in a release, which is given as its major, minor and patch numbers.
    fn in_release(release: (u32, u32, u32)) -> Self {
        if release >= (8, 2, 4) {
            Self::V8_2_4
        } else if release >= (8, 0, 6) {
            Self::V8_0_6
        } else if release >= (8, 0, 2) {
            Self::V8_0_2
        } else {
            Self::V7
        }
    }
}

/// A version of qemu-server, as the user gave it: `8`, `8.2` or `8.2.4`.
///
/// A version such as `8.0` covers several releases, which may make different seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    oldest: Generator,
    newest: Generator,
}

impl Version {
    /// Stands for a version that is not known, and so covers every generator.
    pub(crate) const UNKNOWN: Self = Self {
        oldest: Generator::V7,
        newest: Generator::V8_2_4,
    };

    /// A version that covers this generator alone.
    pub(crate) fn only(generator: Generator) -> Self {
        Self {
            oldest: generator,
            newest: generator,
        }
    }

    /// The generators that this version covers, from the oldest to the newest.
    pub(crate) fn generators(self) -> impl Iterator<Item = Generator> {
        let covered = self.oldest..=self.newest;
        Generator::ALL
            .into_iter()
            .filter(move |generator| covered.contains(generator))
    }

    /// The newest generator that this version covers.
    pub(crate) fn newest_generator(self) -> Generator {
        self.newest
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut numbers = Vec::new();
        for part in text.trim().split(['.', '-']) {
            let number: u32 = part.parse().map_err(|_| NOT_A_KNOWN_VERSION)?;
            numbers.push(number);
        }
        let version = match numbers[..] {
            // A major version alone means its last release.
            [major] => Self::only(Generator::in_release((major, u32::MAX, u32::MAX))),
            [major, minor] => Self {
                oldest: Generator::in_release((major, minor, 0)),
                newest: Generator::in_release((major, minor, u32::MAX)),
            },
            [major, minor, patch] => Self::only(Generator::in_release((major, minor, patch))),
            _ => return Err(NOT_A_KNOWN_VERSION),
        };
        let major = numbers[0];
        if !KNOWN_MAJORS.contains(&major) {
            return Err(NOT_A_KNOWN_VERSION);
        }
        Ok(version)
    }
}

#[cfg(test)]
mod tests {
    use super::Generator::{V7, V8_0_2, V8_0_6, V8_2_4};
    use super::*;

    #[test]
    fn a_version_means_every_generator_that_it_covers() {
        for (text, expected) in [
            ("7.4-7", vec![V7]),
            ("8.0.1", vec![V7]),
            ("8.0.2", vec![V8_0_2]),
            ("8.0.5", vec![V8_0_2]),
            ("8.0.6", vec![V8_0_6]),
            ("8.2.3", vec![V8_0_6]),
            ("8.2.4", vec![V8_2_4]),
            ("8.0", vec![V7, V8_0_2, V8_0_6]),
            ("8.2", vec![V8_0_6, V8_2_4]),
            ("8", vec![V8_2_4]),
            ("9.2.6", vec![V8_2_4]),
        ] {
            let version: Version = text.parse().unwrap();
            let generators: Vec<_> = version.generators().collect();
            assert_eq!(generators, expected, "{text}");
        }
    }

    #[test]
    fn an_unknown_or_malformed_version_is_refused() {
        for text in ["6.4", "10", "", "8.x", "8.1.2.3"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
