//! The framing of what a VMM sends in a live migration.
//!
//! The stream is a series of requests. Each has a header, which gives the length of the payload
//! that follows it. The payload of `Memory` is a table of ranges, and the content of those ranges
//! follows the table.
//!
//! The last request tells the target to run the guest. If its reply is lost, the source runs the
//! guest too. So we replace that request with the one that leaves the guest paused, and resume it
//! ourselves once the source has ended.

use std::fmt::{self, Display};
use std::time::Duration;

const START: u16 = 1;
const STATE: u16 = 3;
const MEMORY: u16 = 4;
const COMPLETE: u16 = 5;
const COMPLETE_PAUSED: u16 = 8;
/// Later releases may add commands. A number above this one means that we are no longer reading at
/// the start of a header.
const HIGHEST_PLAUSIBLE: u16 = 31;

/// Each range in a table is an address and a length, of eight bytes each.
const RANGE_BYTES: usize = 16;

/// What a request asks of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Take these ranges of memory.
    Memory,
    /// Take the state of the vCPUs and devices. The source has paused the guest by now.
    State,
    /// The guest is complete.
    Complete {
        /// Whether the guest was running, and not paused by its operator.
        was_running: bool,
    },
    /// Anything else, which is passed on as it is.
    Other,
}

/// The start of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What it asks.
    pub command: Command,
    /// The length of its payload.
    pub length: u64,
    /// The header to pass on to the target. A request to run the guest has been replaced by the
    /// request to leave it paused.
    pub for_target: [u8; Self::BYTES],
}

/// The stream is not framed as that of any release that we know.
#[derive(Debug, PartialEq, Eq)]
pub struct UnknownFraming;

impl Display for UnknownFraming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this release of the VMM frames its stream in a way that is unknown here")
    }
}

impl std::error::Error for UnknownFraming {}

impl Header {
    /// The size of a header.
    pub const BYTES: usize = 16;

    /// Reads a header: the command in two bytes, six bytes that only the first request uses, and the
    /// length in eight.
    pub fn parse(mut bytes: [u8; Self::BYTES]) -> Result<Self, UnknownFraming> {
        let number = u16::from_le_bytes([bytes[0], bytes[1]]);
        let is_known = (START..=HIGHEST_PLAUSIBLE).contains(&number);
        if !is_known || (number != START && bytes[2..8] != [0; 6]) {
            return Err(UnknownFraming);
        }
        let command = match number {
            MEMORY => Command::Memory,
            STATE => Command::State,
            COMPLETE => Command::Complete { was_running: true },
            COMPLETE_PAUSED => Command::Complete { was_running: false },
            _ => Command::Other,
        };
        if number == COMPLETE {
            bytes[..2].copy_from_slice(&COMPLETE_PAUSED.to_le_bytes());
        }
        Ok(Self {
            command,
            length: second_number(&bytes),
            for_target: bytes,
        })
    }
}

/// How many bytes of memory the ranges in this table, or in this part of a table, cover.
pub fn bytes_in_ranges(table: &[u8]) -> Result<u64, UnknownFraming> {
    let (ranges, rest) = table.as_chunks::<RANGE_BYTES>();
    if !rest.is_empty() {
        return Err(UnknownFraming);
    }
    let mut total: u64 = 0;
    for range in ranges {
        total = total
            .checked_add(second_number(range))
            .ok_or(UnknownFraming)?;
    }
    Ok(total)
}

fn second_number(bytes: &[u8; 16]) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[8 + index]))
}

/// How long the guest was paused on the source, if the VMM's verbose log says so.
pub fn reported_downtime(log: &str) -> Option<Duration> {
    let (_, rest) = log.rsplit_once(" with a downtime of ")?;
    let (milliseconds, _) = rest.split_once("ms")?;
    milliseconds.parse().ok().map(Duration::from_millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(first: u64, second: u64) -> [u8; 16] {
        (u128::from(second) << 64 | u128::from(first)).to_le_bytes()
    }

    #[test]
    fn only_the_order_to_run_the_guest_is_changed() {
        for number in 1..=9 {
            let header = Header::parse(pair(number, 77)).unwrap();
            let expected = if number == 5 { 8 } else { number };
            assert_eq!((header.for_target, header.length), (pair(expected, 77), 77));
        }
    }

    #[test]
    fn what_is_no_header_is_refused() {
        for first in [0, 32, 5 | 1 << 16, u64::MAX] {
            assert_eq!(Header::parse(pair(first, 0)), Err(UnknownFraming));
        }
        assert!(Header::parse(pair(1 | 1 << 16, 0)).is_ok());
    }

    #[test]
    fn a_table_gives_the_sum_of_its_lengths() {
        let table = [pair(0, 4096), pair(1 << 32, 8192)].concat();
        assert_eq!(bytes_in_ranges(&table), Ok(12288));
        assert_eq!(bytes_in_ranges(&table[1..]), Err(UnknownFraming));
        let endless = [pair(0, u64::MAX), pair(0, 1)].concat();
        assert_eq!(bytes_in_ranges(&endless), Err(UnknownFraming));
    }
}
