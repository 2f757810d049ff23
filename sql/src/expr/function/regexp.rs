//! Regular expressions, in the syntax of the `regex` crate, which never backtracks.

use regex::{Captures, Regex, RegexBuilder};

use super::text::{append, growth_limit};
use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr};
use crate::value::DataType::{Bool, Int, Text};
use crate::value::Value;

const MAX_COMPILED_BYTES: usize = 2 << 20;

fn constant_text<'a>(argument: &'a Expr, role: &str) -> Result<&'a str, String> {
    match argument.as_constant() {
        Some(Value::Text(text)) => Ok(text),
        _ => Err(format!("the {role} must be a constant; write it in single quotes")),
    }
}

fn compile(pattern: &Expr, ignore_case: bool) -> Result<Regex, String> {
    let built = RegexBuilder::new(constant_text(pattern, "pattern")?)
        .case_insensitive(ignore_case)
        .dot_matches_new_line(true)
        .size_limit(MAX_COMPILED_BYTES)
        .build();
    built.map_err(|error| match error {
        regex::Error::Syntax(report) => {
            let cause = report.rsplit("error: ").next().unwrap_or_default();
            format!("the pattern is not valid ({cause}); put \\ before a character that is meant as it is")
        }
        _ => format!(
            "the pattern takes over {} MiB; lower its repeat counts, or write [a-z0-9] for \\w",
            MAX_COMPILED_BYTES >> 20
        ),
    })
}

impl Expr {
    /// `~` and `~*`.
    pub(crate) fn matches(self, pattern: Self, ignore_case: bool) -> Built {
        let call = Call::new(if ignore_case { "~*" } else { "~" }, is_match);
        call.with_regex(compile(&pattern, ignore_case)?).over(vec![self, pattern], &[Text; 2], Bool)
    }
}

fn is_match<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Bool(arguments.regex?.is_match(arguments.text(0)?)))
}

/// Without a group's number: the first group if there is one, else the whole match.
pub(super) fn extract(mut arguments: Vec<Expr>) -> Built {
    let regex = compile(&arguments[1], false)?;
    let last_group = regex.captures_len() as i128 - 1;
    match arguments.get(2).map(Expr::as_constant) {
        None => arguments.push(Expr::constant(Value::Int(last_group.min(1)), Int)),
        Some(Some(Value::Int(group))) if !(0..=last_group).contains(group) => {
            return Err(format!("the pattern has no group {group}; choose from 0 to {last_group}"));
        }
        Some(_) => {}
    }
    Call::new("regexp_extract", extract_one).with_regex(regex).over(
        arguments,
        &[Text, Text, Int],
        Text,
    )
}

fn extract_one<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let (regex, text) = (arguments.regex?, arguments.text(0)?);
    let found = match usize::try_from(arguments.integer(2)?).ok()? {
        0 => regex.find(text),
        group => regex.captures(text)?.get(group),
    };
    Some(Scalar::Text(found?.as_str()))
}

pub(super) fn replace(arguments: Vec<Expr>) -> Built {
    let flags = arguments.get(3).map_or(Ok(""), |flags| constant_text(flags, "flags"))?;
    if let Some(flag) = flags.chars().find(|flag| !matches!(flag, 'g' | 'i')) {
        return Err(format!(
            "there is no flag '{flag}'; use g for every match and i to ignore case"
        ));
    }
    let regex = compile(&arguments[1], flags.contains('i'))?;
    Call::new("regexp_replace", replace_one).with_regex(regex).over(arguments, &[Text; 4], Text)
}

fn replace_one<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let (regex, text, replacement) = (arguments.regex?, arguments.text(0)?, arguments.text(2)?);
    let every = arguments.text(3).is_some_and(|flags| flags.contains('g'));
    let limit = growth_limit(text.len());
    let mut copied = 0;
    let mut matches = regex.captures_iter(text).take(if every { usize::MAX } else { 1 });
    let fitted = matches.try_for_each(|groups| {
        let whole = groups.get(0)?;
        append(out, &text[copied..whole.start()], limit)?;
        copied = whole.end();
        expand(replacement, &groups, out, limit)
    });
    if fitted.is_some() {
        append(out, &text[copied..], limit);
    }
    Some(Scalar::Text(out))
}

/// In a replacement, `\1` to `\9` are groups, `\&` is the whole match and `\\` is a backslash.
fn expand(
    mut replacement: &str,
    groups: &Captures<'_>,
    out: &mut String,
    limit: usize,
) -> Option<()> {
    let group = |number: u8| groups.get(number.into()).map_or("", |group| group.as_str());
    while let Some((before, after)) = replacement.split_once('\\') {
        let (part, used) = match after.bytes().next() {
            Some(digit @ b'0'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            Some(b'\\') => ("\\", 1),
            _ => ("\\", 0),
        };
        append(out, before, limit)?;
        append(out, part, limit)?;
        replacement = &after[used..];
    }
    append(out, replacement, limit)
}
