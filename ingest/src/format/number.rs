//! Numbers and booleans, as programs and people write them.

use serde::{Deserialize, Serialize};

use super::field::Field;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }
}

/// How a stream's numbers may be spelled.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spelling {
    /// Whether decimal commas and marks between thousands are read at all.
    pub local: bool,
    /// The decimal mark, if known. Without it `1,234` and `1.234` can be ambiguous.
    pub mark: Option<DecimalMark>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Misfit {
    Other,
    /// It is a number, but which one depends on the decimal mark.
    Ambiguous,
}

pub const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The value of eight ASCII digits, the first in the lowest byte, by three multiplications.
#[inline(always)]
pub fn eight_digits(word: u64) -> Option<u64> {
    let digits = word ^ ZEROS;
    if (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// The value of the first `count` bytes of `word`, 1 to 8, if they are digits.
#[inline(always)]
fn leading_digits(word: u64, count: usize) -> Option<u64> {
    eight_digits(((word ^ ZEROS) << (64 - 8 * count)) ^ ZEROS)
}

/// A field of up to 16 digits, with no loop whose end the CPU would mispredict.
#[inline(always)]
pub fn short_int(field: Field) -> Option<i64> {
    let word = |offset| u64::from_le_bytes(field.load(offset));
    let value = match field.length {
        1..=8 => leading_digits(word(0), field.length)?,
        9..=16 => {
            let high = field.length - 8;
            leading_digits(word(0), high)? * 100_000_000 + eight_digits(word(high))?
        }
        _ => return None,
    };
    Some(value as i64)
}

/// A number as a program prints it, with no spaces or marks between thousands.
#[inline(always)]
pub fn usual_float(field: Field, mark: u8) -> Option<f64> {
    #[inline(never)]
    fn long(text: &str) -> Option<f64> {
        text.parse().ok().filter(|value: &f64| value.is_finite())
    }
    if field.length > 8 && mark == b'.' { long(field.text()) } else { short_float(field, mark) }
}

/// A field of up to eight digits and one `mark`. Both sides of the division are exact, so the
/// result is the nearest DOUBLE.
#[inline(always)]
fn short_float(field: Field, mark: u8) -> Option<f64> {
    static POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    if !(1..=8).contains(&field.length) {
        return None;
    }
    let word = u64::from_le_bytes(field.load(0));
    let others = word ^ u64::from_le_bytes([mark; 8]);
    let marks = others.wrapping_sub(0x0101_0101_0101_0101) & !others & 0x8080_8080_8080_8080;
    let at = (marks.trailing_zeros() / 8) as usize;
    if at >= field.length {
        return Some(leading_digits(word, field.length)? as i64 as f64);
    }
    if at == 0 {
        return None;
    }
    let before = (1 << (8 * at)) - 1;
    let digits = leading_digits(word & before | (word >> 8) & !before, field.length - 1)?;
    Some(digits as i64 as f64 / POWERS[field.length - 1 - at])
}

/// Whether trimmed `text` means NULL in a column that is not TEXT.
pub fn is_null(text: &str) -> bool {
    ["", "-", "NA", "N/A", "null", "\\N"].iter().any(|null| text.eq_ignore_ascii_case(null))
}

pub fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let value = is_any(["true", "t", "yes", "y", "on", "1"]);
    (value || is_any(["false", "f", "no", "n", "off", "0"])).then_some(value)
}

pub fn int(text: &str, spelling: Spelling) -> Result<i64, Misfit> {
    if let Ok(value) = text.parse() {
        return Ok(value);
    }
    // In a column of whole numbers, 1.000 is at least as likely to mean a thousand.
    if spelling.local && spelling.mark.is_none() && is_ambiguous(text) {
        return Err(Misfit::Ambiguous);
    }
    read(text, spelling, |plain| match scaled(plain, 0)? {
        (value, true) => i64::try_from(value).ok(),
        _ => None,
    })
}

pub fn float(text: &str, spelling: Spelling) -> Result<f64, Misfit> {
    read(text, spelling, |plain| plain.parse().ok().filter(|value: &f64| value.is_finite()))
}

/// Plain decimal `text` times ten to the `power`, cut to an integer, and whether that is exact.
pub fn scaled(text: &str, power: i32) -> Option<(i128, bool)> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i16>().ok()?)),
        None => (text, 0),
    };
    let digits = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut wanted = whole.len() as i64 + exponent + i64::from(power);
    let (mut value, mut exact) = (0_i128, true);
    for byte in whole.bytes().chain(fraction.bytes()) {
        let digit = char::from(byte).to_digit(10)?;
        if wanted > 0 {
            value = (value < 1 << 100).then(|| value * 10 + i128::from(digit))?;
            wanted -= 1;
        } else {
            exact &= digit == 0;
        }
    }
    let value = value.checked_mul(10_i128.checked_pow(wanted.max(0) as u32)?)?;
    Some((if mantissa.starts_with('-') { -value } else { value }, exact))
}

fn read<T>(text: &str, spelling: Spelling, parse: impl Fn(&str) -> Option<T>) -> Result<T, Misfit> {
    let may_be_thousands = spelling.mark == Some(DecimalMark::Comma) && is_ambiguous(text);
    if !may_be_thousands && let Some(value) = parse(text) {
        return Ok(value);
    }
    let ambiguous = is_ambiguous(text);
    let mark = if ambiguous { spelling.mark } else { evident_mark(text) };
    let mut buffer = [0; MAX_LOCAL_BYTES];
    match respell(text, mark.unwrap_or(DecimalMark::Point), &mut buffer).and_then(parse) {
        Some(value) if spelling.local && (mark.is_some() || !ambiguous) => Ok(value),
        Some(_) if text.contains(',') => Err(Misfit::Ambiguous),
        _ => Err(Misfit::Other),
    }
}

/// Whether the only mark in `text` could be either a decimal mark or a thousands separator.
pub fn is_ambiguous(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+', '−']);
    digits.split_once(['.', ',']).is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len())
            && rest.len() == 3
            && !whole.starts_with('0')
            && whole.bytes().chain(rest.bytes()).all(|byte| byte.is_ascii_digit())
    })
}

/// The decimal mark that the number `text` proves its writer to use.
pub fn evident_mark(text: &str) -> Option<DecimalMark> {
    let at = text.rfind(['.', ',']).filter(|_| !is_ambiguous(text))?;
    let last = text.as_bytes()[at];
    let repeats = text.as_bytes()[..at].contains(&last);
    let mark = if (last == b'.') != repeats { DecimalMark::Point } else { DecimalMark::Comma };
    respell(text, mark, &mut [0; MAX_LOCAL_BYTES])?.parse::<f64>().ok().map(|_| mark)
}

const MAX_LOCAL_BYTES: usize = 64;

/// `text` as a program would write it, if its thousands are in groups of three.
fn respell<'a>(
    text: &str,
    mark: DecimalMark,
    buffer: &'a mut [u8; MAX_LOCAL_BYTES],
) -> Option<&'a str> {
    let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
    let (whole, fraction) = unsigned.split_once(char::from(mark.byte())).unwrap_or((unsigned, ""));
    let groups = whole.split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let first = groups.clone().next()?;
    let is_grouped =
        (1..=3).contains(&first.len()) && groups.clone().skip(1).all(|group| group.len() == 3);
    if !(is_grouped || first.len() == whole.len()) || whole.starts_with(['-', '+']) {
        return None;
    }
    let mut length = 0;
    for part in [sign].into_iter().chain(groups).chain([".", fraction]) {
        buffer.get_mut(length..length + part.len())?.copy_from_slice(part.as_bytes());
        length += part.len();
    }
    str::from_utf8(&buffer[..length]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCAL: Spelling = Spelling { local: true, mark: None };
    const COMMA: Spelling = Spelling { local: true, mark: Some(DecimalMark::Comma) };
    const POINT: Spelling = Spelling { local: true, mark: Some(DecimalMark::Point) };

    #[test]
    fn short_numbers_equal_the_standard_parser() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut read = 0;
        for _ in 0..20_000 {
            let mut letter = || char::from(*random.choice(b"01234567890123456789..-/:e").unwrap());
            let source: String = (0..20).map(|_| letter()).collect();
            let field = Field { source: &source, start: 2, length: random.usize(..=18) };
            if let Some(value) = short_int(field) {
                assert_eq!(field.text().parse(), Ok(value));
            }
            if let Some(value) = usual_float(field, b'.') {
                assert_eq!(field.text().parse(), Ok(value));
                read += 1;
            }
        }
        assert!(read > 2_000);
    }

    #[test]
    fn whole_numbers_never_pass_through_a_float() {
        let plain = Spelling::default();
        assert_eq!(int("812345678901234561.0", plain), Ok(812_345_678_901_234_561));
        assert_eq!(int("-1.25e3", plain), Ok(-1_250));
        for text in ["1.5", "9223372036854775808", "1e400", ".", "e5", "0x10", "--1"] {
            assert_eq!(int(text, plain), Err(Misfit::Other), "{text}");
        }
    }

    #[test]
    fn local_spellings_are_read_when_they_can_mean_only_one_thing() {
        for text in ["1234,5", "1,234.5", "1.234,5", "1\u{a0}234,5", "1'234.5", "1,2345e3"] {
            assert_eq!(float(text, LOCAL), Ok(1234.5), "{text}");
        }
        assert_eq!(int("−1,234,567", LOCAL), Ok(-1_234_567));
        assert_eq!(float("0,125", LOCAL), Ok(0.125));
        for text in ["1,2,3", "10.0.0.1", "12 34", "NaN", "inf", "12 ms"] {
            assert_eq!(float(text, LOCAL), Err(Misfit::Other), "{text}");
        }
    }

    #[test]
    fn a_lone_mark_before_three_digits_needs_settling() {
        assert_eq!(float("1,234", LOCAL), Err(Misfit::Ambiguous));
        assert_eq!(int("1.000", LOCAL), Err(Misfit::Ambiguous));
        assert_eq!(float("12,5", Spelling::default()), Err(Misfit::Ambiguous));
        assert_eq!([float("1,234", COMMA), float("1.234", COMMA)], [Ok(1.234), Ok(1234.0)]);
        assert_eq!([float("1,234", POINT), float("1.234", POINT)], [Ok(1234.0), Ok(1.234)]);
    }
}
