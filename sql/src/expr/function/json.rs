//! Parts of JSON that is held as text. What is not JSON has no parts.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Arguments, Call, Scalar};
use crate::expr::{Built, Expr, Operation, Step};
use crate::value::DataType::Text;
use crate::value::Value;

/// Those of an array, as they are written.
pub fn elements(json: &str) -> Vec<&str> {
    let all: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
    all.into_iter().map(RawValue::get).collect()
}

/// An object's member by its name, or an array's by its place from 0.
pub fn member<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    if json.starts_with('[') {
        return elements(json).get(name.parse::<usize>().ok()?).copied();
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    members.get(name).map(|member| member.get())
}

/// A string without its quotes, `None` for null, and any other value as it is written.
pub fn text(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes().first()? {
        b'n' => None,
        b'"' if !json.contains('\\') => json.get(1..json.len() - 1).map(Cow::from),
        b'"' => serde_json::from_str(json).ok().map(Cow::Owned),
        _ => Some(json.into()),
    }
}

pub(super) fn extract(arguments: Vec<Expr>) -> Built {
    if let Some(Value::Text(pointer)) = arguments[1].as_constant()
        && !(pointer.is_empty() || pointer.starts_with('/'))
    {
        return Err("a JSON Pointer starts with a slash; write one like '/user/tags/0'".into());
    }
    Call::new("json_extract", extract_one).over(arguments, &[Text; 2], Text)
}

fn extract_one<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let whole: &RawValue = serde_json::from_str(arguments.text(0)?).ok()?;
    let mut steps = arguments.text(1)?.split('/');
    steps.next().filter(|before| before.is_empty())?;
    let step = |json, name: &str| member(json, &name.replace("~1", "/").replace("~0", "~"));
    out.push_str(&text(steps.try_fold(whole.get(), step)?)?);
    Some(Scalar::Text(out))
}

impl Expr {
    /// Marks a view's key as `unnest` of this. Its value is still the array, which routing takes apart.
    pub fn unnested(self) -> Built {
        Call::new("unnest", |it, _| it.text(0).map(Scalar::Text)).over(vec![self], &[Text], Text)
    }

    pub fn is_unnested(&self) -> bool {
        matches!(self.steps.last(),
            Some(Step::Apply { operation: Operation::Call(call), .. }) if call.name == "unnest")
    }
}
