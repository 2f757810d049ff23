//! A bit for each byte of a body at which a field may end.
//!
//! A field starts where the last one ended, so a line is a chain of searches, each waiting for the
//! one before. A look at these bits is a shorter link than a vector search, and making them is one
//! pass in which nothing waits. It took JSON lines of 11 keys from about 98 ns to 61, before values.

use super::simd;

pub struct Stops {
    /// Every bit past the body's end is set.
    bits: Vec<u8>,
}

impl Stops {
    /// Marks `a`, `b` and the control characters.
    pub fn new(bytes: &[u8], a: u8, b: u8) -> Self {
        let (blocks, rest) = bytes.as_chunks::<32>();
        let mut bits = Vec::with_capacity(blocks.len() + 4);
        simd::mark_stops(blocks, a, b, &mut bits);
        simd::mark_stops(&[simd::padded(rest, 0)], a, b, &mut bits);
        bits.extend([[0xFF; 4]; 3]);
        Self { bits: bits.into_flattened() }
    }

    /// The first stop at or after `at`. Each place past the body's end is one.
    #[inline(always)]
    pub fn next(&self, mut at: usize) -> usize {
        while let Some(word) = simd::window(&self.bits, at / 8) {
            let ahead = u64::from_le_bytes(*word) >> (at % 8);
            if ahead != 0 {
                return at + ahead.trailing_zeros() as usize;
            }
            at += 56;
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::Stops;

    #[test]
    fn next_equals_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let least = random.u8(..40);
            let bytes: Vec<u8> = (0..random.usize(..300)).map(|_| random.u8(least..)).collect();
            let stops = Stops::new(&bytes, b'"', b'\\');
            let mut wanted = bytes.len();
            for at in (0..=bytes.len()).rev() {
                if matches!(bytes.get(at), Some(b'"' | b'\\' | ..0x20)) {
                    wanted = at;
                }
                assert_eq!(stops.next(at), wanted);
            }
        }
    }
}
