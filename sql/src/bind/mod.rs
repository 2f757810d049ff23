//! Turns a syntax tree into a typed expression.
//!
//! This recurses as deep as the tree is, so call it only from within `each_statement` or
//! `fragment`, which provide the stack.

mod call;
mod elsewhere;
mod query;
mod regroup;
mod scope;
mod time;

use sqlparser::ast::{self, BinaryOperator, Expr as Node, InTarget, UnaryOperator};

pub use self::call::{Call, Measure};
pub use self::query::{predicate, projection};
pub use self::scope::{Fields, Named, Scope};
pub use self::time::interval;
use crate::expr::function::call;
use crate::expr::{Arithmetic, Built, Comparison, Expr, MAX_TEXT_BYTES};
use crate::value::{DataType, Value};
use crate::{Interval, SqlError, start};

pub fn bind(node: &Node, scope: &mut dyn Scope) -> Result<Expr, SqlError> {
    if let Some(special) = scope.special(node)? {
        return Ok(special);
    }
    if let Some(regrouped) = regroup::comparison_last(node) {
        return bind(&regrouped, scope);
    }
    let built = match node {
        Node::Identifier(name) => return scope.column(None, name),
        Node::CompoundIdentifier(parts) if parts.len() == 2 => {
            return scope.column(Some(&parts[0]), &parts[1]);
        }
        Node::Nested(inner) => return bind(inner, scope),
        Node::Function(function) => return Call::new(function)?.scalar(scope),
        Node::BinaryOp { left, op, right } => binary(left, op, right, scope)?,
        Node::Case { operand, conditions, else_result, .. } => {
            case(operand.as_deref(), conditions, else_result.as_deref(), scope)?
        }
        Node::AtTimeZone { timestamp, time_zone } => {
            time::at_time_zone(timestamp, time_zone, scope)?
        }
        _ if let Some(cast) = time::cast(node, scope.is_select(), scope)? => cast,
        _ => match test(node, scope)? {
            Some((built, negated)) => {
                if negated {
                    built.and_then(Expr::not)
                } else {
                    built
                }
            }
            None => other(node, scope)?,
        },
    };
    built.map_err(|cause| SqlError::at(start(node), cause))
}

/// Binds an expression that must be true or false.
pub fn condition(node: &Node, scope: &mut dyn Scope) -> Result<Expr, SqlError> {
    bind(node, scope)?.coerce(DataType::Bool).map_err(|cause| SqlError::at(start(node), cause))
}

/// The conditions that AND joins at the top of `node`.
pub fn conjuncts(node: Option<&Node>) -> Vec<&Node> {
    let (mut unread, mut found) = (Vec::from_iter(node), Vec::new());
    while let Some(node) = unread.pop() {
        match node {
            Node::Nested(inner) => unread.push(inner),
            Node::BinaryOp { left, op: BinaryOperator::And, right } => {
                unread.extend([&**right, left]);
            }
            _ => found.push(node),
        }
    }
    found
}

/// The parts of `later - earlier` and an INTERVAL. No value is a length of time, so comparing the two
/// compares `later` with `earlier` plus the INTERVAL.
pub fn time_gap<'a>(
    difference: &'a Node,
    length: &'a Node,
) -> Option<(&'a Node, &'a Node, &'a ast::Interval)> {
    match (difference, length) {
        (Node::Nested(inner), _) => time_gap(inner, length),
        (Node::BinaryOp { left, op: BinaryOperator::Minus, right }, Node::Interval(length)) => {
            Some((left, right, length))
        }
        _ => None,
    }
}

fn unnested(mut node: &Node) -> &Node {
    while let Node::Nested(inner) = node {
        node = inner;
    }
    node
}

fn shifted(time: Expr, length: &ast::Interval) -> Result<Expr, SqlError> {
    time.plus(Interval::read(length)?, None)
        .map_err(|cause| SqlError::at(start(&length.value), cause))
}

fn is_comparison(operator: &BinaryOperator) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

fn binary(
    left: &Node,
    operator: &BinaryOperator,
    right: &Node,
    scope: &mut dyn Scope,
) -> Result<Built, SqlError> {
    use BinaryOperator as Sql;
    match operator {
        Sql::Plus | Sql::Minus if let Some((length, factor)) = time::scaled(right, scope)? => {
            let length = if *operator == Sql::Plus { length } else { -length };
            return Ok(bind(left, scope)?.plus(length, factor));
        }
        Sql::Plus if let Some((length, factor)) = time::scaled(left, scope)? => {
            return Ok(bind(right, scope)?.plus(length, factor));
        }
        Sql::And => return Ok(condition(left, scope)?.and(condition(right, scope)?)),
        Sql::Or => return Ok(condition(left, scope)?.or(condition(right, scope)?)),
        _ => {}
    }
    let compares = is_comparison(operator);
    let (left, right) = match (time_gap(left, right), time_gap(right, left)) {
        (Some((later, earlier, length)), _) if compares => {
            (bind(later, scope)?, shifted(bind(earlier, scope)?, length)?)
        }
        (_, Some((later, earlier, length))) if compares => {
            (shifted(bind(earlier, scope)?, length)?, bind(later, scope)?)
        }
        _ => (bind(left, scope)?, bind(right, scope)?),
    };
    let length = match (left.data_type(), right.as_constant()) {
        (DataType::Time, Some(Value::Text(text))) => {
            Interval::parse(text).filter(|_| !left.is_date() || text.parse::<i64>().is_err())
        }
        _ => None,
    };
    Ok(match operator {
        Sql::Plus if let Some(length) = length => left.plus(length, None),
        Sql::Minus if let Some(length) = length => left.plus(-length, None),
        Sql::Plus => left.arithmetic(Arithmetic::Add, right),
        Sql::Minus => left.arithmetic(Arithmetic::Subtract, right),
        Sql::Multiply => left.arithmetic(Arithmetic::Multiply, right),
        Sql::Divide => left.arithmetic(Arithmetic::Divide, right),
        Sql::Modulo => left.arithmetic(Arithmetic::Remainder, right),
        Sql::Eq => left.compare(Comparison::Equal, right),
        Sql::NotEq => left.compare(Comparison::NotEqual, right),
        Sql::Lt => left.compare(Comparison::Less, right),
        Sql::LtEq => left.compare(Comparison::LessOrEqual, right),
        Sql::Gt => left.compare(Comparison::Greater, right),
        Sql::GtEq => left.compare(Comparison::GreaterOrEqual, right),
        Sql::StringConcat => left.concatenate(right),
        Sql::PGRegexMatch => left.matches(right, false),
        Sql::PGRegexIMatch => left.matches(right, true),
        Sql::PGRegexNotMatch => left.matches(right, false).and_then(Expr::not),
        Sql::PGRegexNotIMatch => left.matches(right, true).and_then(Expr::not),
        _ => Err(format!(
            "there is no operator {operator}; choose from + - * / % || ~ = <> < <= > >= AND OR"
        )),
    })
}

fn case(
    operand: Option<&Node>,
    branches: &[ast::CaseWhen],
    otherwise: Option<&Node>,
    scope: &mut dyn Scope,
) -> Result<Built, SqlError> {
    let operand = operand.map(|operand| bind(operand, scope)).transpose()?;
    if let Some(Err(cause)) = operand.as_ref().map(|operand| operand.check_copies(branches.len())) {
        return Ok(Err(cause));
    }
    let mut bound = Vec::new();
    for ast::CaseWhen { condition: when, result } in branches {
        let holds = match &operand {
            None => condition(when, scope)?,
            Some(operand) => operand
                .clone()
                .compare(Comparison::Equal, bind(when, scope)?)
                .map_err(|cause| SqlError::at(start(when), cause))?,
        };
        bound.push((holds, bind(result, scope)?));
    }
    let otherwise = otherwise.map(|otherwise| bind(otherwise, scope)).transpose()?;
    Ok(Expr::case(bound, otherwise.unwrap_or(Expr::constant(Value::Null, DataType::Text))))
}

/// The forms that take a NOT inside them: each one's plain form, and whether it has the NOT.
fn test(node: &Node, scope: &mut dyn Scope) -> Result<Option<(Built, bool)>, SqlError> {
    let mut operand = |node: &Node| bind(node, scope);
    Ok(Some(match node {
        Node::IsNull(inner) | Node::IsUnknown(inner) => (operand(inner)?.is_null(), false),
        Node::IsNotNull(inner) | Node::IsNotUnknown(inner) => (operand(inner)?.is_null(), true),
        Node::IsTrue(inner) => (operand(inner)?.is_true(), false),
        Node::IsNotTrue(inner) => (operand(inner)?.is_true(), true),
        Node::IsFalse(inner) => (operand(inner)?.not().and_then(Expr::is_true), false),
        Node::IsNotFalse(inner) => (operand(inner)?.not().and_then(Expr::is_true), true),
        Node::IsNotDistinctFrom(left, right) => (operand(left)?.same_as(operand(right)?), false),
        Node::IsDistinctFrom(left, right) => (operand(left)?.same_as(operand(right)?), true),
        Node::Between { expr, negated, low, high }
            if let Some(((later, earlier, low), (.., high))) =
                time_gap(expr, low).zip(time_gap(expr, high)) =>
        {
            let (later, earlier) = (operand(later)?, operand(earlier)?);
            (later.between(shifted(earlier.clone(), low)?, shifted(earlier, high)?), *negated)
        }
        Node::Between { expr, negated, low, high } => {
            (operand(expr)?.between(operand(low)?, operand(high)?), *negated)
        }
        Node::In { expr, target: InTarget::List(list), negated, .. } => {
            (operand(expr)?.in_list(list.iter().map(operand).collect::<Result<_, _>>()?), *negated)
        }
        Node::Like { negated, any: false, expr, pattern, escape_char }
        | Node::ILike { negated, any: false, expr, pattern, escape_char } => {
            let escape = escape_char.as_deref().map(&mut operand).transpose()?;
            (
                like(operand(expr)?, operand(pattern)?, escape, matches!(node, Node::ILike { .. })),
                *negated,
            )
        }
        _ => return Ok(None),
    }))
}

fn like(text: Expr, pattern: Expr, escape: Option<Expr>, ignore_case: bool) -> Built {
    let pattern = match escape {
        Some(escape) => pattern.escaped_by(escape)?,
        None => pattern,
    };
    if ignore_case {
        call("lower", vec![text])?.like(call("lower", vec![pattern])?)
    } else {
        text.like(pattern)
    }
}

fn other(node: &Node, scope: &mut dyn Scope) -> Result<Built, SqlError> {
    if let Node::Extract { field: ast::DateTimeField::Epoch, expr, .. } = node {
        if let Some(Interval { months: 0, micros }) = interval(expr, scope)? {
            return Ok(Ok(Expr::constant(Value::Float(micros as f64 / 1e6), DataType::Float)));
        }
        if let Node::BinaryOp { left, op: BinaryOperator::Minus, right } = unnested(expr)
            && time::scaled(right, scope)?.is_none()
        {
            return Ok(bind(left, scope)?.seconds_since(bind(right, scope)?));
        }
    }
    let mut operand = |node: &Node| bind(node, scope);
    let integer = |value| Expr::constant(Value::Int(value), DataType::Int);
    Ok(match node {
        Node::Value(written) => literal(&written.value),
        Node::UnaryOp { op: UnaryOperator::Not, expr } => operand(expr)?.not(),
        Node::UnaryOp { op: UnaryOperator::Plus, expr } => operand(expr)?.into_number(),
        Node::UnaryOp { op: UnaryOperator::Minus, expr } => {
            integer(0).arithmetic(Arithmetic::Subtract, operand(expr)?)
        }
        Node::Extract { field, expr, .. } => {
            let field = field.to_string().replace('\'', "");
            call(
                "date_part",
                vec![Expr::constant(Value::Text(field), DataType::Text), operand(expr)?],
            )
        }
        Node::Substring { expr, substring_from: from, substring_for: count, .. } => {
            let mut arguments =
                vec![operand(expr)?, from.as_deref().map_or(Ok(integer(1)), &mut operand)?];
            arguments.extend(count.as_deref().map(operand).transpose()?);
            call("substr", arguments)
        }
        Node::Position { expr, r#in } => call("strpos", vec![operand(r#in)?, operand(expr)?]),
        Node::Trim { expr, trim_where, trim_what, trim_characters: None } => {
            let name = match trim_where {
                Some(ast::TrimWhereField::Leading) => "ltrim",
                Some(ast::TrimWhereField::Trailing) => "rtrim",
                _ => "trim",
            };
            let arguments = [expr].into_iter().chain(trim_what).map(|node| operand(node));
            call(name, arguments.collect::<Result<_, _>>()?)
        }
        Node::Interval(_) | Node::Cast { data_type: ast::DataType::Interval { .. }, .. } => {
            Err("an INTERVAL cannot stand alone; add it to a TIMESTAMP, or subtract it".into())
        }
        Node::Subquery(_)
        | Node::Exists { .. }
        | Node::In { target: InTarget::Subquery(_), .. } => {
            Err("a subquery cannot be used here; list the values, or use a rule".into())
        }
        _ => {
            Err("this kind of expression is not supported; docs/sql.md lists those that are".into())
        }
    })
}

pub fn literal(written: &ast::Value) -> Built {
    let (value, data_type) = match written {
        ast::Value::Null => (Value::Null, DataType::Text),
        ast::Value::Boolean(value) => (Value::Bool(*value), DataType::Bool),
        ast::Value::SingleQuotedString(text) if text.len() > MAX_TEXT_BYTES => {
            return Err(format!("this text is over {} KiB; shorten it", MAX_TEXT_BYTES >> 10));
        }
        ast::Value::SingleQuotedString(text) => (Value::Text(text.clone()), DataType::Text),
        ast::Value::Number(digits, _) => {
            let digits = digits.replace('_', "");
            match (digits.parse(), digits.parse::<f64>()) {
                (Ok(whole), _) => (Value::Int(whole), DataType::Int),
                (_, Ok(float)) if float.is_finite() => (Value::Float(float), DataType::Float),
                _ => {
                    return Err(
                        "this is not a number that a DOUBLE can hold; write a smaller one".into()
                    );
                }
            }
        }
        _ => {
            return Err(
                "this kind of constant is not supported; write text in single quotes".into()
            );
        }
    };
    Ok(Expr::constant(value, data_type))
}
