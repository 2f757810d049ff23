//! Searching and comparing a few bytes at a time: SSE2 on x86-64, plain loops elsewhere.
//!
//! Fields are short, so `memchr`'s call and set-up cost more than its search. These functions are
//! inlined, and read on past a field's end to avoid branching on its length. Every x86-64 CPU has
//! SSE2; only the one pass over a whole body gains from AVX2, which is chosen at run time.

#[cfg(not(target_arch = "x86_64"))]
use portable as lanes;
#[cfg(target_arch = "x86_64")]
use x86 as lanes;

/// The bytes that one comparison covers. Bit `n` of a mask stands for byte `n`.
pub type Block = [u8; 16];

/// The first `a` or `b` in `bytes[from..end]`, or `end`.
#[inline(always)]
pub fn find(bytes: &[u8], from: usize, end: usize, a: u8, b: u8) -> usize {
    search(bytes, from, end, |block| lanes::equal(block, &[a; 16]) | lanes::equal(block, &[b; 16]))
}

/// Appends, for each block, which of its bytes are `a`, `b` or a control character.
pub fn mark_structural(blocks: &[[u8; 32]], a: u8, b: u8, masks: &mut Vec<[u8; 4]>) {
    #[cfg(target_arch = "x86_64")]
    if x86::mark_structural_with_avx2(blocks, a, b, masks) {
        return;
    }
    masks.extend(blocks.iter().map(|pair| {
        let (halves, _) = pair.as_chunks();
        (lanes::structural(&halves[0], a, b) | lanes::structural(&halves[1], a, b) << 16)
            .to_le_bytes()
    }));
}

/// The first quote in `bytes[from..end]` that no backslash escapes, and whether it passed any.
#[inline(always)]
pub fn find_closing_quote(bytes: &[u8], mut from: usize, end: usize) -> Option<(usize, bool)> {
    let mut has_escapes = false;
    loop {
        let at = find(bytes, from, end, b'"', b'\\');
        match bytes[at..end] {
            [b'"', ..] => return Some((at, has_escapes)),
            [_, _, ..] => (from, has_escapes) = (at + 2, true),
            _ => return None,
        }
    }
}

/// Which bytes are not ASCII digits. The bits past the block are set.
#[inline(always)]
pub fn non_digits(block: &Block) -> u32 {
    !lanes::digits(block)
}

/// As [`non_digits`], for two blocks.
#[inline(always)]
pub fn non_digits_of_pair(pair: &[u8; 32]) -> u64 {
    let (blocks, _) = pair.as_chunks();
    !u64::from(lanes::digits(&blocks[0]) | lanes::digits(&blocks[1]) << 16)
}

/// Which bytes are the same in both blocks.
#[inline(always)]
pub fn equal(a: &Block, b: &Block) -> u32 {
    lanes::equal(a, b)
}

/// The `N` bytes at `at`, if there are that many.
#[inline(always)]
pub fn window<const N: usize>(bytes: &[u8], at: usize) -> Option<&[u8; N]> {
    bytes.get(at..at + N)?.first_chunk()
}

/// The `N` bytes at `at`, with zeros past the end.
#[inline(always)]
pub fn padded<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    #[cold]
    fn copy<const N: usize>(rest: &[u8]) -> [u8; N] {
        let mut all = [0; N];
        all[..rest.len()].copy_from_slice(rest);
        all
    }
    match window(bytes, at) {
        Some(window) => *window,
        None => copy(bytes.get(at..).unwrap_or_default()),
    }
}

#[inline(always)]
fn search(bytes: &[u8], mut at: usize, end: usize, mask: impl Fn(&Block) -> u32) -> usize {
    // Two blocks a turn, so that nearly every field ends in the first and the loop is predicted.
    while let Some(pair) = window::<32>(bytes, at) {
        let (blocks, _) = pair.as_chunks();
        let found = mask(&blocks[0]) | mask(&blocks[1]) << 16;
        if found != 0 {
            return end.min(at + found.trailing_zeros() as usize);
        }
        at += 32;
        if at >= end {
            return end;
        }
    }
    search_tail(bytes, at, mask).min(end)
}

#[cold]
fn search_tail(bytes: &[u8], at: usize, mask: impl Fn(&Block) -> u32) -> usize {
    let found = mask(&padded(bytes, at)) | mask(&padded(bytes, at + 16)) << 16;
    bytes.len().min(at + found.trailing_zeros() as usize)
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::*;

    use super::Block;

    #[inline(always)]
    fn load(block: &Block) -> __m128i {
        // SAFETY: the load needs no alignment, and reads exactly the block's 16 bytes.
        unsafe { _mm_loadu_si128(block.as_ptr().cast()) }
    }

    #[inline(always)]
    pub fn equal(a: &Block, b: &Block) -> u32 {
        // SAFETY: SSE2 is part of x86-64, and these calls touch no memory.
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(load(a), load(b))) as u32 }
    }

    #[inline(always)]
    pub fn digits(block: &Block) -> u32 {
        // SAFETY: as in `equal`.
        unsafe {
            // Moves the digits to the ten lowest signed values.
            let moved = _mm_add_epi8(load(block), load(&[0x80 - b'0'; 16]));
            _mm_movemask_epi8(_mm_cmplt_epi8(moved, load(&[0x80 + 10; 16]))) as u32
        }
    }

    #[inline(always)]
    pub fn structural(block: &Block, a: u8, b: u8) -> u32 {
        let bytes = load(block);
        // SAFETY: as in `equal`.
        let controls = unsafe {
            _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_min_epu8(bytes, load(&[0x1F; 16])), bytes))
        };
        controls as u32 | equal(block, &[a; 16]) | equal(block, &[b; 16])
    }

    /// False, having done nothing, if this CPU lacks AVX2.
    pub fn mark_structural_with_avx2(
        blocks: &[[u8; 32]],
        a: u8,
        b: u8,
        masks: &mut Vec<[u8; 4]>,
    ) -> bool {
        #[target_feature(enable = "avx2")]
        fn mark(blocks: &[[u8; 32]], a: u8, b: u8, masks: &mut Vec<[u8; 4]>) {
            let [a, b, last_control] = [a, b, 0x1F].map(|byte| _mm256_set1_epi8(byte as i8));
            let before = masks.len();
            masks.resize(before + blocks.len(), [0; 4]);
            for (block, mask) in blocks.iter().zip(&mut masks[before..]) {
                // SAFETY: the load needs no alignment, and reads exactly the block's 32 bytes.
                let bytes = unsafe { _mm256_loadu_si256(block.as_ptr().cast()) };
                let controls = _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, last_control), bytes);
                let named =
                    _mm256_or_si256(_mm256_cmpeq_epi8(bytes, a), _mm256_cmpeq_epi8(bytes, b));
                *mask = _mm256_movemask_epi8(_mm256_or_si256(controls, named)).to_le_bytes();
            }
        }
        let has_avx2 = is_x86_feature_detected!("avx2");
        if has_avx2 {
            // SAFETY: the CPU has just been found to have AVX2.
            unsafe { mark(blocks, a, b, masks) }
        }
        has_avx2
    }
}

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable {
    use super::Block;

    #[inline(always)]
    fn mask(holds: impl Fn(usize) -> bool) -> u32 {
        (0..16).fold(0, |mask, index| mask | u32::from(holds(index)) << index)
    }

    #[inline(always)]
    pub fn equal(a: &Block, b: &Block) -> u32 {
        mask(|index| a[index] == b[index])
    }

    #[inline(always)]
    pub fn digits(block: &Block) -> u32 {
        mask(|index| block[index].is_ascii_digit())
    }

    #[inline(always)]
    pub fn structural(block: &Block, a: u8, b: u8) -> u32 {
        mask(|index| block[index] < 0x20 || block[index] == a || block[index] == b)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_masks_equal_the_portable_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let a: Block = std::array::from_fn(|_| random.u8(..));
            let b = a.map(|byte| byte ^ random.u8(..2));
            assert_eq!(lanes::equal(&a, &b), portable::equal(&a, &b));
            assert_eq!(lanes::digits(&a), portable::digits(&a));
            assert_eq!(lanes::structural(&a, b[0], b[1]), portable::structural(&a, b[0], b[1]));
        }
    }

    #[test]
    fn find_equals_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2_000 {
            let bytes: Vec<u8> = (0..random.usize(..120)).map(|_| random.u8(..60)).collect();
            let end = random.usize(..=bytes.len());
            let from = random.usize(..=end);
            let wanted = (from..end).find(|at| matches!(bytes[*at], 0 | 7)).unwrap_or(end);
            assert_eq!(find(&bytes, from, end, 0, 7), wanted);
        }
    }
}
