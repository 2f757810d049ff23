//! Functions of text. Positions and lengths count characters, from 1.

use std::fmt::Write;

use super::conditional::coalesce;
use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr, MAX_TEXT_BYTES};
use crate::stream::identifier;
use crate::value::DataType::Text;
use crate::value::Value;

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

pub(super) fn octet_length<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Int(arguments.text(0)?.len() as i128))
}

/// As `||`, but NULLs are left out.
pub(super) fn concat(arguments: Vec<Expr>) -> Built {
    let empty = || Expr::constant(Value::Text(String::new()), Text);
    arguments.into_iter().try_fold(empty(), |joined, argument| {
        joined.concatenate(coalesce(vec![argument.cast(Text)?, empty()])?)
    })
}

/// Splits after `n` characters, or before the last `-n`.
fn split_at(text: &str, n: i128) -> (&str, &str) {
    let count = if n < 0 { text.chars().count() as i128 + n } else { n };
    let found = text.char_indices().nth(count.clamp(0, text.len() as i128) as usize);
    text.split_at(found.map_or(text.len(), |(offset, _)| offset))
}

pub(super) fn left<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Text(split_at(arguments.text(0)?, arguments.integer(1)?).0))
}

pub(super) fn right<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (text, n) = (arguments.text(0)?, arguments.integer(1)?);
    Some(Scalar::Text(if n == 0 { "" } else { split_at(text, n.saturating_neg()).1 }))
}

pub(super) fn trim<'a, const START: bool, const END: bool>(
    arguments: Arguments<'a>,
    _: &'a mut String,
) -> Option<Scalar<'a>> {
    let (text, characters) = (arguments.text(0)?, arguments.text(1).unwrap_or(" "));
    let is_listed = |letter: char| characters.contains(letter);
    let text = if START { text.trim_start_matches(is_listed) } else { text };
    Some(Scalar::Text(if END { text.trim_end_matches(is_listed) } else { text }))
}

pub(super) fn replace<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let (text, from, to) = (arguments.text(0)?, arguments.text(1)?, arguments.text(2)?);
    if from.is_empty() {
        return Some(Scalar::Text(text));
    }
    let mut parts = text.split(from).flat_map(|kept| [to, kept]).skip(1);
    parts.try_for_each(|part| append(out, part, growth_limit(text.len())));
    Some(Scalar::Text(out))
}

/// 0 if the part is not there.
pub(super) fn strpos<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let text = arguments.text(0)?;
    let found = text.find(arguments.text(1)?);
    Some(Scalar::Int(found.map_or(0, |offset| text[..offset].chars().count() as i128 + 1)))
}

pub(super) fn starts_with<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Bool(arguments.text(0)?.starts_with(arguments.text(1)?)))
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

pub(super) fn md5<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    write!(out, "{:x}", md5::compute(arguments.text(0)?)).ok()?;
    Some(Scalar::Text(out))
}

pub(super) fn quote_ident<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let name = arguments.text(0)?;
    append(out, &identifier(name), growth_limit(name.len()))?;
    Some(Scalar::Text(out))
}
