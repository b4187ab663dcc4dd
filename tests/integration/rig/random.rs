//! Random numbers that are the same in every run.

/// Multiplying by this spreads small seeds over all 64 bits. It is 2^64 divided by the golden
/// ratio.
const SEED_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Marsaglia's xorshift64 generator.
pub struct Random {
    state: u64,
}

impl Random {
    pub fn new(seed: usize) -> Self {
        // A state of zero would never change.
        let nonzero_seed = seed as u64 + 1;
        Self {
            state: nonzero_seed.wrapping_mul(SEED_MULTIPLIER),
        }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        // The lowest bits are the least random.
        usize::try_from(self.state >> 16).unwrap() % limit
    }

    pub fn byte(&mut self) -> u8 {
        self.below(256).try_into().unwrap()
    }
}
