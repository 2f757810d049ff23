//! A structural index, as in simdjson: a bit for each byte of a body at which a field may end.
//!
//! A field starts where the last one ended, so each search in a line depends on the one before. Finding
//! the next set bit has a lower latency than a vector search, and building the bitmap is one pass with
//! no such dependency. It took JSON lines of 11 keys from about 98 ns to 61, before values.

use super::simd;

pub struct StructuralIndex {
    /// Every bit past the body's end is set.
    bits: Vec<u8>,
}

impl StructuralIndex {
    /// Marks `a`, `b` and the control characters.
    pub fn new(bytes: &[u8], a: u8, b: u8) -> Self {
        let (blocks, rest) = bytes.as_chunks::<32>();
        let mut bits = Vec::with_capacity(blocks.len() + 4);
        simd::mark_structural(blocks, a, b, &mut bits);
        simd::mark_structural(&[simd::padded(rest, 0)], a, b, &mut bits);
        bits.extend([[0xFF; 4]; 3]);
        Self { bits: bits.into_flattened() }
    }

    /// The first marked byte at or after `at`. Every place past the body's end counts as marked.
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
    use super::StructuralIndex;

    #[test]
    fn next_equals_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let min_byte = random.u8(..40);
            let bytes: Vec<u8> = (0..random.usize(..300)).map(|_| random.u8(min_byte..)).collect();
            let structural = StructuralIndex::new(&bytes, b'"', b'\\');
            let mut wanted = bytes.len();
            for at in (0..=bytes.len()).rev() {
                if matches!(bytes.get(at), Some(b'"' | b'\\' | ..0x20)) {
                    wanted = at;
                }
                assert_eq!(structural.next(at), wanted);
            }
        }
    }
}
