//! The fast path for written times: most differ from the one before only in their seconds.
//!
//! It remembers the last time's text and the start of its minute, so it serves every written form
//! and zone with one masked comparison and no calendar arithmetic. Measured on RFC 3339, a miss
//! costs 70 ns more than a hit.

use cougar_sql::value::MICROS_PER_SECOND;
use cougar_sql::written_time::Seconds;

use crate::format::field::Field;
use crate::format::number::{ZEROS, eight_digits};

/// Enough for RFC 3339 with nanoseconds and an offset.
const MAX_BYTES: usize = 40;

pub struct Minute {
    length: usize,
    text: [u8; MAX_BYTES],
    /// 0xFF for the bytes that must stay the same.
    fixed: [u8; MAX_BYTES],
    seconds_at: usize,
    /// 0xFF for the digits of the fraction, in the first eight bytes after its mark.
    fraction: u64,
    has_ninth_digit: bool,
    start_micros: i64,
}

impl Minute {
    pub const NONE: Self = Self {
        length: usize::MAX,
        text: [0; MAX_BYTES],
        fixed: [0; MAX_BYTES],
        seconds_at: 0,
        fraction: 0,
        has_ninth_digit: false,
        start_micros: 0,
    };

    pub fn new(text: &str, seconds: Seconds, start_micros: i64) -> Self {
        let Seconds { at, fraction_digits } = seconds;
        if text.len() > MAX_BYTES || fraction_digits > 9 {
            return Self::NONE;
        }
        let mut minute = Self {
            length: text.len(),
            seconds_at: at,
            fraction: ((1_u128 << (8 * fraction_digits)) - 1) as u64,
            has_ninth_digit: fraction_digits == 9,
            start_micros,
            ..Self::NONE
        };
        minute.text[..text.len()].copy_from_slice(text.as_bytes());
        minute.fixed[..text.len()].fill(0xFF);
        minute.fixed[at..at + 2].fill(0);
        minute.fixed.iter_mut().skip(at + 3).take(fraction_digits).for_each(|byte| *byte = 0);
        minute
    }

    #[inline(always)]
    pub fn read(&self, field: Field) -> Option<i64> {
        if field.length != self.length {
            return None;
        }
        let text: [u8; MAX_BYTES] = field.load(0);
        let word =
            |bytes: &[u8; MAX_BYTES], index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let changes = (0..MAX_BYTES / 8).fold(0, |changes, index| {
            changes | (word(&text, index) ^ word(&self.text, index)) & word(&self.fixed, index)
        });
        let [tens, ones, _, fraction @ .., ninth] = field.load::<12>(self.seconds_at);
        let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
        if changes != 0 || tens > 5 || ones > 9 || self.has_ninth_digit && !ninth.is_ascii_digit() {
            return None;
        }
        let fraction = u64::from_le_bytes(fraction) & self.fraction | ZEROS & !self.fraction;
        let micros = (eight_digits(fraction)? / 100) as i64;
        Some(self.start_micros + i64::from(tens * 10 + ones) * MICROS_PER_SECOND + micros)
    }
}
