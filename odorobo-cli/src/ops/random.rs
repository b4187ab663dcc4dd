//! Random numbers, for names and marks that no other host may have.

use odorobo_model::diagnostic::{Context, Result};
use rustix::rand::{GetRandomFlags, getrandom};

pub fn random() -> Result<u64> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty()).cannot("get a random number")?;
    Ok(u64::from_ne_bytes(bytes))
}
