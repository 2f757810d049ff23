//! The functions whose value is fixed for one statement, such as `now()`. No view can have them.

use cougar_sql::ast;
use cougar_sql::expr::Expr;
use cougar_sql::value::{MICROS_PER_SECOND, Value};
use cougar_sql::{Call, Name, SqlError, span};

use super::Binder;
use super::scope::Expressions;
use crate::Type;

const DAY_MICROS: i64 = 86_400 * MICROS_PER_SECOND;

/// One that is written with no parentheses.
pub(super) fn constant(binder: &Binder<'_>, name: &str) -> Option<Expr> {
    let now = binder.now_micros;
    Some(match name {
        "current_timestamp" => Type::Timestamp.constant(Value::Time(now)),
        "localtimestamp" => Type::LocalTimestamp.constant(Value::Time(now)),
        "current_date" => Type::Date.constant(Value::Time(span::floor(now, DAY_MICROS))),
        _ => return None,
    })
}

/// `None` for any other function.
pub(super) fn call(
    scope: &mut Expressions<'_, '_>,
    name: &Name,
    function: &ast::Function,
) -> Result<Option<Expr>, SqlError> {
    let value = match &*name.text {
        "now" | "statement_timestamp" | "transaction_timestamp" => {
            constant(scope.binder, "current_timestamp")
        }
        other => constant(scope.binder, other),
    };
    if value.is_some() && !Call::new(function)?.arguments.is_empty() {
        return Err(name.error(format!("{} takes no arguments", name.text)));
    }
    Ok(value)
}
