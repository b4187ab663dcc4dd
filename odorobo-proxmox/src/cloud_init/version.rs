//! The releases of qemu-server, as far as they make different seeds from one config.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generator {
    /// No `fqdn` for a bare name, and always an upgrade.
    V7,
    /// Always an `fqdn`; an upgrade only where `ciupgrade` asks.
    V8_0_2,
    /// An upgrade unless `ciupgrade` declines.
    V8_0_6,
    /// Windows has a network format of its own.
    V8_2_4,
}

const FIRST_RELEASES: [([u32; 3], Generator); 4] = [
    ([7, 0, 0], Generator::V7),
    ([8, 0, 2], Generator::V8_0_2),
    ([8, 0, 6], Generator::V8_0_6),
    ([8, 2, 4], Generator::V8_2_4),
];

/// The generators that a version may mean: `8.0` covers three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    oldest: Generator,
    pub newest: Generator,
}

impl Version {
    pub const ANY: Self = Self {
        oldest: Generator::V7,
        newest: Generator::V8_2_4,
    };

    pub fn only(generator: Generator) -> Self {
        Self {
            oldest: generator,
            newest: generator,
        }
    }

    pub fn generators(self) -> impl Iterator<Item = Generator> {
        let all = FIRST_RELEASES.into_iter().map(|(_, generator)| generator);
        all.filter(move |generator| (self.oldest..=self.newest).contains(generator))
    }
}

impl FromStr for Version {
    type Err = &'static str;

    /// A major version alone is its last release.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FIX: &str =
            "write 7, 8, 9, or qemu-server's version, such as 8.2.4; for others, use --instance-id";
        let numbers: Vec<u32> = text
            .trim()
            .split(['.', '-'])
            .map(str::parse)
            .collect::<Result<_, _>>()
            .or(Err(FIX))?;
        let (oldest, newest) = match numbers[..] {
            [major @ 7..=9] => ([major, u32::MAX, 0], [major, u32::MAX, 0]),
            [major @ 7..=9, minor] => ([major, minor, 0], [major, minor, u32::MAX]),
            [major @ 7..=9, minor, patch] => ([major, minor, patch], [major, minor, patch]),
            _ => return Err(FIX),
        };
        let at = |release| {
            FIRST_RELEASES
                .iter()
                .rfind(|(first, _)| *first <= release)
                .map(|(_, it)| *it)
                .ok_or(FIX)
        };
        Ok(Self {
            oldest: at(oldest)?,
            newest: at(newest)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Generator::*;
    use super::*;

    #[test]
    fn a_version_means_every_generator_that_it_covers() {
        for (text, expected) in [
            ("7.4-7", &[V7][..]),
            ("8.0.1", &[V7]),
            ("8.0.5", &[V8_0_2]),
            ("8.0", &[V7, V8_0_2, V8_0_6]),
            ("8.2", &[V8_0_6, V8_2_4]),
            ("8", &[V8_2_4]),
            ("9.2.6", &[V8_2_4]),
        ] {
            assert_eq!(
                text.parse::<Version>()
                    .unwrap()
                    .generators()
                    .collect::<Vec<_>>(),
                expected,
                "{text}"
            );
        }
        assert!(
            ["6.4", "10", "", "8.x", "8.1.2.3"]
                .iter()
                .all(|text| text.parse::<Version>().is_err())
        );
    }
}
