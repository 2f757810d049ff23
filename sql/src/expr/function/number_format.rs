//! `to_char` of a number, for PostgreSQL's templates of digits, such as `FM999,990.00`.

use super::math::round_float;
use super::time_format::push_in_case;
use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr};
use crate::value::DataType::Text;
use crate::value::Value;

const MAX_TEMPLATE_BYTES: usize = 128;

/// `[FM] prefix [S] whole [. fraction] [TH] suffix`
struct Template<'a> {
    padded: bool,
    prefix: &'a str,
    signed: bool,
    whole: &'a str,
    fraction: Option<&'a str>,
    ordinal: Option<&'a str>,
    suffix: &'a str,
}

impl<'a> Template<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let split = |text: &'a str, within: fn(char) -> bool| {
            text.split_at(text.find(|letter| !within(letter)).unwrap_or(text.len()))
        };
        let is_symbol =
            |letter: char| !letter.is_ascii_alphanumeric() && !".,\"\\".contains(letter);
        let unpadded = text.strip_prefix("FM").or_else(|| text.strip_prefix("fm"));
        let (prefix, rest) = split(unpadded.unwrap_or(text), is_symbol);
        let signed = rest.strip_prefix('S');
        let (whole, mut rest) = split(signed.unwrap_or(rest), |letter| "90,G".contains(letter));
        let fraction = rest.strip_prefix(['.', 'D']).map(|after| {
            let (fraction, after) = split(after, |letter| "90".contains(letter));
            rest = after;
            fraction
        });
        let ordinal = rest.get(..2).filter(|it| matches!(*it, "TH" | "th") && fraction.is_none());
        let (suffix, rest) = split(&rest[ordinal.map_or(0, str::len)..], is_symbol);
        let (padded, signed) = (unpadded.is_none(), signed.is_some());
        (rest.is_empty() && whole.starts_with(['9', '0']) && text.len() <= MAX_TEMPLATE_BYTES)
            .then_some(Self { padded, prefix, signed, whole, fraction, ordinal, suffix })
    }
}

pub(super) fn to_char(arguments: Vec<Expr>) -> Built {
    if !matches!(arguments[1].as_constant(), Some(Value::Text(text)) if Template::read(text).is_some())
    {
        return Err("a number's template is a constant of 9, 0, commas and a point, with FM or S \
                    before them; write one like 'FM999,990.00'"
            .into());
    }
    let takes = [arguments[0].data_type(), Text];
    Call::new("number_to_char", write).over(arguments, &takes, Text)
}

pub(super) fn ordinal(number: i128) -> &'static str {
    match (number % 100 / 10, number % 10) {
        (1, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}

fn write<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let template = Template::read(arguments.text(1)?)?;
    let places = template.fraction.map_or(0, str::len);
    let written = match arguments.integer(0) {
        Some(whole) => format!("{whole}.{:0<places$}", ""),
        None => format!("{:.places$}", round_float(arguments.float(0)?, places as i128)?),
    };
    let size = written.trim_start_matches('-');
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    let whole = if places > 0 { whole.trim_start_matches('0') } else { whole };
    let is_digit = |letter: &char| letter.is_ascii_digit();
    let spare = template.whole.chars().filter(is_digit).count().checked_sub(whole.len());

    let (mut shown, mut digits, mut blanks) = (String::new(), whole.chars(), spare.unwrap_or(0));
    for letter in template.whole.chars() {
        if !is_digit(&letter) {
            shown.extend((!shown.is_empty()).then_some(','));
        } else if spare.is_none() {
            shown.push('#');
        } else if blanks > 0 {
            blanks -= 1;
            shown.extend((letter == '0' || !shown.is_empty()).then_some('0'));
        } else {
            shown.extend(digits.next());
        }
    }
    // With nothing else to show, an unpadded zero keeps its digit.
    if shown.is_empty()
        && !template.padded
        && !template.fraction?.contains('0')
        && size.trim_matches(['0', '.']).is_empty()
    {
        shown.push('0');
    }
    out.push_str(template.prefix);
    let sign = match (size.len() < written.len(), template.signed) {
        (true, _) => "-",
        (false, true) => "+",
        (false, false) => "",
    };
    if template.padded {
        out.extend(std::iter::repeat_n(' ', template.whole.len() + 1 - shown.len() - sign.len()));
    }
    out.extend([sign, &shown]);
    if let Some(pattern) = template.fraction.filter(|pattern| !pattern.is_empty()) {
        let forced =
            if template.padded { places } else { pattern.rfind('0').map_or(0, |at| at + 1) };
        let kept = fraction.trim_end_matches('0').len().max(forced);
        out.push('.');
        match spare {
            Some(_) => out.push_str(&fraction[..kept]),
            None => out.extend(std::iter::repeat_n('#', places)),
        }
    }
    if let Some(case) = template.ordinal.filter(|_| sign != "-" && spare.is_some()) {
        push_in_case(ordinal(whole.parse().unwrap_or(0)), case, out);
    }
    out.push_str(template.suffix);
    Some(Scalar::Text(out))
}
