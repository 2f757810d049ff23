//! The part of `scan` that passes over an object or array in which no column wants a field.
//!
//! It only checks the grammar, so it is one loop with no recursion, no look-up of keys and no cells, and
//! it jumps over strings by the structural index.

use super::MAX_DEPTH;
use super::scan::bare_value;
use crate::format::simd;
use crate::format::structural::StructuralIndex;

/// The end of the value at `at`, which lies `depth` deep. `None` if it is not valid, or is nested too deep
/// to follow here. `skip_space` gives the first place at or after its argument that is no space.
#[inline(always)]
pub fn value_end(
    bytes: &[u8],
    structural: &StructuralIndex,
    mut at: usize,
    depth: usize,
    skip_space: impl Fn(usize) -> usize,
) -> Option<usize> {
    // A bit for each container that is open, 1 for an object, below a leading 1.
    const NONE_OPEN: u64 = 1;
    let mut open = NONE_OPEN;
    let too_deep = 1 << (MAX_DEPTH + 1).checked_sub(depth)?.min(62);
    let after_key = |at: usize| {
        let at = if bytes.get(at) == Some(&b'"') { at } else { skip_space(at) };
        (bytes.get(at) == Some(&b'"')).then_some(())?;
        let end = string_end(bytes, structural, at + 1)?;
        let colon = if bytes.get(end) == Some(&b':') { end } else { skip_space(end) };
        (bytes.get(colon) == Some(&b':')).then_some(colon + 1)
    };
    'values: loop {
        match *bytes.get(at)? {
            b'"' => at = string_end(bytes, structural, at + 1)?,
            b'[' | b'{' if open >= too_deep => return None,
            b'[' => {
                at = skip_space(at + 1);
                if *bytes.get(at)? != b']' {
                    open <<= 1;
                    continue;
                }
                at += 1;
            }
            b'{' => {
                at = skip_space(at + 1);
                if *bytes.get(at)? != b'}' {
                    (at, open) = (after_key(at)?, open << 1 | 1);
                    continue;
                }
                at += 1;
            }
            ..=b' ' => {
                at = Some(skip_space(at)).filter(|next| *next > at)?;
                continue;
            }
            _ => at = bare_value(bytes, at)?.0,
        }
        while open != NONE_OPEN {
            let (byte, in_object) = (*bytes.get(at)?, open & 1 == 1);
            if byte == b',' {
                at = if in_object { after_key(at + 1)? } else { at + 1 };
                continue 'values;
            } else if byte == if in_object { b'}' } else { b']' } {
                (at, open) = (at + 1, open >> 1);
            } else {
                at = Some(skip_space(at)).filter(|next| *next > at)?;
            }
        }
        return Some(at);
    }
}

/// The place after the closing quote of the string whose text starts at `at`. Half a surrogate pair is
/// valid, since `reference` mends those.
#[inline(always)]
pub fn string_end(bytes: &[u8], structural: &StructuralIndex, mut at: usize) -> Option<usize> {
    loop {
        at = structural.next(at);
        if *bytes.get(at)? == b'"' {
            return Some(at + 1);
        }
        at += match simd::window(bytes, at)? {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'] => 2,
            [b'\\', b'u'] if bytes.get(at + 2..at + 6)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
    }
}
