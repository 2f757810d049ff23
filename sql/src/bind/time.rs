//! The forms that have an INTERVAL, a zone or a kind of time in them.

use sqlparser::ast::{self, BinaryOperator, Expr as Node, TimezoneInfo, UnaryOperator};

use super::{literal, unnested};
use crate::expr::{Arithmetic, Built, Expr, TimeKind};
use crate::syntax::{Interval, dialect};
use crate::value::{DataType, MICROS_PER_SECOND, Value};
use crate::{Scope, SqlError, bind, start};

/// An interval, and the number that it is multiplied by.
pub(super) type Scaled = (Interval, Option<Expr>);

/// `None` unless `node` is an INTERVAL, a cast to one, or a multiple of one.
pub(super) fn scaled(node: &Node, scope: &mut dyn Scope) -> Result<Option<Scaled>, SqlError> {
    let here = |cause| SqlError::at(start(node), cause);
    Ok(match unnested(node) {
        Node::Interval(written) => Some((Interval::read(written)?, None)),
        Node::Cast { expr, data_type: ast::DataType::Interval { .. }, .. } => {
            match scaled(expr, scope)? {
                None => Some((Interval::of(&bind(expr, scope)?).map_err(here)?, None)),
                already => already,
            }
        }
        Node::UnaryOp { op: UnaryOperator::Minus, expr } => {
            scaled(expr, scope)?.map(|(interval, factor)| (-interval, factor))
        }
        Node::BinaryOp { left, op: BinaryOperator::Multiply, right } => {
            let ((interval, earlier), number) = match scaled(right, scope)? {
                Some(found) => (found, left),
                None if let Some(found) = scaled(left, scope)? => (found, right),
                None => return Ok(None),
            };
            let mut factor = bind(number, scope)?;
            if let Some(earlier) = earlier {
                factor = earlier.arithmetic(Arithmetic::Multiply, factor).map_err(here)?;
            }
            Some((interval, Some(factor)))
        }
        _ => None,
    })
}

/// The value of `node` if it is a constant INTERVAL, such as a series' step.
pub fn interval(node: &Node, scope: &mut dyn Scope) -> Result<Option<Interval>, SqlError> {
    let Some((interval, factor)) = scaled(node, scope)? else { return Ok(None) };
    let times = |part: i64| match factor.as_ref().map(Expr::as_constant) {
        None => Some(part),
        Some(Some(Value::Int(factor))) => i32::try_from(*factor).ok().and_then(|factor| {
            part.checked_mul(factor.into()).filter(|product| *product != i64::MIN)
        }),
        Some(_) => None,
    };
    match times(interval.months).zip(times(interval.micros)) {
        Some((months, micros)) => Ok(Some(Interval { months, micros })),
        None => Err(SqlError::at(start(node), "this INTERVAL must be a constant; write it out")),
    }
}

/// An argument as an expression. A function that takes an interval gets it as text.
pub(super) fn stride(node: &Node, scope: &mut dyn Scope) -> Result<Expr, SqlError> {
    let Some(Interval { months, micros }) = interval(node, scope)? else {
        return bind(node, scope);
    };
    let text = if months == 0 { format!("{micros} microseconds") } else { format!("{months} mo") };
    Ok(Expr::constant(Value::Text(text), DataType::Text))
}

/// `node` if it is a cast or a constant with its type before it.
///
/// In PostgreSQL, TIMESTAMP is a time with no zone. Views have stored keys from when it and `DATE '...'`
/// could only be instants, so they stay that unless `as_postgresql`.
pub(super) fn cast(
    node: &Node,
    as_postgresql: bool,
    scope: &mut dyn Scope,
) -> Result<Option<Built>, SqlError> {
    let (operand, written, is_constant) = match node {
        Node::Cast { data_type: ast::DataType::Interval { .. }, .. } => return Ok(None),
        Node::Cast { expr, data_type, format: None, .. } => {
            (Ok(bind(expr, scope)?), data_type, false)
        }
        Node::TypedString(typed) => (literal(&typed.value.value), &typed.data_type, true),
        _ => return Ok(None),
    };
    let is_checked =
        scope.checks_casts() && !matches!(node, Node::Cast { kind: ast::CastKind::TryCast, .. });
    Ok(Some(operand.and_then(|operand| {
        let constant = operand.as_constant().filter(|it| is_checked && !it.is_null()).cloned();
        let kind = match written {
            ast::DataType::Date if as_postgresql || !is_constant => TimeKind::Date,
            ast::DataType::Timestamp(_, TimezoneInfo::None)
                if as_postgresql || operand.time_kind() != TimeKind::Instant =>
            {
                TimeKind::Local
            }
            _ => TimeKind::Instant,
        };
        let cast = match dialect::data_type(written) {
            wanted if is_constant => operand.coerce_as(wanted, kind),
            DataType::Time => operand.cast_time(kind),
            wanted => operand.cast(wanted),
        }?;
        match constant.filter(|_| cast.as_constant() == Some(&Value::Null)) {
            Some(value) if cast.data_type() == DataType::Time => Err(format!(
                "'{:.60}' is not a time; write one like '2026-03-01 12:00:00Z', no later than 9999-12-30",
                value.to_string()
            )),
            Some(value) => Err(format!("'{:.60}' is not a {}", value.to_string(), cast.data_type())),
            None => Ok(cast),
        }
    })))
}

pub(super) fn at_time_zone(
    time: &Node,
    zone: &Node,
    scope: &mut dyn Scope,
) -> Result<Built, SqlError> {
    let as_postgresql = if scope.is_select() { None } else { cast(unnested(time), true, scope)? };
    let time = match as_postgresql {
        Some(built) => built,
        None => Ok(bind(time, scope)?),
    };
    let zone = match interval(zone, scope)? {
        None => bind(zone, scope)?,
        Some(Interval { months: 0, micros }) => {
            let (west, minutes) = (micros < 0, (micros / MICROS_PER_SECOND / 60).abs());
            let posix =
                format!("{}{}:{:02}", if west { '+' } else { '-' }, minutes / 60, minutes % 60);
            Expr::constant(Value::Text(posix), DataType::Text)
        }
        Some(_) => return Ok(Err("a zone's offset has no months; write INTERVAL '05:30'".into())),
    };
    Ok(time.and_then(|time| time.at_time_zone(zone)))
}
