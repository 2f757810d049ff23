//! Searching and comparing a few bytes at a time: SSE2 on x86-64, plain loops elsewhere.
//!
//! Fields are short, so `memchr`'s call and set-up cost more than its search. These functions are
//! inlined, and read on past a field's end to avoid branching on its length. Every x86-64 CPU has
//! SSE2, so there is nothing to choose at run time.

#[cfg(not(target_arch = "x86_64"))]
use portable as lanes;
#[cfg(target_arch = "x86_64")]
use sse2 as lanes;

/// The bytes that one comparison covers. Bit `n` of a mask stands for byte `n`.
pub type Block = [u8; 16];

/// The first `a` or `b` in `bytes[from..end]`, or `end`.
#[inline(always)]
pub fn find(bytes: &[u8], from: usize, end: usize, a: u8, b: u8) -> usize {
    search(bytes, from, end, |block| lanes::equal(block, &[a; 16]) | lanes::equal(block, &[b; 16]))
}

/// The first quote, backslash or control character at or after `from`, or the end of `bytes`.
#[inline(always)]
pub fn find_string_end(bytes: &[u8], from: usize) -> usize {
    search(bytes, from, usize::MAX, lanes::string_ends)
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
mod sse2 {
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
    pub fn string_ends(block: &Block) -> u32 {
        let bytes = load(block);
        // SAFETY: as in `equal`.
        unsafe {
            // Flipping bit 1 makes a quote 0x20 and keeps the control characters below that.
            let flipped = _mm_xor_si128(bytes, load(&[2; 16]));
            let low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, load(&[0x20; 16])), flipped);
            let backslashes = _mm_cmpeq_epi8(bytes, load(&[b'\\'; 16]));
            _mm_movemask_epi8(_mm_or_si128(low, backslashes)) as u32
        }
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
    pub fn string_ends(block: &Block) -> u32 {
        mask(|index| matches!(block[index], b'"' | b'\\' | ..0x20))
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
            assert_eq!(lanes::string_ends(&a), portable::string_ends(&a));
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
