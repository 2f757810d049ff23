//! Turns a syntax tree into a typed expression.
//!
//! This recurses as deep as the tree is, so call it only from within `each_statement` or
//! `fragment`, which provide the stack.

mod call;
mod query;
mod regroup;
mod scope;

use sqlparser::ast::{self, BinaryOperator, Expr as Node, InTarget, UnaryOperator};

pub use self::call::{Call, Measure};
pub use self::query::{predicate, projection};
pub use self::scope::{Fields, Named, Scope};
use crate::expr::{Arithmetic, Built, Comparison, Expr, MAX_TEXT_BYTES, function};
use crate::syntax::{dialect, length_micros};
use crate::value::{DataType, Value};
use crate::{SqlError, interval_micros, start};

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
    time.shift(interval_micros(length)?).map_err(|cause| SqlError::at(start(&length.value), cause))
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
    match (unnested(left), operator, unnested(right)) {
        (time, Sql::Plus, Node::Interval(length)) | (Node::Interval(length), Sql::Plus, time) => {
            return Ok(bind(time, scope)?.shift(interval_micros(length)?));
        }
        (time, Sql::Minus, Node::Interval(length)) => {
            return Ok(bind(time, scope)?.shift(-interval_micros(length)?));
        }
        (_, Sql::And, _) => return Ok(condition(left, scope)?.and(condition(right, scope)?)),
        (_, Sql::Or, _) => return Ok(condition(left, scope)?.or(condition(right, scope)?)),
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
        (DataType::Time, Some(Value::Text(text))) => length_micros(text),
        _ => None,
    };
    Ok(match operator {
        Sql::Plus if let Some(micros) = length => left.shift(micros),
        Sql::Minus if let Some(micros) = length => left.shift(-micros),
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
    let mut operand = |node: &Node| bind(node, scope);
    let integer = |value| Expr::constant(Value::Int(value), DataType::Int);
    Ok(match node {
        Node::Value(written) => literal(&written.value),
        Node::TypedString(typed) => literal(&typed.value.value)
            .and_then(|text| text.coerce(dialect::data_type(&typed.data_type))),
        Node::UnaryOp { op: UnaryOperator::Not, expr } => operand(expr)?.not(),
        Node::UnaryOp { op: UnaryOperator::Plus, expr } => operand(expr)?.into_number(),
        Node::UnaryOp { op: UnaryOperator::Minus, expr } => {
            integer(0).arithmetic(Arithmetic::Subtract, operand(expr)?)
        }
        Node::Cast { expr, data_type, format: None, .. } => {
            operand(expr)?.cast(dialect::data_type(data_type))
        }
        Node::Extract { field: ast::DateTimeField::Epoch, expr, .. }
            if let Node::BinaryOp { left, op: BinaryOperator::Minus, right } = unnested(expr)
                && !matches!(unnested(right), Node::Interval(_)) =>
        {
            operand(left)?.seconds_since(operand(right)?)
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
        Node::Interval(_) => {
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

fn call(name: &str, arguments: Vec<Expr>) -> Built {
    function::named(name).expect("the binder names a listed function").call(arguments)
}

fn literal(written: &ast::Value) -> Built {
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
