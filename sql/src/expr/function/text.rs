//! Functions of text. Positions and lengths count characters, from 1.

use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr, MAX_TEXT_BYTES};
use crate::value::DataType::Text;

impl Expr {
    /// `||`, which takes either side as text.
    pub(crate) fn concatenate(self, right: Self) -> Built {
        Call::new("||", concatenate).over(
            vec![self.cast(Text)?, right.cast(Text)?],
            &[Text, Text],
            Text,
        )
    }
}

/// How long a text made from one of `source_bytes` may be. Without a bound, a short expression
/// could double a value over and over.
pub(super) fn growth_limit(source_bytes: usize) -> usize {
    source_bytes.max(MAX_TEXT_BYTES)
}

/// Appends as much of `part` as keeps `out` within `limit` bytes; `None` if that is not all of it.
pub(super) fn append(out: &mut String, part: &str, limit: usize) -> Option<()> {
    let end = part.floor_char_boundary(limit.saturating_sub(out.len()));
    out.push_str(&part[..end]);
    (end == part.len()).then_some(())
}

fn concatenate<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let (left, right) = (arguments.text(0)?, arguments.text(1)?);
    out.push_str(left);
    append(out, right, growth_limit(left.len().max(right.len())));
    Some(Scalar::Text(out))
}

pub(super) fn lower<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    Some(recase(arguments.text(0)?, out, str::make_ascii_lowercase, char::to_lowercase))
}

pub(super) fn upper<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    Some(recase(arguments.text(0)?, out, str::make_ascii_uppercase, char::to_uppercase))
}

fn recase<'a, Letters: Iterator<Item = char>>(
    text: &str,
    out: &'a mut String,
    ascii: fn(&mut str),
    unicode: fn(char) -> Letters,
) -> Scalar<'a> {
    if text.is_ascii() {
        out.push_str(text);
        ascii(out);
    } else {
        out.extend(text.chars().flat_map(unicode));
    }
    Scalar::Text(out)
}

pub(super) fn length<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Int(arguments.text(0)?.chars().count() as i128))
}

/// Positions before the first character count towards `count`, and hold nothing.
pub(super) fn substr<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (text, start) = (arguments.text(0)?, arguments.integer(1)?);
    let offset = |position: i128| {
        let before = (position.clamp(1, text.len() as i128 + 1) - 1) as usize;
        text.char_indices().nth(before).map_or(text.len(), |(offset, _)| offset)
    };
    let end = match arguments.integer(2) {
        None => text.len(),
        Some(..0) => return None,
        Some(count) => offset(start.saturating_add(count)),
    };
    Some(Scalar::Text(&text[offset(start)..end]))
}

/// A negative `n` counts from the end. A part that is not there is empty.
pub(super) fn split_part<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (text, delimiter, n) = (arguments.text(0)?, arguments.text(1)?, arguments.integer(2)?);
    let skipped = usize::try_from(n.unsigned_abs().checked_sub(1)?).unwrap_or(usize::MAX);
    let part = if delimiter.is_empty() {
        (skipped == 0).then_some(text)
    } else if n > 0 {
        text.split(delimiter).nth(skipped)
    } else {
        let index = (text.split(delimiter).count() - 1).checked_sub(skipped);
        index.and_then(|index| text.split(delimiter).nth(index))
    };
    Some(Scalar::Text(part.unwrap_or_default()))
}
