//! LIKE: `%` is any text, `_` is any one character, and a backslash takes the next as it is.

use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr};
use crate::value::DataType::{Bool, Text};
use crate::value::Value;

impl Expr {
    pub(crate) fn like(self, pattern: Self) -> Built {
        Call::new("like", like).over(vec![self, pattern], &[Text, Text], Bool)
    }

    /// This pattern, written for another ESCAPE character, with backslashes instead.
    pub(crate) fn escaped_by(self, escape: Self) -> Built {
        if !matches!(escape.as_constant(), Some(Value::Text(text)) if text.chars().count() <= 1) {
            return Err("ESCAPE takes one character in quotes, such as '!'".into());
        }
        Call::new("escape", with_backslashes).over(vec![self, escape], &[Text, Text], Text)
    }
}

fn with_backslashes<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let escape = arguments.text(1)?.chars().next();
    let mut symbols = arguments.text(0)?.chars();
    while let Some(symbol) = symbols.next() {
        match symbol {
            _ if Some(symbol) == escape => out.extend(['\\', symbols.next()?]),
            '\\' => out.push_str(r"\\"),
            _ => out.push(symbol),
        }
    }
    Some(Scalar::Text(out))
}

fn like<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Bool(matches(arguments.text(0)?, arguments.text(1)?)))
}

/// Each stretch between two `%` is matched as early as it can be, so nothing is tried twice.
fn matches(text: &str, pattern: &str) -> bool {
    let Some((mut text, mut pattern)) = match_stretch(text, pattern) else { return false };
    while let Some(stretch) = pattern.strip_prefix('%') {
        if stretch.is_empty() {
            return true;
        }
        let literal = stretch.split(['%', '_', '\\']).next().unwrap_or_default();
        (text, pattern) = loop {
            let Some(start) = text.find(literal) else { return false };
            if let Some(rest) = match_stretch(&text[start..], stretch) {
                break rest;
            }
            let Some(skipped) = text[start..].chars().next() else { return false };
            text = &text[start + skipped.len_utf8()..];
        };
    }
    true
}

/// Matches up to the next `%`, or to the end of both, and returns what is left of each.
fn match_stretch<'a>(text: &'a str, pattern: &'a str) -> Option<(&'a str, &'a str)> {
    let (mut letters, mut symbols) = (text.chars(), pattern.chars());
    loop {
        let rest = (letters.as_str(), symbols.as_str());
        let fits = match symbols.next() {
            None => return rest.0.is_empty().then_some(rest),
            Some('%') => return Some(rest),
            Some('_') => letters.next().is_some(),
            Some('\\') => letters.next() == symbols.next().or(Some('\\')),
            symbol => letters.next() == symbol,
        };
        if !fits {
            return None;
        }
    }
}
