//! The functions that only a SELECT has: `now()` and its kin, and those that describe the server.

use cougar_sql::ast;
use cougar_sql::expr::{Built, Comparison, Expr};
use cougar_sql::value::{MICROS_PER_DAY, Value};
use cougar_sql::{Call, Name, SqlError, span};

use super::scope::Expressions;
use super::{Binder, aggregate};
use crate::Type;
use crate::settings::{DATABASE, setting};

/// Clients read the version of the protocol and the catalog from its start.
const VERSION: &str = concat!("PostgreSQL 15.0 (Cougar ", env!("CARGO_PKG_VERSION"), ")");

fn text(text: &str) -> Expr {
    Type::Text.constant(Value::Text(text.into()))
}

/// One that is written with no parentheses.
pub(super) fn constant(binder: &Binder<'_>, name: &str) -> Option<Expr> {
    let now = binder.now_micros;
    Some(match name {
        "current_timestamp" => Type::Timestamp.constant(Value::Time(now)),
        "localtimestamp" => Type::LocalTimestamp.constant(Value::Time(now)),
        "current_date" => Type::Date.constant(Value::Time(span::floor(now, MICROS_PER_DAY))),
        "current_catalog" | "current_user" | "session_user" => text(DATABASE),
        "current_schema" => text("public"),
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
        "version" => Some(text(VERSION)),
        "current_database" => Some(text(DATABASE)),
        other => constant(scope.binder, other),
    };
    if value.is_some() && !Call::new(function)?.arguments.is_empty() {
        return Err(name.error(format!("{} takes no arguments", name.text)));
    }
    let describe: fn(Option<&Expr>) -> Built = match &*name.text {
        "current_setting" => current_setting,
        "format_type" => format_type,
        "pg_get_userbyid" => |_| Ok(text(DATABASE)),
        "pg_encoding_to_char" => |_| Ok(text("UTF8")),
        "pg_table_is_visible" => |_| Ok(Type::Boolean.constant(Value::Bool(true))),
        // Nothing has a default, a comment or a size that PostgreSQL would know.
        "pg_get_expr" | "obj_description" | "col_description" | "pg_table_size"
        | "pg_size_pretty" => |_| Ok(Type::Text.constant(Value::Null)),
        _ => return Ok(value),
    };
    let arguments = aggregate::arguments(scope, &Call::new(function)?)?;
    describe(arguments.first()).map(Some).map_err(|cause| name.error(cause))
}

fn current_setting(name: Option<&Expr>) -> Built {
    match name.and_then(Expr::as_constant) {
        Some(Value::Text(name)) => setting(name)
            .map(|(_, value)| text(value))
            .ok_or_else(|| format!("there is no setting \"{name:.60}\"; pg_settings lists them")),
        Some(Value::Null) => Ok(Type::Text.constant(Value::Null)),
        _ => Err("current_setting takes a setting's name, in single quotes".into()),
    }
}

fn format_type(oid: Option<&Expr>) -> Built {
    let oid = oid.ok_or("format_type takes a type's oid")?;
    oid.check_copies(Type::ALL.len())?;
    let branches = Type::ALL.map(Type::in_postgres).map(|(own, name, _)| {
        let own = Type::Bigint.constant(Value::Int(own.into()));
        Ok((oid.clone().compare(Comparison::Equal, own)?, text(name)))
    });
    Expr::case(
        branches.into_iter().collect::<Result<_, String>>()?,
        Type::Text.constant(Value::Null),
    )
}
