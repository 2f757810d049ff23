//! `$1`: its value, and for a driver that asks first, its type.

use cougar_sql::ast::{self, BinaryOperator, Expr as Node, InTarget};
use cougar_sql::expr::{Built, Expr};
use cougar_sql::value::Value;

use super::Binder;
use super::scope::Expressions;
use crate::{Parameter, Type};

/// What PostgreSQL's protocol can count.
const MAX_PARAMETERS: usize = u16::MAX as usize;

fn place(name: &str) -> Option<usize> {
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1).filter(|it| *it < MAX_PARAMETERS)
}

fn slot<'b>(binder: &'b mut Binder<'_>, place: usize) -> &'b mut Option<Type> {
    let types = &mut binder.parameter_types;
    types.resize(types.len().max(place + 1), None);
    &mut types[place]
}

pub(super) fn bind(binder: &mut Binder<'_>, name: &str) -> Built {
    let place = place(name).ok_or("parameters are written $1, $2 and so on")?;
    let (given, unknown) = (&binder.request.parameters, Parameter::default());
    let Some(Parameter { text, declared }) =
        given.get(place).or(binder.is_describing.then_some(&unknown))
    else {
        return Err(format!(
            "{name} has no value; the statement came with {} parameters",
            given.len()
        ));
    };
    let expected = *slot(binder, place);
    let text = Type::Text.constant(text.clone().map_or(Value::Null, Value::Text));
    match declared.or(expected.filter(|_| binder.is_describing)) {
        Some(of_type) => of_type.coerce(text).map_err(|cause| format!("in {name}: {cause}")),
        None => Ok(text),
    }
}

fn place_of(node: &Node) -> Option<usize> {
    match node {
        Node::Nested(inner) => place_of(inner),
        Node::Value(written) if let ast::Value::Placeholder(name) = &written.value => place(name),
        _ => None,
    }
}

/// Notes that `node`, if it is a parameter, stands where this type is called for.
pub(super) fn expect(binder: &mut Binder<'_>, node: &Node, of_type: Type) {
    if let Some(place) = place_of(node) {
        slot(binder, place).get_or_insert(of_type);
    }
}

/// Gives the parameters right under `node` the type of what they are cast to or stand beside. Any other is text.
pub(super) fn infer(scope: &mut Expressions<'_, '_>, node: &Node) {
    if !scope.binder.is_describing || scope.is_inferring {
        return;
    }
    let operands: Vec<&Node> = match node {
        Node::BinaryOp { left, op, right } if *op != BinaryOperator::StringConcat => {
            vec![left, right]
        }
        Node::Between { expr, low, high, .. } => vec![expr, low, high],
        Node::In { expr, target: InTarget::List(list), .. } => {
            [&**expr].into_iter().chain(list).collect()
        }
        Node::Cast { expr, .. } => vec![node, expr],
        _ => return,
    };
    let (parameters, others): (Vec<_>, Vec<_>) =
        operands.into_iter().partition(|it| place_of(it).is_some());
    let Some(other) = others.first().filter(|_| !parameters.is_empty()) else { return };
    scope.is_inferring = true;
    let found = cougar_sql::bind(other, scope).map(|other| Type::of(&other));
    scope.is_inferring = false;
    // What is added to a time is a length of time, which is given as text.
    let shifts =
        matches!(node, Node::BinaryOp { op: BinaryOperator::Plus | BinaryOperator::Minus, .. });
    for of_type in found.into_iter().filter(|it| !shifts || it.data_type().is_number()) {
        parameters.iter().for_each(|parameter| expect(scope.binder, parameter, of_type));
    }
}

/// The items of `{a,"b c",NULL}` or of a JSON array, as constants that take the type of their place.
pub(super) fn list(written: &Value) -> Option<Vec<Expr>> {
    let texts = match written {
        Value::Null => vec![None],
        Value::Text(text) => match serde_json::from_str::<Vec<serde_json::Value>>(text) {
            Ok(items) => items.iter().map(|item| Parameter::from(item).text).collect(),
            Err(_) => array_items(text.trim().strip_prefix('{')?.strip_suffix('}')?)?,
        },
        _ => return None,
    };
    Some(
        texts
            .into_iter()
            .map(|text| Type::Text.constant(text.map_or(Value::Null, Value::Text)))
            .collect(),
    )
}

fn array_items(inside: &str) -> Option<Vec<Option<String>>> {
    let (mut items, mut rest) = (Vec::new(), inside.trim_start());
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (mut item, mut chars) = (String::new(), quoted.chars());
            loop {
                match chars.next()? {
                    '"' => break,
                    '\\' => item.push(chars.next()?),
                    other => item.push(other),
                }
            }
            items.push(Some(item));
            rest = chars.as_str().trim_start();
        } else {
            let (item, after) = rest.split_at(rest.find([',', '{', '"']).unwrap_or(rest.len()));
            items.push(
                Some(item.trim_end().to_owned()).filter(|it| !it.eq_ignore_ascii_case("null")),
            );
            rest = after;
        }
        rest = if rest.is_empty() { rest } else { rest.strip_prefix(',')?.trim_start() };
    }
    Some(items)
}
