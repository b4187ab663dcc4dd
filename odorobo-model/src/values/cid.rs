//! A guest's address on vsock.

use std::fmt::{self, Display};
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::invalid::Invalid;
use super::macros::impl_json_schema;

/// The CIDs that a guest may have. 0, 1 and 2 stand for the hypervisor, the local machine and the
/// host, and `u32::MAX` stands for any CID.
const GUEST_CIDS: Range<u32> = 3..u32::MAX;

const NOT_A_GUEST_CID: Invalid = Invalid {
    cause: "not a guest's CID: 0, 1, 2 and 4294967295 are reserved",
    fix: "use 3 to 4294967294",
};

/// A context id, which is a guest's vsock address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Cid(u32);

impl TryFrom<i64> for Cid {
    type Error = Invalid;

    fn try_from(number: i64) -> Result<Self, Invalid> {
        match u32::try_from(number) {
            Ok(cid) if GUEST_CIDS.contains(&cid) => Ok(Self(cid)),
            _ => Err(NOT_A_GUEST_CID),
        }
    }
}

impl From<Cid> for u64 {
    fn from(cid: Cid) -> Self {
        cid.0.into()
    }
}

impl FromStr for Cid {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number: i64 = text.parse().map_err(|_| NOT_A_GUEST_CID)?;
        Self::try_from(number)
    }
}

impl Display for Cid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl_json_schema!(Cid, {"type": "integer", "minimum": 3, "maximum": 4_294_967_294_u32});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_cids_are_refused() {
        assert_eq!(Cid::try_from(3), Ok(Cid(3)));
        assert_eq!(Cid::try_from(4_294_967_294), Ok(Cid(4_294_967_294)));
        for number in [-1, 2, 4_294_967_295, 4_294_967_299] {
            assert_eq!(Cid::try_from(number), Err(NOT_A_GUEST_CID), "{number}");
        }
    }
}
